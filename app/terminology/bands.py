"""Score tables: from a value to its points."""

import operator

import numpy as np
from numpy.typing import NDArray

from app.terminology.catalog import read_table

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Bands:
    def __init__(self, conditions: dict[str, int]) -> None:
        ranked = sorted(conditions.items(), key=lambda it: it[1])
        self._conditions = [(_TESTS[text.split()[0]], float(text.split()[1]), points) for text, points in ranked]

    def __call__(self, value: NDArray[np.float64]) -> NDArray[np.float64]:
        """NaN for NaN: a missing value is not a normal one."""
        points = value * 0 + 0.0  # the sum turns -0 into 0
        for test, limit, earned in self._conditions:
            points[test(value, limit)] = earned
        return points


SCORES = {
    score: {item: Bands(conditions) for item, conditions in items.items()}
    for score, items in read_table("scores.toml").items()
}
