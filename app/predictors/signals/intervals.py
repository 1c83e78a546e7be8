"""The pediatric ICU model's measures of heartbeat (RR) intervals, in ms. NaN marks a rejected beat."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from app.chart.arrays import Floats
from app.predictors.signals.arrays import complete_segments

DFA_SCALES = range(4, 13)
SEGMENT_BEATS = 12
MATCH_MS = 20
ROUNDING_ERROR = 1e-20  # as a share of the mean square


def dfa_slope(rr_ms: Floats, scales: Sequence[int] = DFA_SCALES) -> float:
    """Return the detrended fluctuation analysis (DFA) slope of log variance against log box size.

    This is the paper's definition, and twice the usual exponent alpha, which is of the root mean square.
    NaN for a fixed rhythm, or without a complete box at every scale.
    """
    variances = [_detrended_variance(complete_segments(rr_ms, scale).astype(float)) for scale in scales]
    if not all(variances):
        return math.nan
    size = np.log(scales) - np.log(scales).mean()
    return float(size @ np.log(variances) / (size @ size))


def local_dynamics(rr_ms: Floats) -> tuple[float, float]:
    """Return approximations of the local dynamics score and density, (LDs, LDd); NaN without a full segment.

    In each segment of 12 intervals, count how many of the other 11 lie within 20 ms of each.

    LDs is a weighted count of a segment's intervals that match 0, 10 or 11 others. The authors' weights
    were not found, so each is 1/3 here, and the score runs from 0 to 4.

    No formula for LDd was found. Here it is the density of matches: the mean count over 11, from 0 to 1.
    """
    segments = complete_segments(rr_ms, SEGMENT_BEATS).astype(float)
    if len(segments) == 0:
        return math.nan, math.nan
    matches = (np.abs(segments[:, :, None] - segments[:, None, :]) <= MATCH_MS).sum(axis=2) - 1
    histogram = np.bincount(matches.ravel(), minlength=SEGMENT_BEATS) / len(segments)
    return float(histogram[[0, 10, 11]].mean()), float(matches.mean() / (SEGMENT_BEATS - 1))


def _detrended_variance(boxes: Floats) -> float:
    residuals = boxes @ _detrended_walk(boxes.shape[1])
    squares = float(np.vdot(residuals, residuals))
    return squares / boxes.size if squares > ROUNDING_ERROR * np.vdot(boxes, boxes) else 0.0


@cache
def _detrended_walk(scale: int) -> Floats:
    """Return the matrix that integrates a box and removes its trend, both of which are linear operations."""
    # Integrating box by box differs from integrating the whole series only by a line, which detrending removes.
    walk = np.triu(np.ones((scale, scale)))
    beat = np.arange(scale) - (scale - 1) / 2
    return walk - walk.mean(axis=1, keepdims=True) - np.outer(walk @ beat / (beat @ beat), beat)
