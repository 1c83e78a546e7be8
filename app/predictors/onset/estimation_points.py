"""The hours at which onset is estimated: when an infection is first suspected, and again after its early course."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Ints
from app.chart.time import HOUR
from app.clinical.admission import rows_of
from app.clinical.course import Course

EARLY_COURSE = 12 * HOUR  # after suspicion. What happens later says more about treatment than about onset
SAME_INFECTION = 72 * HOUR  # a further suspicion this soon after the first does not move the onset


class EstimationPoint(NamedTuple):
    """A row at which onset is estimated. Later rows of the episode repeat that estimate, until the next such row."""

    row: int  # the estimate may use only what was known at this row
    suspected_at: float


def estimation_points(course: Course, rows: Ints) -> dict[EstimationPoint, Ints]:
    """Return the estimation points that these rows depend on, each with the indices in `rows` that depend on it."""
    grid, suspected_at = course.grid, course.episodes.times["suspected_at"]
    points: list[EstimationPoint] = []
    point_of_row = np.full(len(grid), -1)
    stays_with_suspicion = grid.stay[rows[~np.isnan(suspected_at[rows])]]
    for stay in sorted(set(stays_with_suspicion.tolist())):
        for row, new_point in _suspected_rows(course, stay):
            if new_point:
                points.append(new_point)
            point_of_row[row] = len(points) - 1
    wanted = point_of_row[rows]
    return {points[index]: np.flatnonzero(wanted == index) for index in sorted(set(wanted.tolist()) - {-1})}


def _suspected_rows(course: Course, stay: int) -> Iterator[tuple[int, EstimationPoint | None]]:
    """Yield each of a stay's rows with a suspected infection, and the estimation point if the row is one."""
    rows = rows_of(course.grid, stay)
    hours = zip(course.grid.time[rows].tolist(), course.episodes.times["suspected_at"][rows].tolist(), strict=True)
    first_suspected = last_estimated = math.nan
    for row, (now, suspected_at) in enumerate(hours, rows.start):
        if math.isnan(suspected_at):
            first_suspected = math.nan
            continue
        new_infection = not first_suspected <= suspected_at <= first_suspected + SAME_INFECTION
        if new_infection:
            first_suspected = suspected_at
        if new_infection or last_estimated < first_suspected + EARLY_COURSE <= now:
            last_estimated = now
            yield row, EstimationPoint(row, first_suspected)
        else:
            yield row, None
