"""Sample entropy of one long series (Richman and Moorman, Am J Physiol 2000;278:H2039)."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.chart.arrays import Floats

TEMPLATES_AT_ONCE = 128


def sample_entropy(series: Floats, order: int, tolerance: float) -> float:
    """Return -ln of the chance that runs which match for `order` samples still match for one more.

    Samples match within `tolerance`. Runs that span a NaN are left out. The result is NaN if no longer run matches.
    """
    alike, still_alike = matching_pairs(series, order, tolerance)
    return math.log(alike / still_alike) if still_alike else math.nan


def matching_pairs(series: Floats, order: int, tolerance: float) -> tuple[int, int]:
    """Count the pairs of runs that match for `order` samples, and those that match for one more."""
    if len(series) <= order:
        return 0, 0
    templates = sliding_window_view(np.asarray(series, dtype=float), order + 1)
    templates = templates[np.isfinite(templates).all(axis=1)]
    # In order of first sample, a template can match only its near neighbours.
    samples = np.ascontiguousarray(templates[np.argsort(templates[:, 0])].T)
    alike = still_alike = 0
    for start in range(0, len(templates), TEMPLATES_AT_ONCE):
        block = samples[:, start : start + TEMPLATES_AT_ONCE]
        stop = np.searchsorted(samples[0] - block[0, -1], tolerance, side="right")
        close = np.abs(block[:, :, None] - samples[:, None, start:stop]) <= tolerance
        match = np.triu(close[:order].all(axis=0), k=1)
        alike += int(np.count_nonzero(match))
        still_alike += int(np.count_nonzero(match & close[order]))
    return alike, still_alike
