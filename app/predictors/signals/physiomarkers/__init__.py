"""About 200 time and frequency features of a window of minute vitals.

The physiomarkers paper does not list its 213, which are close in number to the defaults of early tsfresh.
These follow that set with tsfresh's current definitions, less the features that are fixed for any vital sign
(such as counts of the value 0) and its wavelet ridge count.
"""

from app.predictors.signals.physiomarkers.catalogue import FEATURE_FAMILIES, FEATURE_NAMES, Family, window_features

__all__ = ["FEATURE_FAMILIES", "FEATURE_NAMES", "Family", "window_features"]
