"""Statistics of windows of vital signs. A window is a row of samples, in which NaN is a gap."""

import numpy as np

from app.chart.arrays import Floats
from app.predictors.signals.arrays import divide


def window_mean(windows: Floats, min_samples: int = 1) -> Floats:
    """Return the mean of each window, or NaN with fewer than `min_samples`."""
    return divide(np.nansum(windows, axis=-1), _samples(windows, min_samples))


def window_sd(windows: Floats, min_samples: int = 2) -> Floats:
    """Return the sample standard deviation of each window, or NaN with fewer than `min_samples`."""
    freedom = np.maximum(_samples(windows, min_samples) - 1, 0)
    return np.sqrt(divide(np.nansum(_deviations(windows) ** 2, axis=-1), freedom))


def window_correlation(first: Floats, second: Floats, min_samples: int = 3) -> Floats:
    """Return Pearson's r between two signals in each window, over the samples that both have.

    This is the paper's cross-correlation at lag zero. It is NaN with fewer than `min_samples` pairs, or where either
    signal is flat.
    """
    gap = np.isnan(first) | np.isnan(second)
    x, y = _deviations(np.where(gap, np.nan, first)), _deviations(np.where(gap, np.nan, second))
    return np.clip(divide(window_mean(x * y, min_samples), np.sqrt(window_mean(x * x) * window_mean(y * y))), -1, 1)


def _samples(windows: Floats, minimum: int) -> Floats:
    count = (~np.isnan(windows)).sum(axis=-1)
    return np.where(count >= minimum, count, 0.0)


def _deviations(windows: Floats) -> Floats:
    # Shifting by a sample first leaves a flat window exactly zero, where its mean would leave rounding error.
    shifted = windows - np.fmax.reduce(windows, axis=-1, keepdims=True, initial=np.nan, dtype=float)
    return shifted - window_mean(shifted)[..., None]
