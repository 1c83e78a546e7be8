"""Which admissions carry an ICD code of a group in terminology/data/diagnoses.toml.

These codes are assigned after discharge, so they serve labels and comparisons, and never a live score.
"""

import numpy as np

from app.chart.arrays import Bools
from app.chart.chart import Diagnosis
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.terminology.catalog import read_table
from app.terminology.diagnoses import groups_of

_SYSTEMS = read_table("diagnoses.toml")["systems"]
_ICD_SYSTEMS = {*_SYSTEMS["icd9"], *_SYSTEMS["icd10"]}


def coded(grid: Grid, group: str) -> Bools:
    """Return True for the rows of admissions with a code of the group."""
    return np.array([any(belongs(code, group) for code in codes_of_admission(stay)) for stay in grid.stays])[grid.stay]


def uncoded(grid: Grid) -> Bools:
    """Return True for the rows of admissions without a single ICD code, where the lack of a code says nothing."""
    return np.array([not codes_of_admission(stay) for stay in grid.stays])[grid.stay]


def belongs(diagnosis: Diagnosis, group: str) -> bool:
    """Return True if the diagnosis's code is in the group."""
    return group in groups_of([(diagnosis.system, diagnosis.code)])


def codes_of_admission(stay: Stay) -> list[Diagnosis]:
    """Return the admission's ICD codes. One that names no encounter, as on a problem list, belongs to them all."""
    during = [visit for visit in stay.chart.encounters if visit.start <= stay.end and visit.end >= stay.admitted]
    encounters = {"", *(visit.id for visit in during), *(visit.admission for visit in during)}
    return [code for code in stay.chart.diagnoses if code.encounter in encounters and code.system in _ICD_SYSTEMS]
