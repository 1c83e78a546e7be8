"""Values as a clinician reads them: labelled, in their unit, with their age."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Literal

import numpy as np

from app.assessment.assessment import OrganPoints, Value
from app.chart.grid import Grid
from app.chart.series import Readings
from app.chart.stays import Stay
from app.chart.time import HOUR, to_datetime
from app.clinical.baseline import abnormal_when_well
from app.clinical.intake_output import highest_dose
from app.clinical.organs import OrganScore
from app.terminology.bands import SCORES, Bands
from app.terminology.catalog import DRUGS, INOTROPES, MEASUREMENTS, VASOPRESSORS
from app.terminology.units import COMPARATOR_MARGIN

_VASOACTIVES = (*VASOPRESSORS, *INOTROPES)
_COMPARATORS: dict[float, Literal["", "<", ">"]] = {1: ">", -1: "<"}
_LABELS = {
    **{name: (measurement.label, measurement.unit) for name, measurement in MEASUREMENTS.items()},
    **{name: (drug.label, drug.rate_unit.replace("ug", "µg")) for name, drug in DRUGS.items()},
    "pf_ratio": ("P/F", ""),
    "sf_ratio": ("S/F", ""),
    "vasoactives": ("Vasoactive drugs", ""),
    "urine_rate": ("Urine", "mL/kg/h"),
    "dialysis": ("Dialysis", ""),
    "ecmo": ("ECMO", ""),
    "mechanical_circulatory_support": ("Mechanical circulatory support", ""),
    "fixed_pupils": ("Fixed pupils", ""),
}


def points_or_none(points: float) -> int | None:
    """Return the points of an organ score, which are integers, or None if they are unmeasured."""
    return None if math.isnan(points) else int(points)


def score_or_none(score: float) -> int | float | None:
    """Return any score as it is to be shown: an int if it is one, else to 3 decimals; None if it is unmeasured."""
    if not math.isfinite(score):
        return None
    rounded = round(float(score), 3)
    return int(rounded) if rounded.is_integer() else rounded


def hours_between(earlier: float, later: float) -> float:
    """Return the hours from one time to another, to two decimals."""
    return round(float(later - earlier) / HOUR, 2)


def value_of(concept: str, value: float, time: float, now: float, note: str = "") -> Value:
    """Give a number its label, unit and age.

    A result such as "> 15" is held a tiny margin beyond its limit, and is given back here with its comparator.
    """
    label, unit = _LABELS[concept]
    plain = round(float(value), 4)
    measured = plain != value and concept in MEASUREMENTS and concept != "pf_ratio"
    margins = round((value - plain) / COMPARATOR_MARGIN, 1) if measured else 0
    moment, age_hours = _when(time, now)
    return Value(
        concept=concept,
        label=label,
        value=None if math.isnan(value) else plain,
        unit=unit,
        comparator=_COMPARATORS.get(margins, ""),
        time=moment,
        age_hours=age_hours,
        note=note,
    )


@lru_cache(maxsize=64)  # values come in sets, such as a round of vital signs
def _when(time: float, now: float) -> tuple[datetime, float]:
    return to_datetime(time), hours_between(time, now)


def reading_at(concept: str, readings: Readings, row: int, now: float, note: str = "") -> Value:
    """Return one row's reading as a Value."""
    return value_of(concept, readings.value.item(row), readings.time.item(row), now, note)


def organ_points(score: OrganScore, row: int, now: float) -> list[OrganPoints]:
    """Return each organ's points with the values that earned them."""
    return [
        OrganPoints(
            name,
            points_or_none(organ.points[row]),
            [reading_at(found.concept, found.readings, row, now, found.note) for found in organ.evidence(row)],
        )
        for name, organ in score.organs.items()
    ]


def scoring_values(score: OrganScore, row: int, now: float) -> list[Value]:
    """Return the values that earned points above the baseline."""
    organs = organ_points(score, row, now)
    return [value for organ in organs if score.acute_points[organ.organ][row] > 0 for value in organ.evidence]


def held_values(grid: Grid, row: int) -> dict[str, Value]:
    """Return the latest value of everything that has not expired."""
    now = float(grid.time[row])
    return {concept: value_of(concept, value, time, now) for concept, value, time in grid.held_at(row)}


def running_vasoactives(grid: Grid, row: int) -> Iterator[Value]:
    """Yield each vasopressor and inotrope that is running, with its dose."""
    now = float(grid.time[row])
    if not grid.running(*_VASOACTIVES)[row]:
        return
    for drug in _VASOACTIVES:
        if not len(spans := grid.spans(drug)):
            continue
        running = spans.where((spans.stay == grid.stay[row]) & (spans.start <= now) & (spans.end >= now))
        if len(running):
            latest = running.where(running.start == running.start.max())
            yield reading_at(drug, highest_dose(grid, drug, latest, 1), row, now)


def is_abnormal(value: Value) -> bool:
    """Return True if an adult's value is abnormal, or has no normal range, and so worth giving as a reason."""
    bands = SCORES["abnormal"].get(value.concept)
    return bool(value.note) or bands is None or bool(bands(np.array([value.value], dtype=float))[0] > 0)


def chronic_values(stay: Stay, table: dict[str, Bands], now: float) -> Iterator[Value]:
    """Yield the best earlier result of each lab that scores even when the patient is well."""
    for result in abnormal_when_well(stay, table):
        yield value_of(result.concept, result.value, result.time, now)
