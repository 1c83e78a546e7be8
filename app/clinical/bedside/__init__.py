"""The bedside scores, one module each, worked out from the values that each row holds.

A score that is listed in BEDSIDE_SCORES appears in assessments, timelines, `check` and the patient's page.
The bands and their sources are in terminology/data/scores.toml.
"""

from app.clinical.bedside.mews import MEWS
from app.clinical.bedside.news2 import NEWS2
from app.clinical.bedside.qsofa import QSOFA
from app.clinical.bedside.score import BedsideScore
from app.clinical.bedside.sirs import SIRS

BEDSIDE_SCORES: list[BedsideScore] = [SIRS, QSOFA, MEWS, NEWS2]
