"""Finds when the signs of a suspected infection first left the patient's own baseline. It needs no model."""

from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from app.chart.grid import Grid, once_a_grid
from app.chart.time import DAY, HOUR
from app.predictors.onset.estimation_points import EARLY_COURSE, EstimationPoint
from app.terminology.catalog import read_table

EARLIEST = 72 * HOUR  # before suspicion; a sign that has lasted longer is this patient's baseline
LATEST_END = 6 * HOUR  # before suspicion; a sign that had passed by then was something else
LONGEST_GAP = 4  # hours without a sign that do not end it
FEWEST_HOURS = 2  # with a sign, for it to count
BASELINE_HOURS = 24  # before a sign begins
FEWEST_BASELINE_HOURS = 3  # of those, with a value
ON_ARRIVAL = 6 * HOUR  # after admission; a sign with no baseline by then came in with the patient


class Sign(msgspec.Struct, frozen=True):
    """A measurement, and the change from baseline or the limit that makes it a sign of infection."""

    concept: str
    change: float
    above: float = np.inf
    below: float = -np.inf


SIGNS = msgspec.convert(read_table("first_signs.toml"), dict[str, Sign])


class EarliestSigns(NamedTuple):
    """The earliest signs of one infection."""

    time: float  # when the first was charted
    names: list[str]  # the earliest first
    on_arrival: bool  # they were there when first measured, so they began earlier still


class _SignStart(NamedTuple):
    time: float
    has_baseline: bool  # enough was charted before it to show that it is new


@once_a_grid
def first_signs(grid: Grid, point: EstimationPoint) -> EarliestSigns | None:
    """Return the signs that were running up to suspicion, or None if none stood out from the patient's baseline."""
    stay = grid.stay[point.row]
    admitted, first = grid.stays[stay].admitted, grid.offsets[stay]
    known_hours = grid.time[first : point.row + 1]
    rows = slice(first, first + known_hours.searchsorted(point.suspected_at + EARLY_COURSE, "right"))
    new, on_arrival = {}, {}
    for name, sign in SIGNS.items():
        start = _start_of(grid, rows, sign, point.suspected_at)
        if start and start.has_baseline:
            new[name] = start.time
        elif start and start.time <= admitted + ON_ARRIVAL:
            on_arrival[name] = start.time
    # For an infection suspected on the first day, what the patient came in with matters more than what followed.
    arrived_ill = bool(on_arrival) and (point.suspected_at <= admitted + DAY or not new)
    found = on_arrival if arrived_ill else new
    if not found:
        return None
    return EarliestSigns(min(found.values()), sorted(found, key=found.__getitem__), arrived_ill)


def _start_of(grid: Grid, rows: slice, sign: Sign, suspected_at: float) -> _SignStart | None:
    """Return the start of this sign's spell around suspicion, or None if no spell stands out from the baseline."""
    held, time = grid.held(sign.concept), grid.time[rows]
    value = held.value[rows]
    present: list[int] = ((value > sign.above) | (value < sign.below)).nonzero()[0].tolist()
    if len(present) < FEWEST_HOURS or time[present[-1]] < suspected_at - LATEST_END:
        return None
    breaks = [index for index in range(1, len(present)) if present[index] - present[index - 1] > LONGEST_GAP + 1]
    for spell in (present[first:stop] for first, stop in pairwise([0, *breaks, len(present)])):
        began = float(held.time[rows][spell[0]])
        if len(spell) < FEWEST_HOURS or time[spell[-1]] < suspected_at - LATEST_END or began < suspected_at - EARLIEST:
            continue
        baseline = value[max(spell[0] - BASELINE_HOURS, 0) : spell[0]]
        baseline = baseline[~np.isnan(baseline)]
        if len(baseline) < FEWEST_BASELINE_HOURS:
            return _SignStart(began, has_baseline=False)
        if abs(value[spell].mean() - baseline.mean()) >= sign.change:
            return _SignStart(began, has_baseline=True)
    return None
