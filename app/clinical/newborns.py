"""The infants whom Phoenix was not made for: those born in this admission, and those not yet at term."""

import numpy as np

from app.chart.arrays import Bools, Floats, filled
from app.chart.grid import Grid, once_a_grid
from app.chart.time import DAY, FOREVER, HOUR, YEAR
from app.clinical.admission import diagnosed
from app.clinical.limits import LIMITS

_LIMITS = LIMITS["phoenix_scope"]
_WEEKS_A_YEAR = YEAR / (7 * DAY)


def outside_phoenix(grid: Grid) -> dict[str, Bools]:
    """Return each reason, in words for a card, with the rows that it applies to."""
    age_on_admission = grid.per_row([stay.admitted - stay.chart.patient.born for stay in grid.stays])
    return {
        "a preterm infant is outside the scope of the Phoenix criteria": preterm(grid),
        "a birth admission is outside the scope of the Phoenix criteria": (
            age_on_admission <= _LIMITS["born_in_hospital_within_hours"] * HOUR
        ),
    }


@once_a_grid
def preterm(grid: Grid) -> Bools:
    """Return True under 37 weeks' corrected age. With no gestational age, go by weight or by a recent diagnosis."""
    weeks_old, corrected = grid.age_years * _WEEKS_A_YEAR, _corrected_weeks(grid)
    recorded = [
        min((diagnosis.known for diagnosis in diagnosed(stay, "prematurity")), default=FOREVER) for stay in grid.stays
    ]
    by_diagnosis = (grid.time >= grid.per_row(recorded)) & (weeks_old < _LIMITS["preterm_diagnosis_counts_for_weeks"])
    by_weight = (grid.value("weight") < _LIMITS["preterm_below_kg"]) & (grid.age_years < 1)
    return np.where(np.isnan(corrected), by_diagnosis | by_weight, corrected < _LIMITS["term_weeks"])


def normal_for_preterm(grid: Grid, map_mmhg: Floats) -> Bools:
    """Return True where a preterm infant's mean pressure is at least its age in weeks, the usual bedside rule."""
    return preterm(grid) & (map_mmhg >= filled(_corrected_weeks(grid), _LIMITS["preterm_low_map_mmhg"]))


def _corrected_weeks(grid: Grid) -> Floats:
    at_birth = grid.per_row([stay.chart.patient.gestation_weeks for stay in grid.stays])
    charted = grid.hold(grid.series("gestational_age"), FOREVER).value
    return np.where(np.isnan(at_birth), charted, at_birth) + grid.age_years * _WEEKS_A_YEAR
