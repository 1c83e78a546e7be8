"""SOFA-2 (Ranzani et al. 2025, JAMA, doi:10.1001/jama.2025.20516)."""

import numpy as np

from app.chart.arrays import Floats
from app.clinical.tables.points import Flag, Number, look_up, present, worst
from app.clinical.tables.sofa_shared import BY_VERSION
from app.terminology.bands import SCORES

_SHARED = BY_VERSION["sofa-2"]
POINTS = _SHARED.bands
respiration, coagulation, liver, cns = _SHARED.respiration, _SHARED.coagulation, _SHARED.liver, _SHARED.cns
_REPLACEMENT = SCORES["sofa2_replacement_criteria"]


def cardiovascular(
    map_mmhg: Number | None = None,
    norepinephrine_and_epinephrine_ug_per_kg_min: Number = np.nan,
    dopamine_ug_per_kg_min: Number = np.nan,
    other_agent: Flag = False,
    mechanical_support: Flag = False,
) -> Floats:
    """Score the circulation by what runs at one time. A dose is NaN for a drug that is not running."""
    main = POINTS["norepinephrine_and_epinephrine"](norepinephrine_and_epinephrine_ug_per_kg_min)
    second_agent = other_agent | ~np.isnan(dopamine_ug_per_kg_min)
    with_main = np.where(second_agent, np.minimum(main + 1, 4), main)
    without_main = look_up(POINTS, dopamine=dopamine_ug_per_kg_min, other_agent=present(other_agent))
    return worst(
        np.where(np.isnan(main), without_main, with_main),
        look_up(POINTS, map=map_mmhg, mechanical_support=present(mechanical_support)),
    )


def renal(
    creatinine_mg_per_dl: Number | None = None,
    urine_6h_ml_per_kg_h: Number | None = None,
    urine_12h_ml_per_kg_h: Number | None = None,
    urine_24h_ml_per_kg_h: Number | None = None,
    dialysis: Flag = False,
) -> Floats:
    """Score the kidneys. `dialysis` is also for a patient who `meets_replacement_criteria`."""
    return look_up(
        POINTS,
        creatinine=creatinine_mg_per_dl,
        urine_rate_6h=urine_6h_ml_per_kg_h,
        urine_rate_12h=urine_12h_ml_per_kg_h,
        urine_rate_24h=urine_24h_ml_per_kg_h,
        dialysis=present(dialysis),
    )


def meets_replacement_criteria(
    creatinine_mg_per_dl: Number,
    urine_6h_ml_per_kg_h: Number,
    potassium_mmol_per_l: Number,
    ph: Number,
    bicarbonate_mmol_per_l: Number,
) -> Flag:
    """Return True for kidney injury with hyperkalemia or severe metabolic acidosis."""
    injured = look_up(_REPLACEMENT, creatinine=creatinine_mg_per_dl, urine_rate_6h=urine_6h_ml_per_kg_h) > 0
    acidotic = (_REPLACEMENT["ph"](ph) > 0) & (_REPLACEMENT["bicarbonate"](bicarbonate_mmol_per_l) > 0)
    return injured & ((_REPLACEMENT["potassium"](potassium_mmol_per_l) > 0) | acidotic)
