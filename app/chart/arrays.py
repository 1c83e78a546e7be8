"""The array types, and the indexing helpers that the grid is built on. An index of -1 means none."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

_NAN, _NO_INDEX = np.array([np.nan]), np.array([-1])
_TOO_LONG_TO_COPY = 4096  # for a shorter array, appending a NaN for index -1 to find is quicker than masking


def expand_ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Return every (i, j) with first[i] <= j < stop[i], as two arrays."""
    counts = np.maximum(stop - first, 0)
    owner = np.arange(len(first)).repeat(counts)
    return owner, np.arange(len(owner)) + (first - counts.cumsum() + counts)[owner]


def argmax_by(group: Ints, key: Floats, groups: int) -> Ints:
    """Return the index of each group's highest key, the last of equals; -1 for a group with no key but NaN."""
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
    return np.concatenate((indices, _NO_INDEX))[chosen]


def last_marked(marked: Bools) -> Ints:
    """Return, for each element, the flat index of the last True at or before it.

    Along the last axis, the first element must be True.
    """
    return np.maximum.accumulate(np.where(marked.reshape(-1), np.arange(marked.size), 0)).reshape(marked.shape)


def filled(values: Floats, instead: float = 0) -> Floats:
    """Return the values with each NaN replaced. On a short array np.nan_to_num takes five times as long."""
    return np.where(np.isnan(values), instead, values)
