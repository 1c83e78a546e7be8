"""Explains a score by occlusion, for learners that treat a missing value as a typical one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from app.chart.arrays import Floats


def groups_raising_risk(
    predict: Callable[[Floats], Floats], row: Floats, groups: Mapping[str, Sequence[int]], at_least: float
) -> list[str]:
    """Return the groups of columns whose removal lowers this row's score by `at_least`, the largest first."""
    variants = np.tile(row, (len(groups) + 1, 1))
    for variant, columns in zip(variants[1:], groups.values(), strict=True):
        variant[list(columns)] = np.nan
    intact, *without = predict(variants)
    return [name for score, name in sorted(zip(without, groups, strict=True)) if intact - score >= at_least]
