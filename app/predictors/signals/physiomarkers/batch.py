"""The batch of windows that features are computed from, and the decorator that declares a feature."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.chart.arrays import Floats


class WindowBatch:
    """Windows of one length, one to a row, with cached statistics that several features share."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self.length: int = values.shape[1]

    @cached_property
    def ordered(self) -> Floats:
        """Return each window's values in ascending order."""
        return np.sort(self.values, axis=1)

    @cached_property
    def minimum(self) -> Floats:
        """Return each window's lowest value."""
        return self.values.min(axis=1)

    @cached_property
    def maximum(self) -> Floats:
        """Return each window's highest value."""
        return self.values.max(axis=1)

    @cached_property
    def span(self) -> Floats:
        """Return each window's range: its maximum less its minimum."""
        return self.maximum - self.minimum

    @cached_property
    def mean(self) -> Floats:
        """Return each window's mean, kept within its range."""
        # Rounding can put the mean of a flat window just off its one value, and every sample "above the mean".
        return np.clip(self.values.mean(axis=1), self.minimum, self.maximum)

    @cached_property
    def median(self) -> Floats:
        """Return each window's median, from the values already sorted."""
        return (self.ordered[:, (self.length - 1) // 2] + self.ordered[:, self.length // 2]) / 2

    @cached_property
    def centred(self) -> Floats:
        """Return the values less their window's mean."""
        return self.values - self.mean[:, None]

    @cached_property
    def variance(self) -> Floats:
        """Return each window's population variance, as tsfresh uses."""
        return (self.centred**2).mean(axis=1)

    @cached_property
    def sd(self) -> Floats:
        """Return each window's population standard deviation."""
        return np.sqrt(self.variance)

    @cached_property
    def steps(self) -> Floats:
        """Return the differences between consecutive samples."""
        return np.diff(self.values, axis=1)

    @cached_property
    def distances(self) -> Floats:
        """Return the absolute difference between every two samples: shape (windows, length, length)."""
        differences = self.values[:, :, None] - self.values[:, None, :]
        return np.abs(differences, out=differences)


Columns = Sequence[NDArray[Any]] | NDArray[Any]


class Extractor(NamedTuple):
    """Features that share their work. `compute` gives an array for each name, with a value for each window."""

    names: tuple[str, ...]
    compute: Callable[[WindowBatch], Columns]


def features(*names: str) -> Callable[[Callable[[WindowBatch], Columns]], Extractor]:
    """Return a decorator that makes a function an Extractor, with these names for its columns."""
    return lambda compute: Extractor(names, compute)
