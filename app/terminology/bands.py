"""Score tables: from a value to its points."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.terminology.catalog import read_table

Floats = NDArray[np.float64]

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Bands:
    def __init__(self, table: dict[str, Any] | list[dict[str, Any]]) -> None:
        by_age = table if isinstance(table, list) else [table]
        self._from_months = [band.pop("from_months", 0) for band in by_age]
        self._steps = [_steps(band) for band in by_age]

    def __call__(self, value: Floats, months: Floats | None = None) -> Floats:
        """NaN for NaN: a missing value is not a normal one. A table by age needs `months`."""
        each = [points[edges.searchsorted(value, "right")] for edges, points in self._steps]
        if len(each) == 1:
            return each[0]
        assert months is not None
        return np.choose(np.searchsorted(self._from_months[1:], months, side="right"), each)


def _steps(band: dict[str, float]) -> tuple[Floats, Floats]:
    """The values at which the points may change, and the points from each on. NaN sorts last, and is the last step."""
    conditions = [(_TESTS[text.split()[0]], float(text.split()[1]), earned) for text, earned in band.items()]
    edges = sorted({edge for _, limit, _ in conditions for edge in (limit, math.nextafter(limit, math.inf))})
    points = [
        max((earned for test, limit, earned in conditions if test(value, limit)), default=0)
        for value in (-math.inf, *edges)
    ]
    return np.array([*edges, np.nan]), np.array([*points, np.nan])


SCORES = {
    score: {item: Bands(table) for item, table in items.items()}
    for score, items in (read_table("scores.toml") | read_table("pediatric_scores.toml")).items()
}
