"""Score tables: from a value to its points."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.terminology.catalog import read_table

Floats = NDArray[np.float64]

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Bands:
    """One row of a score table, such as `{"< 150": 1, "< 100": 2}`, or a list of such rows by age."""

    def __init__(self, table: dict[str, Any] | list[dict[str, Any]]) -> None:
        by_age = table if isinstance(table, list) else [table]
        self._from_months = [band.get("from_months", 0) for band in by_age]
        self._steps = [_steps(band) for band in by_age]

    def __call__(self, value: Floats | float, months: Floats | float | None = None) -> Floats:
        """Return the points, and NaN for NaN: a missing value is not a normal one. A table by age needs `months`."""
        if len(self._steps) == 1:
            edges, points = self._steps[0]
            return points[edges.searchsorted(value, "right")]
        assert months is not None
        by_age = [points[edges.searchsorted(value, "right")] for edges, points in self._steps]
        return np.asarray(np.choose(np.searchsorted(self._from_months[1:], months, side="right"), by_age))


def _steps(band: dict[str, float]) -> tuple[Floats, Floats]:
    """Return the values at which the points may change, and the points from each on. NaN sorts last."""
    conditions = []
    for condition, earned in band.items():
        if condition != "from_months":
            sign, number = condition.split()
            conditions.append((_COMPARISONS[sign], float(number), earned))
    edges = sorted({edge for _, limit, _ in conditions for edge in (limit, math.nextafter(limit, math.inf))})
    points = [
        max((earned for compare, limit, earned in conditions if compare(value, limit)), default=0)
        for value in (-math.inf, *edges)
    ]
    return np.array([*edges, np.nan]), np.array([*points, np.nan])


SCORES = {
    score: {item: Bands(table) for item, table in items.items()}
    for score, items in (read_table("scores.toml") | read_table("pediatric_scores.toml")).items()
}
