"""Score tables: from a value to its points."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.terminology.catalog import read_table

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Bands:
    def __init__(self, table: dict[str, Any] | list[dict[str, Any]]) -> None:
        by_age = table if isinstance(table, list) else [table]
        self._from_months = [band.pop("from_months", 0) for band in by_age]
        self._conditions = [
            [
                (_TESTS[text.split()[0]], float(text.split()[1]), band[text])
                for text in sorted(band, key=band.__getitem__)
            ]
            for band in by_age
        ]

    def __call__(self, value: NDArray[np.float64], months: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """NaN for NaN: a missing value is not a normal one. A table by age needs `months`."""
        points = value * 0 + 0.0  # the sum turns -0 into 0
        by_age = len(self._conditions) > 1
        assert months is not None or not by_age
        ages = np.searchsorted(self._from_months[1:], months, side="right") if by_age and months is not None else None
        for band, conditions in enumerate(self._conditions):
            for test, limit, earned in conditions:
                met = test(value, limit)
                points[met if ages is None else met & (ages == band)] = earned
        return points


SCORES = {
    score: {item: Bands(table) for item, table in items.items()}
    for score, items in (read_table("scores.toml") | read_table("pediatric_scores.toml")).items()
}
