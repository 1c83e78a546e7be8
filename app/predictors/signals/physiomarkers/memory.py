"""Signal processing: how a sample depends on those before it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.chart.arrays import Floats, Ints
from app.predictors.signals.arrays import divide
from app.predictors.signals.physiomarkers.batch import Columns, WindowBatch, features

LAGS = range(1, 11)
MEAN_OVER_LAGS = 40
AR_ORDER, AR_COEFFICIENTS = 10, 5
NEGLIGIBLE = 1e-11  # a share this small is rounding error


@features(*(f"autocorrelation_{lag}" for lag in LAGS), "mean_autocorrelation")
def autocorrelation(batch: WindowBatch) -> Columns:
    """Return the autocorrelation at lags 1 to 10, and its mean over up to 40 lags.

    For a flat window each is NaN, and their mean is 0.
    """
    lags = np.arange(1, min(MEAN_OVER_LAGS, batch.length - 1) + 1)
    products = np.array([np.vecdot(batch.centred[:, lag:], batch.centred[:, :-lag]) for lag in lags])
    correlations = divide(products, np.outer(batch.length - lags, batch.variance))
    return [*correlations[: len(LAGS)], np.where(batch.variance > 0, correlations.mean(axis=0), 0)]


@features("autoregression_constant", *(f"autoregression_{lag}" for lag in range(1, AR_COEFFICIENTS)))
def autoregression(batch: WindowBatch) -> Columns:
    """Return the first coefficients of a least-squares AR(10) fit, the minimum-norm one if it is not unique."""
    design = sliding_window_view(batch.values, AR_ORDER + 1, axis=1)[:, :, ::-1].copy()
    present = design[:, :, :1].copy()
    design[:, :, 0] = 1
    return (np.linalg.pinv(design, rcond=NEGLIGIBLE) @ present)[:, :AR_COEFFICIENTS, 0].T


@features("dickey_fuller")
def dickey_fuller(batch: WindowBatch) -> Columns:
    """Return the augmented Dickey-Fuller statistic, with a constant and lags chosen by AIC.

    It is the t-value of the level in a regression of each step on the level and the steps before it:
    the lower, the faster the signal returns to its mean. Undefined where that regression fits exactly.
    """
    most = min(math.ceil(12 * (batch.length / 100) ** 0.25), batch.length // 2 - 2)  # Schwert's rule
    history = sliding_window_view(np.pad(batch.steps, ((0, 0), (most, 0))), batch.length - 1, axis=1)[:, ::-1]
    step, earlier, level = history[:, :1], history[:, 1:], batch.centred[:, None, :-1]
    constant = np.ones_like(level)

    # Candidates are compared on the samples that all of them can use.
    _, unexplained, rank = _nested_fits(np.concatenate([constant, level, earlier, step], axis=1)[:, :, most:])
    aic = (batch.length - 1 - most) * np.log(np.maximum(unexplained, np.finfo(float).tiny)) + 2 * rank
    lags = aic[1:].argmin(axis=0)[:, None, None]

    # The winner is refitted on every sample that it can use. The level goes last, to be tested given the rest.
    chosen = np.where(np.arange(most)[:, None] < lags, earlier, 0)
    usable = np.arange(batch.length - 1) >= lags
    series = np.concatenate([constant, chosen, level, step], axis=1)
    effect, unexplained, rank = _nested_fits(np.where(usable, series, 0))
    residual_sd = np.sqrt(unexplained[-1] / (usable.sum(axis=(1, 2)) - rank[-1]))
    return [np.where(rank[-1] > rank[-2], divide(effect[-1], residual_sd), np.nan)]


def _nested_fits(series: Floats) -> tuple[Floats, Floats, Ints]:
    """Regress each window's last series on its first, its first two, and so on, by Gaussian elimination.

    For each added series and each window: its signed share of the fit (squared, the fall in the residual sum
    of squares), the residual sum of squares, and the rank. A series that the earlier ones imply adds nothing.
    """
    products = series @ series.transpose(0, 2, 1)
    floor = NEGLIGIBLE * products.diagonal(axis1=1, axis2=2)
    effects, unexplained, independent = [], [], []
    for index in range(series.shape[1] - 1):
        remaining = products[:, 0, 0]
        independent.append(remaining > floor[:, index])
        overlap = products[:, 0, 1:] / np.sqrt(np.where(independent[-1], remaining, np.inf))[:, None]
        products = products[:, 1:, 1:] - overlap[:, :, None] * overlap[:, None, :]
        effects.append(overlap[:, -1])
        unexplained.append(products[:, -1, -1])
    residual = np.array(unexplained)
    return np.array(effects), np.where(residual > floor[:, -1], residual, 0), np.cumsum(independent, axis=0)


EXTRACTORS = (autocorrelation, autoregression, dickey_fuller)
