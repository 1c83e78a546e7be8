"""The array types, and the index tricks that the grid is built on."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

_NAN, _NONE = np.array([np.nan]), np.array([-1])
_TOO_LONG_TO_COPY = 4096


def expand_ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Return every (i, j) with first[i] <= j < stop[i], as two arrays."""
    counts = np.maximum(stop - first, 0)
    owner = np.arange(len(first)).repeat(counts)
    return owner, np.arange(len(owner)) + (first - counts.cumsum() + counts)[owner]


def argmax_by(group: Ints, key: Floats, groups: int) -> Ints:
    """Return, for each group, the index of its highest key, the last of equals; -1 where it has none but NaN."""
    index = np.full(groups, -1)
    if len(group):
        highest = np.full(groups, np.nan)
        np.fmax.at(highest, group, key)
        (winners,) = (key == highest[group]).nonzero()
        np.maximum.at(index, group[winners], winners)
    return index


def pick(values: Floats, index: Ints) -> Floats:
    """Return values[index], with NaN where the index is -1."""
    if len(values) > _TOO_LONG_TO_COPY:
        return np.where(index < 0, np.nan, values[index])
    return np.concatenate((values, _NAN))[index]


def pick_index(indices: Ints, chosen: Ints) -> Ints:
    """Return indices[chosen], keeping -1 for none."""
    return np.concatenate((indices, _NONE))[chosen]


def last_marked(marked: Bools) -> Ints:
    """Return, for each cell, the flat place of the last marked one up to it. Each line must begin with a marked one."""
    return np.maximum.accumulate(np.where(marked.reshape(-1), np.arange(marked.size), 0)).reshape(marked.shape)


def filled(values: Floats, instead: float = 0) -> Floats:
    """Return the values with this in place of each NaN. On a short array np.nan_to_num takes five times as long."""
    return np.where(np.isnan(values), instead, values)
