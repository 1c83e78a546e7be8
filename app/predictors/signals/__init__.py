"""Features of monitor signals: minute vitals and heartbeat intervals. NaN means undefined.

COSEn is not imported here, since a patent names it: see `app.predictors.signals.cosen`.
"""

from app.predictors.signals.intervals import dfa_slope, local_dynamics
from app.predictors.signals.physiomarkers import FEATURE_FAMILIES, FEATURE_NAMES, Family, window_features
from app.predictors.signals.windows import window_correlation, window_mean, window_sd

__all__ = [
    "FEATURE_FAMILIES",
    "FEATURE_NAMES",
    "Family",
    "dfa_slope",
    "local_dynamics",
    "window_correlation",
    "window_features",
    "window_mean",
    "window_sd",
]
