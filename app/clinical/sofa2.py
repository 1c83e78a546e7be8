"""Find SOFA-2's values in a chart: for each organ, the worst of the last 24 h. tables/sofa2.py scores them."""

from collections.abc import Iterator

import numpy as np

from app.chart.arrays import Bools, Floats, filled
from app.chart.grid import Grid
from app.chart.series import Readings, Series
from app.chart.time import HOUR
from app.clinical.consciousness import Consciousness
from app.clinical.definitions import SofaRules
from app.clinical.intake_output import running_dose, treatment_in_last, urine_rate
from app.clinical.organs import Organ, OrganCriterion, OrganScore
from app.clinical.sofa import recent_dialysis, six_organs, worst_lab
from app.clinical.tables import sofa2 as table
from app.terminology.catalog import INOTROPES, VASOPRESSORS

_MAIN_DRUGS = ("norepinephrine", "epinephrine")


def sofa2(grid: Grid, rules: SofaRules, gcs: Consciousness) -> OrganScore:
    """Score every row by SOFA-2."""
    circulation, kidneys = Organ(list(_circulation(grid))), Organ(list(_kidneys(grid, rules)))
    return OrganScore("SOFA-2", six_organs(grid, rules, gcs, circulation, kidneys))


def _circulation(grid: Grid) -> Iterator[OrganCriterion]:
    """Score mechanical support, drugs and pressure. The drugs that run together share one score, which each shows."""
    support = treatment_in_last(grid, 24, "mechanical_circulatory_support")
    supported = table.cardiovascular(mechanical_support=~np.isnan(support.time))
    yield OrganCriterion("mechanical_circulatory_support", support, supported)

    doses = {drug: _dose_after_an_hour(grid, drug) for drug in (*VASOPRESSORS, *INOTROPES) if len(grid.spans(drug))}
    none = np.full(len(grid), np.nan)
    main = np.array([doses.get(drug, none) for drug in _MAIN_DRUGS])
    main_dose = np.where(np.isnan(main).all(axis=0), np.nan, filled(main).sum(axis=0)).round(3)
    others = [dose for drug, dose in doses.items() if drug not in (*_MAIN_DRUGS, "dopamine")]
    other_agent = np.asarray(~np.isnan([none, *others]).all(axis=0))
    together = table.cardiovascular(None, main_dose, doses.get("dopamine", none), other_agent)
    for drug, dose in doses.items():
        shown = Readings(np.where(dose > 0, dose, np.nan), grid.time, grid.time)
        yield _worst_of_day(grid, drug, shown, np.where(np.isnan(dose), np.nan, together))

    pressure = grid.lowest(grid.series("map"), 24)
    yield OrganCriterion("map", pressure, table.cardiovascular(pressure.value))


def _dose_after_an_hour(grid: Grid, drug: str) -> Floats:
    """Return the dose of a drug that also ran an hour ago: 0 if the dose is unknown, and NaN for no such drug."""
    sustained: Bools = grid.running(drug) & grid.spans(drug).cover(grid.stay, grid.time - HOUR)
    return np.where(sustained, filled(running_dose(grid, drug)), np.nan)


def _kidneys(grid: Grid, rules: SofaRules) -> Iterator[OrganCriterion]:
    dialysis, creatinine = recent_dialysis(grid), worst_lab(grid, "creatinine", rules)
    yield OrganCriterion("dialysis", dialysis, table.renal(dialysis=~np.isnan(dialysis.time)))
    yield OrganCriterion("creatinine", creatinine, table.renal(creatinine.value))

    six, twelve, day = (urine_rate(grid, hours) for hours in (6, 12, 24))
    yield _worst_of_day(grid, "urine_rate", day, table.renal(urine_24h_ml_per_kg_h=day.value), "over 24 h")
    yield _worst_of_day(grid, "urine_rate", twelve, table.renal(urine_12h_ml_per_kg_h=twelve.value), "over 12 h")
    yield _worst_of_day(grid, "urine_rate", six, table.renal(urine_6h_ml_per_kg_h=six.value), "over 6 h")

    chemistry = (grid.value(concept) for concept in ("potassium", "ph", "bicarbonate"))
    needed = table.meets_replacement_criteria(grid.value("creatinine"), six.value, *chemistry)
    now = Readings(grid.value("creatinine"), grid.time, grid.time)
    yield _worst_of_day(grid, "creatinine", now, table.renal(dialysis=needed), "meets criteria for dialysis")


def _worst_of_day(grid: Grid, concept: str, readings: Readings, points: Floats, note: str = "") -> OrganCriterion:
    """Keep the readings of whichever row of the last 24 h earned the most points."""
    rows = np.flatnonzero(~np.isnan(points))
    by_row = Series(grid.stay[rows], grid.time[rows], grid.time[rows], points[rows])
    worst = grid.highest(by_row, 24)
    source = np.where(np.isnan(worst.time), -1, grid.row_at(grid.stay, filled(worst.time)))
    return OrganCriterion(concept, readings.at(source), worst.value, note)
