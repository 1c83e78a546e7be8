"""The array operations that several signal measures share."""

import numpy as np
from numpy.typing import ArrayLike

from app.chart.arrays import Floats


def divide(numerator: ArrayLike, denominator: ArrayLike, undefined: float = np.nan) -> Floats:
    """Divide, giving `undefined` and no warning where the denominator is zero."""
    quotient = np.full(np.broadcast(numerator, denominator).shape, undefined, dtype=float)
    return np.divide(numerator, denominator, out=quotient, where=np.not_equal(denominator, 0))


def complete_segments(series: Floats, length: int) -> Floats:
    """Cut the series into consecutive rows of `length`, dropping the remainder and any row with a gap."""
    segments = series[: len(series) - len(series) % length].reshape(-1, length)
    return segments[np.isfinite(segments).all(axis=1)]
