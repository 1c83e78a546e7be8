"""SOFA (Vincent et al. 1996). SpO2/FiO2, ECMO, dialysis, the motor score and newer vasopressors follow SOFA-2."""

from app.chart.arrays import Floats
from app.clinical.tables.points import Flag, Number, look_up, present, worst
from app.clinical.tables.sofa_shared import BY_VERSION

_SHARED = BY_VERSION["1996"]
POINTS = _SHARED.bands
respiration, coagulation, liver, cns = _SHARED.respiration, _SHARED.coagulation, _SHARED.liver, _SHARED.cns


def cardiovascular(map_mmhg: Number | None = None, **running_ug_per_kg_min: Number) -> Floats:
    """Score the circulation, as in `cardiovascular(72, norepinephrine=0.2)`. Any dose, even 0, is a running drug."""
    drugs = (POINTS.get(drug, POINTS["other_vasopressor"])(dose) for drug, dose in running_ug_per_kg_min.items())
    return worst(look_up(POINTS, map=map_mmhg), *drugs)


def renal(
    creatinine_mg_per_dl: Number | None = None, urine_ml_per_day: Number | None = None, dialysis: Flag = False
) -> Floats:
    """Score the kidneys."""
    return look_up(POINTS, creatinine=creatinine_mg_per_dl, urine_24h=urine_ml_per_day, dialysis=present(dialysis))
