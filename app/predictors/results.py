"""Results as the models read them. A test that nobody ordered counts as normal, so its absence never reassures."""

from typing import Literal

import msgspec
import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.terminology.catalog import read_table


class Normal(msgspec.Struct, frozen=True):
    """A test's normal value, and the direction in which a result is worse."""

    value: float
    worse: Literal["high", "low", "either"]


NORMAL = msgspec.convert(read_table("normal_results.toml"), dict[str, Normal])
NORMAL_URINE = 80  # mL/h, about 1 mL/kg/h


def recent_value(grid: Grid, concept: str, hours: float) -> Floats:
    """Return each row's held value, or NaN once it is more than `hours` old."""
    return np.where(grid.age_hours(concept) <= hours, grid.value(concept), np.nan)


def urine_rate(grid: Grid, hours: float) -> Floats:
    """Return urine output in mL/h, from the first entry of the last `hours` until now.

    A plain total would be low early in a stay, and so would reveal the length of the stay.
    """
    urine = grid.series("urine")
    event, row = grid.window(urine, hours)
    first = np.full(len(grid), np.nan)
    np.fmin.at(first, row, urine.time[event])
    volume = np.bincount(row, urine.value[event], minlength=len(grid))
    return (volume / (np.floor((grid.time - first) / HOUR) + 1)).round(3)
