"""The Modified Early Warning Score (Subbe et al. 2001)."""

from functools import partial

from app.clinical.bedside.score import BedsideScore, add_up

MEWS = BedsideScore("mews", "MEWS", partial(add_up, "mews"))
