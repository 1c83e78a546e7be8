"""The coefficient of sample entropy (Lake and Moorman, Am J Physiol 2011;300:H319).

US patent 8,983,584 names this measure. This module is imported only for a model trained with `cosen=true`.
"""

import math
from bisect import bisect_left

import numpy as np

from app.chart.arrays import Floats
from app.predictors.signals.entropy import matching_pairs, sample_entropy

FIRST_TOLERANCE_MS = 30
MIN_MATCHES = 5


def cosen(rr_ms: Floats) -> float:
    """Return SampEn(1, r) + ln(2r) - ln(mean RR), where r grows from 30 ms by 1 ms until five pairs match.

    The result is NaN if the series is too short.
    """

    def enough_match(tolerance: float) -> bool:
        return matching_pairs(rr_ms, 1, tolerance)[1] >= MIN_MATCHES

    known = rr_ms[np.isfinite(rr_ms)]
    if len(known) == 0 or known.mean() <= 0:
        return math.nan
    tolerance = FIRST_TOLERANCE_MS
    if not enough_match(tolerance):
        wider = range(tolerance, tolerance + math.ceil(np.ptp(known)) + 1)
        tolerance += bisect_left(wider, True, key=enough_match)
        if tolerance not in wider:
            return math.nan
    return sample_entropy(rr_ms, 1, tolerance) + math.log(2 * tolerance / known.mean())
