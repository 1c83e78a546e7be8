"""The array types, and the two index tricks that the grid is built on."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def spread(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with first[i] <= j < stop[i], as two arrays."""
    counts = np.maximum(stop - first, 0)
    owner = np.repeat(np.arange(len(first)), counts)
    return owner, np.arange(len(owner)) + (first - np.cumsum(counts) + counts)[owner]


def argmax_by(group: Ints, key: Floats, groups: int) -> Ints:
    """For each group the index of its highest key, the last of equals; -1 where it has none but NaN."""
    highest = np.full(groups, -np.inf)
    np.maximum.at(highest, group, np.where(np.isnan(key), -np.inf, key))
    winners = np.flatnonzero(key == highest[group])
    index = np.full(groups, -1)
    np.maximum.at(index, group[winners], winners)
    return index


def pick(values: Floats, index: Ints) -> Floats:
    """values[index], with NaN where the index is -1."""
    if len(values) == 0:
        return np.full(index.shape, np.nan)
    return np.where(index < 0, np.nan, values[index])
