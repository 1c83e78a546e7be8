"""Numbers to SVG coordinates, which run from 0 to 100 both ways so that a drawing fits any width."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.cards.brief import TREND_HOURS, Trend
from app.chart.arrays import Floats, Ints

COLUMNS = 300  # a long line is thinned to the lowest and highest reading of each column, so no dip or spike is lost
_BOTTOM, _TOP = 86, 14  # where the ends of a vertical axis lie, leaving room for a dot


class PlotScale(NamedTuple):
    """The values at the two ends of an axis."""

    low: float
    high: float

    def x(self, values: Floats | float) -> Floats:
        """Return the values' positions from left (0) to right (100)."""
        return np.round(np.clip((np.asarray(values) - self.low) / (self.high - self.low), 0, 1) * 100, 2)

    def y(self, values: Floats | float) -> Floats:
        """Return the values' positions from top (0) to bottom (100), with high values at the top."""
        return np.round(_BOTTOM - (_BOTTOM - _TOP) / 100 * self.x(values), 1)


def line(x: Floats, y: Floats, longest_gap: float = np.inf) -> str:
    """Return an SVG path that breaks at a NaN or a long gap, so no gap is drawn over. A lone point is a dot."""
    segment = np.cumsum(np.isnan(y) | (np.diff(x, prepend=x[:1]) > longest_gap))
    kept = np.flatnonzero(~np.isnan(y))
    column = segment[kept] * (COLUMNS + 1) + (x[kept] * COLUMNS / 100).astype(np.int64)  # no two segments share one
    kept = kept[_extremes(column, y[kept])]
    begins_segment = np.diff(segment[kept], prepend=-1)
    points = zip(x[kept].tolist(), y[kept].tolist(), begins_segment.tolist(), strict=True)
    return "".join(f"M{px:g} {py:g}h0" if begins else f"L{px:g} {py:g}" for px, py, begins in points)


def _extremes(column: Ints, y: Floats) -> Ints:
    """Return the indices of the lowest and highest point of each column, and of the first and last point."""
    if len(y) <= 2 * COLUMNS:
        return np.arange(len(y))
    order = np.lexsort((y, column))
    edge = np.diff(column[order], prepend=-1, append=-1) != 0
    return np.union1d(order[edge[:-1] | edge[1:]], [0, len(y) - 1])


def runs(values: Floats) -> list[tuple[int, int]]:
    """Return (first, stop) of each stretch of one value, NaN included."""
    edges = np.flatnonzero(np.diff(np.nan_to_num(values, nan=-1))) + 1
    return list(pairwise([0, *edges.tolist(), len(values)]))


class Sparkline(NamedTuple):
    """A small line, with the heights of its threshold and its last point."""

    path: str
    threshold: float
    last: float


def sparkline(trend: Trend) -> Sparkline:
    """Return a model's trend as the board draws it."""
    values = np.array(trend.hourly, dtype=float)
    scale = PlotScale(0, max(1.5 * trend.threshold, float(np.nanmax(values))) or 1)
    x, y = PlotScale(-TREND_HOURS, 0).x(np.arange(1.0 - len(values), 1)), scale.y(values)
    return Sparkline(line(x, y), float(scale.y(trend.threshold)), float(y[-1]))
