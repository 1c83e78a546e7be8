"""Find SOFA's values in a chart: for each of six organs, the worst of the last 24 h. tables/sofa.py scores them.

An organ with no data is unmeasured, not 0.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.chart.arrays import filled
from app.chart.grid import Grid, once_a_grid
from app.chart.series import Readings, Spans
from app.chart.time import HOUR
from app.clinical.consciousness import Consciousness
from app.clinical.definitions import SofaRules
from app.clinical.intake_output import daily_urine, highest_dose, lowest_of_day, treatment_in_last
from app.clinical.limits import LIMITS
from app.clinical.lungs import respiration
from app.clinical.organs import Organ, OrganCriterion, OrganScore
from app.clinical.tables import sofa as table
from app.clinical.tables.sofa import POINTS
from app.clinical.tables.sofa_shared import BY_VERSION
from app.terminology.catalog import MEASUREMENTS, VASOPRESSORS

__all__ = ["POINTS", "cardiovascular", "infusions", "recent_dialysis", "respiration", "six_organs", "sofa", "worst_lab"]


def sofa(grid: Grid, rules: SofaRules, gcs: Consciousness) -> OrganScore:
    """Score every row by the 1996 table."""
    circulation = cardiovascular(grid, replace(rules, organ_support=False))  # the same call as the models make
    return OrganScore("SOFA", six_organs(grid, rules, gcs, circulation, Organ(list(_kidneys(grid, rules)))))


def six_organs(
    grid: Grid, rules: SofaRules, gcs: Consciousness, circulation: Organ, kidneys: Organ
) -> dict[str, Organ]:
    """Return the organs of either version of SOFA, given the two that the versions score from different values."""
    shared = BY_VERSION[rules.table]
    platelets, bilirubin = worst_lab(grid, "platelets", rules, sign=-1), worst_lab(grid, "bilirubin", rules)
    total, motor = gcs.lowest(gcs.total), gcs.lowest(gcs.motor)
    brain = [
        OrganCriterion("gcs", total, shared.cns(total.value)),
        OrganCriterion("gcs_motor", motor, shared.cns(gcs_motor=motor.value), "verbal not testable"),
    ]
    return {
        "respiration": respiration(grid, rules),
        "coagulation": Organ([OrganCriterion("platelets", platelets, shared.coagulation(platelets.value))]),
        "liver": Organ([OrganCriterion("bilirubin", bilirubin, shared.liver(bilirubin.value))]),
        "cardiovascular": circulation,
        "cns": Organ(brain),
        "renal": kidneys,
    }


@once_a_grid
def cardiovascular(grid: Grid, rules: SofaRules) -> Organ:
    """Score the circulation by the highest dose of each drug and the lowest mean pressure."""
    pressure = grid.lowest(grid.series("map") if rules.estimate_map else grid.charted("map"), 24)
    return Organ([*infusions(grid, rules), OrganCriterion("map", pressure, table.cardiovascular(pressure.value))])


def infusions(grid: Grid, rules: SofaRules) -> Iterator[OrganCriterion]:
    """Score each vasoactive drug. One that runs at an unknown dose earns the least that it can."""
    for drug in (*VASOPRESSORS, "dobutamine"):
        spans = grid.spans(drug)
        if not len(spans) or not (drug in POINTS or rules.other_vasopressors):
            continue
        if rules.infusions_on_the_hour:
            spans = _on_the_hour(spans)
        dose = highest_dose(grid, drug, spans, 24, rules.dose_decimals)
        at_least = np.where(np.isnan(dose.time), np.nan, filled(dose.value))
        yield OrganCriterion(drug, dose, table.cardiovascular(**{drug: at_least}))


def worst_lab(grid: Grid, concept: str, rules: SofaRules, sign: float = 1) -> Readings:
    """Return the highest result of the last 24 h, or with sign -1 the lowest."""
    held_for = MEASUREMENTS[concept].hold_hours if rules.hold_labs else 0
    return grid.highest(grid.series(concept), 24, sign=sign, or_held=held_for)


def recent_dialysis(grid: Grid) -> Readings:
    """Return the last session, for as long as the kidneys are taken to depend on it."""
    return treatment_in_last(grid, LIMITS["organ_support"]["dialysis_counts_for_hours"], "dialysis")


def _kidneys(grid: Grid, rules: SofaRules) -> Iterator[OrganCriterion]:
    if rules.organ_support and len(grid.spans("dialysis")):
        dialysis = recent_dialysis(grid)
        yield OrganCriterion("dialysis", dialysis, table.renal(dialysis=~np.isnan(dialysis.time)))
    creatinine = worst_lab(grid, "creatinine", rules)
    yield OrganCriterion("creatinine", creatinine, table.renal(creatinine.value))
    summed = daily_urine(grid, rules.fewest_urine_entries)
    for urine in (lowest_of_day(grid, summed) if rules.urine == "worst" else summed, grid.held("urine_24h")):
        yield OrganCriterion("urine_24h", urine, table.renal(urine_ml_per_day=urine.value))


def _on_the_hour(spans: Spans) -> Spans:
    """Cut infusions of known dose to the whole hours that they cover, as mimic-code sees them."""
    hourly = replace(spans, start=(spans.start // HOUR + 1) * HOUR, end=np.floor(spans.end / HOUR) * HOUR)
    return hourly.where((hourly.start <= hourly.end) & ~np.isnan(spans.rate))
