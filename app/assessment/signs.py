"""The plain values that the alert policy compares with its limits.

One function makes them for a live assessment's row and for every row of a replay, so that the two cannot differ.
"""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.chart.arrays import Floats, Ints, filled, pick
from app.chart.grid import Grid
from app.chart.time import HOUR, MINUTE
from app.clinical.course import Course
from app.clinical.newborns import normal_for_preterm, preterm
from app.clinical.organs import OrganScore
from app.clinical.shock import recent_lactate
from app.terminology.bands import SCORES
from app.terminology.catalog import MEASUREMENTS, VASOPRESSORS

FEVER_HOURS = 6  # a fever that an antipyretic has brought down still counts for this long
NEW_HOURS = 48
RISE_HOURS = 24
SUSTAINED = HOUR
REPEATED_AFTER = 5 * MINUTE  # a second reading sooner than this may be the same artefact

_Column = NDArray[Any]


class Signs(Struct, frozen=True, omit_defaults=True, gc=False):
    """One patient's signs at one moment. None means that it is unmeasured, or has not happened."""

    highest_temperature: float | None = None  # of the last 6 h
    temperature: float | None = None
    white_cells: float | None = None
    white_cells_abnormal_for_age: bool = False
    neutrophils: float | None = None
    heart_rate: float | None = None
    sirs: float | None = None

    score: float | None = None  # SOFA, or a child's Phoenix
    score_rise: float = 0  # in 24 h, of the organs that had been measured before, the circulation aside
    new_points: float = 0  # gained in 48 h, over the chronic baseline: of SOFA, or a child's pSOFA

    lactate: float | None = None  # drawn within 6 h
    hours_since_lactate: float | None = None
    map: float | None = None
    sustained_map: float | None = None  # the higher of now and an hour ago
    repeated_map: float | None = None  # the higher of the last two readings
    sustained_systolic: float | None = None
    hypotensive_for_age: str | None = None  # which of a child's pressures is low: map or sbp
    on_vasopressor: bool = False
    sustained_vasopressor: bool = False  # now and an hour ago
    vasopressor_dose: float | None = None  # as norepinephrine, in µg/kg/min; None for a dose that is unknown
    sustained_dose: float | None = None  # the lower of now and the last whole hour

    hours_since_suspicion: float | None = None
    hours_since_blood_culture: float | None = None  # ordered or drawn
    antibiotic_given: bool = False  # lately, and one that could treat sepsis
    hours_since_antibiotic_order: float | None = None  # of such an order that is in force
    # The bundle's outstanding steps. A step that is not yet due is overdue by a negative time.
    antibiotics_overdue_hours: float | None = None
    lactate_overdue_hours: float | None = None
    cultures_overdue_hours: float | None = None
    repeat_lactate_overdue_hours: float | None = None

    after_surgery: bool = False
    out_of_scope: bool = False  # no definition of sepsis or of hypotension is meant for this patient
    vitals_age_hours: float | None = None


def signs_at(course: Course, rows: Ints) -> list[Signs]:
    """Return the signs at each of these rows."""
    every_row = _infection(course) | _care(course)
    columns = {name: column[rows] for name, column in every_row.items()}
    columns |= _organs(course, rows) | _circulation(course, rows)
    return list(map(Signs, *(_plain(columns[name]) for name in Signs.__struct_fields__)))


def _infection(course: Course) -> dict[str, _Column]:
    grid = course.grid
    white_cells = grid.value("wbc")
    abnormal_for_age = course.child
    if course.child.any():
        abnormal_for_age = course.child & (SCORES["pediatric_sirs"]["wbc"](white_cells, grid.age_years * 12) > 0)
    return {
        "highest_temperature": grid.highest(grid.series("temperature"), FEVER_HOURS).value,
        "temperature": grid.value("temperature"),
        "white_cells": white_cells,
        "white_cells_abnormal_for_age": abnormal_for_age,
        "neutrophils": grid.value("neutrophils"),
        "heart_rate": grid.value("heart_rate"),
        "sirs": course.bedside["sirs"],
    }


def _care(course: Course) -> dict[str, _Column]:
    facts = course.facts

    def hours_since(times: Floats) -> Floats:
        return ((course.grid.time - times) / HOUR).round(3)

    return {
        "hours_since_suspicion": hours_since(course.episodes.times["suspected_at"]),
        "hours_since_blood_culture": hours_since(facts.blood_culture_at),
        "antibiotic_given": facts.antibiotic_given,
        "hours_since_antibiotic_order": hours_since(facts.antibiotic_ordered_at),
        "antibiotics_overdue_hours": hours_since(course.bundle.due_at("antibiotics")),
        "lactate_overdue_hours": hours_since(course.bundle.due_at("lactate")),
        "cultures_overdue_hours": hours_since(course.bundle.due_at("cultures")),
        "repeat_lactate_overdue_hours": hours_since(course.bundle.due_at("repeat-lactate")),
        "after_surgery": facts.after_surgery,
        "out_of_scope": course.out_of_scope,
        "vitals_age_hours": course.vitals_age_hours.round(2),
    }


def _organs(course: Course, rows: Ints) -> dict[str, _Column]:
    grid, child = course.grid, course.child[rows]

    def total_and_rise(score: OrganScore) -> Floats:
        organs = [organ.points for name, organ in score.organs.items() if name != "cardiovascular"]
        return np.array([score.total[rows], _gained(grid, organs, rows, RISE_HOURS)])

    adult = total_and_rise(course.sofa)
    score, rise = np.where(child, total_and_rise(course.phoenix), adult) if child.any() else adult
    new_points = _gained(grid, list(course.acute_points.values()), rows, NEW_HOURS, unmeasured=0)
    return {"score": score, "score_rise": rise, "new_points": new_points}


def _gained(grid: Grid, organs: list[Floats], rows: Ints, hours: int, unmeasured: float = np.nan) -> Floats:
    """Return the most points gained since any one of the last so many hours. An organ keeps its last score.

    `unmeasured` is what an organ counts as before its first measurement. With NaN, that first one is no gain.
    """
    back = np.arange(hours + 1)[:, None]
    earlier = np.where(back <= grid.step[rows], rows - back, -1)
    points = np.full((len(organs), len(grid) + 1), np.nan, dtype=np.float32)  # the last column is before admission
    points[:, :-1] = grid.carried(np.array(organs))
    then = np.where(np.isnan(points), np.float32(unmeasured), points)[:, earlier]
    change = then[:, :1] - then
    return change.sum(axis=0, where=~np.isnan(change)).max(axis=0).astype(float)


def _circulation(course: Course, rows: Ints) -> dict[str, _Column]:
    grid = course.grid
    stay, now = grid.stay[rows], grid.time[rows]

    def with_earlier(concept: str, moment: Floats, known_by: Floats) -> Floats:
        """Return the higher of each row's value and the last one up to that moment."""
        series = grid.series(concept)
        earlier = series.known_by(series.latest(stay, filled(moment, -np.inf)), known_by)
        held = moment - pick(series.time, earlier) <= MEASUREMENTS[concept].hold_hours * HOUR
        return np.maximum(grid.value(concept)[rows], np.where(held, pick(series.value, earlier), np.nan))

    hour_ago, on_vasopressor = now - SUSTAINED, course.on_vasopressor[rows]
    dose = course.facts.norepinephrine_equivalent.round(3)
    return {
        "lactate": recent_lactate(grid)[rows],
        "hours_since_lactate": grid.age_hours("lactate")[rows].round(3),
        "map": grid.value("map")[rows],
        "sustained_map": with_earlier("map", hour_ago, hour_ago),
        "repeated_map": with_earlier("map", grid.held("map").time[rows] - REPEATED_AFTER, now),
        "sustained_systolic": with_earlier("sbp", hour_ago, hour_ago),
        "hypotensive_for_age": _hypotensive_for_age(course, rows),
        "on_vasopressor": on_vasopressor,
        "sustained_vasopressor": on_vasopressor & grid.spans(*VASOPRESSORS).cover(stay, hour_ago),
        "vasopressor_dose": dose[rows],
        "sustained_dose": np.minimum(dose, grid.earlier(dose, 1))[rows],
    }


def _hypotensive_for_age(course: Course, rows: Ints) -> _Column:
    """Return which of each child's pressures is low for their age: "sbp", "map" or None.

    A preterm infant is judged by the mean pressure alone, against its age in weeks.
    """
    grid, low = course.grid, np.full(len(rows), None)
    if course.child[rows].any():
        months, mean, is_preterm = grid.age_years * 12, grid.value("map"), preterm(grid)
        low_for_preterm = ~normal_for_preterm(grid, mean) & ~np.isnan(mean)
        low_mean = np.where(is_preterm, low_for_preterm, SCORES["phoenix"]["map"](mean, months) > 0)
        low_systolic = ~is_preterm & (SCORES["pediatric_sirs"]["sbp"](grid.value("sbp"), months) > 0)
        low[(course.child & low_mean)[rows]] = "map"
        low[(course.child & low_systolic)[rows]] = "sbp"
    return low


def _plain(column: _Column) -> list[Any]:
    """Return the column as Python values, with None for a number that is not finite."""
    values: list[Any] = column.tolist()
    return [value if math.isfinite(value) else None for value in values] if column.dtype.kind == "f" else values
