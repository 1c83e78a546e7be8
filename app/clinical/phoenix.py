"""Find the Phoenix score's values in a child's chart, with its shock and hypoperfusion. tables/phoenix.py scores them.

Sepsis is suspected infection with 2 points or more; shock is sepsis with a cardiovascular point.
Its items are meant to be concurrent, so found is the worst of the last hour, or else the value still held.
"""

import numpy as np

from app.chart.arrays import Bools, Floats, filled
from app.chart.grid import Grid
from app.chart.series import Readings
from app.chart.time import FOREVER, HOUR
from app.clinical.consciousness import Consciousness
from app.clinical.definitions import SofaRules
from app.clinical.limits import LIMITS
from app.clinical.newborns import normal_for_preterm, preterm
from app.clinical.organs import Organ, OrganCriterion, OrganScore
from app.clinical.oxygenation import AIR, GAS_HOURS, ratios
from app.clinical.shock import LACTATE_HIGH, LACTATE_HOURS, ShockEvidence, recent_lactate
from app.clinical.tables import phoenix as table
from app.terminology.bands import SCORES
from app.terminology.catalog import INOTROPES, MEASUREMENTS, VASOPRESSORS

VASOACTIVES: list[str] = LIMITS["phoenix"]["vasoactives"]


def phoenix(grid: Grid, gcs: Consciousness, fio2_from_flow: bool) -> OrganScore:
    """Score every row by Phoenix. `fio2_from_flow` lets an oxygen flow or device stand in for a missing FiO2."""
    return OrganScore(
        "Phoenix",
        {
            "respiration": _respiration(grid, SofaRules(organ_support=fio2_from_flow)),
            "cardiovascular": _cardiovascular(grid),
            "coagulation": _coagulation(grid),
            "cns": _cns(grid, gcs),
        },
    )


def _respiration(grid: Grid, rules: SofaRules) -> Organ:
    criteria = []
    for concept in ("pao2", "pf_ratio", "spo2"):
        by_spo2 = concept == "spo2"
        found = ratios(grid, concept, rules, hours=1, or_held=MEASUREMENTS["spo2"].hold_hours if by_spo2 else GAS_HOURS)
        support, value = found.support, found.readings.value
        supported = support.noninvasive | support.high_flow | (support.fio2 > AIR)
        ratio = {"sf_ratio" if by_spo2 else "pf_ratio_mmhg": value}
        points = table.respiration(**ratio, supported=supported, invasive=support.invasive)
        points = np.where(found.saturated, np.minimum(points, 0), points)
        criteria.append(OrganCriterion("sf_ratio" if by_spo2 else "pf_ratio", *found.worst(points)))
    return Organ(criteria)


def _cardiovascular(grid: Grid) -> Organ:
    count, began = np.zeros(len(grid)), np.full(len(grid), np.nan)
    for drug in VASOACTIVES:
        spans = grid.spans(drug)
        count += spans.cover(grid.stay, grid.time)
        span, row = grid.overlap(spans, 0)
        np.fmin.at(began, row, spans.start[span])
    drugs = Readings(np.where(count > 0, count, np.nan), grid.time, began)
    lactate = grid.highest(grid.series("lactate"), 1, or_held=LACTATE_HOURS)
    pressure = grid.lowest(grid.series("map"), 1, or_held=MEASUREMENTS["map"].hold_hours)
    for_age = table.cardiovascular(map_mmhg=pressure.value, age_months=grid.age_years * 12)
    criteria = [
        OrganCriterion("vasoactives", drugs, table.cardiovascular(vasoactive_drugs=drugs.value)),
        OrganCriterion("lactate", lactate, table.cardiovascular(lactate_mmol_per_l=lactate.value)),
        OrganCriterion("map", pressure, np.where(normal_for_preterm(grid, pressure.value), 0, for_age)),
    ]
    return Organ(criteria, sum_capped_at=table.MOST_CARDIOVASCULAR_POINTS)


def _coagulation(grid: Grid) -> Organ:
    platelets, inr, d_dimer, fibrinogen = map(grid.held, ("platelets", "inr", "d_dimer", "fibrinogen"))
    criteria = [
        OrganCriterion("platelets", platelets, table.coagulation(platelets_k_per_ul=platelets.value)),
        OrganCriterion("inr", inr, table.coagulation(inr=inr.value)),
        OrganCriterion("d_dimer", d_dimer, table.coagulation(d_dimer_ng_per_ml_feu=d_dimer.value)),
        OrganCriterion("fibrinogen", fibrinogen, table.coagulation(fibrinogen_mg_per_dl=fibrinogen.value)),
    ]
    return Organ(criteria, sum_capped_at=table.MOST_COAGULATION_POINTS)


def _cns(grid: Grid, gcs: Consciousness) -> Organ:
    left, right = grid.held("pupil_left_fixed"), grid.held("pupil_right_fixed")
    pupils = Readings(left.value + right.value, np.fmax(left.time, right.time), np.fmax(left.known, right.known))
    latest = gcs.latest
    return Organ(
        [
            OrganCriterion("fixed_pupils", pupils, table.cns(fixed_pupils=pupils.value)),
            OrganCriterion("gcs", latest, table.cns(latest.value)),
        ]
    )


def shock(score: OrganScore, row: int) -> ShockEvidence | None:
    """Return the evidence of shock in a septic child, if the row has a cardiovascular point."""
    if not score.organs["cardiovascular"].points[row] >= 1:
        return None
    return ShockEvidence(score.only("cardiovascular").reached(1, row), row)


def hours_since_cardiovascular_point(grid: Grid, score: OrganScore) -> Floats:
    """Return 0 while the circulation scores, and inf if it never has."""
    scoring = np.where(score.organs["cardiovascular"].points >= 1, grid.time, np.nan)
    return filled((grid.time - grid.carried(scoring)) / HOUR, FOREVER)


def hypoperfusion(grid: Grid) -> Bools:
    """Return True for hypotension for age, by mean or systolic pressure; a high lactate; or any vasoactive drug."""
    months, mean = grid.age_years * 12, grid.value("map")
    low_mean = (table.cardiovascular(map_mmhg=mean, age_months=months) > 0) & ~normal_for_preterm(grid, mean)
    low_systolic = (SCORES["pediatric_sirs"]["sbp"](grid.value("sbp"), months) > 0) & ~preterm(grid)
    return (
        (low_mean & (grid.age_hours("map") <= LACTATE_HOURS))
        | (low_systolic & (grid.age_hours("sbp") <= LACTATE_HOURS))
        | (recent_lactate(grid) >= LACTATE_HIGH)
        | grid.running(*VASOPRESSORS, *INOTROPES)
    )
