"""Which admissions carry a diagnosis code of a group in terminology/data/diagnoses.toml. This is hindsight."""

import numpy as np

from app.chart.arrays import Bools
from app.chart.chart import Diagnosis
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.terminology.catalog import read_table

_TABLE = read_table("diagnoses.toml")
_REVISION = {system: revision for revision, systems in _TABLE["systems"].items() for system in systems}


def coded(grid: Grid, group: str) -> Bools:
    """Row by row."""
    return np.array([any(belongs(it, group) for it in _of_admission(stay)) for stay in grid.stays])[grid.stay]


def uncoded(grid: Grid) -> Bools:
    """The rows of admissions without a single ICD code, about which the lack of a code says nothing."""
    return np.array([all(it.system not in _REVISION for it in _of_admission(stay)) for stay in grid.stays])[grid.stay]


def belongs(diagnosis: Diagnosis, group: str) -> bool:
    code = diagnosis.code.replace(".", "").upper()
    for entry in _TABLE["groups"][group].get(_REVISION.get(diagnosis.system), ()):
        first, _, last = entry.replace(".", "").partition("-")
        if first <= code[: len(first)] <= (last or first):
            return True
    return False


def _of_admission(stay: Stay) -> list[Diagnosis]:
    """A Condition that names no encounter, such as one on the problem list, belongs to every admission."""
    during = [it for it in stay.chart.encounters if it.start <= stay.end and it.end >= stay.admitted]
    encounters = {"", *(it.id for it in during), *(it.admission for it in during)}
    return [it for it in stay.chart.diagnoses if it.encounter in encounters]
