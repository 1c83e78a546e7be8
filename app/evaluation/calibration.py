"""Calibration: whether predicted probabilities match the observed rates."""

import msgspec
import numpy as np

from app.evaluation.arrays import Bools, Floats, Ints
from app.evaluation.bootstrap import Bootstrap, with_interval
from app.evaluation.estimate import Estimate
from app.evaluation.outcomes import Outcomes

CLOSEST_TO_CERTAIN = 1e-7
LOGIT_STEP = 0.01


class ReliabilityBin(msgspec.Struct, frozen=True):
    """One point of a reliability diagram: the mean predicted risk of some rows, and their observed rate."""

    rows: int
    predicted: float
    observed: Estimate


class Calibration(msgspec.Struct, frozen=True):
    """Calibration by hour, over the rows where the model gave a probability."""

    slope: Estimate
    """Of the label on the log odds, by logistic regression. Below 1, the risks are too extreme."""
    observed_over_expected: Estimate
    brier: Estimate
    reliability: tuple[ReliabilityBin, ...]
    """By decile of probability, lowest first. Equal probabilities share a bin, so there may be fewer than ten."""


def calibration(outcomes: Outcomes, probability: Floats, bootstrap: Bootstrap) -> Calibration:
    """Return how well the probabilities match what happened."""
    rows = np.flatnonzero(~np.isnan(probability))
    predicted, positive = probability[rows].astype(float), outcomes.positive[rows]
    if ((predicted < 0) | (predicted > 1)).any():
        raise ValueError("probabilities must lie between 0 and 1: pass probabilities=False for any other score")
    return Calibration(
        slope=_slope(positive, predicted, rows, bootstrap),
        observed_over_expected=bootstrap.ratio(positive, predicted, rows) if positive.any() else Estimate(),
        brier=bootstrap.ratio((predicted - positive) ** 2, np.ones_like(positive), rows),
        reliability=_reliability(positive, predicted, rows, bootstrap),
    )


def _reliability(positive: Bools, predicted: Floats, rows: Ints, bootstrap: Bootstrap) -> tuple[ReliabilityBin, ...]:
    if len(rows) == 0:
        return ()
    decile = np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted)
    return tuple(
        ReliabilityBin(
            rows=len(members),
            predicted=float(predicted[members].mean()),
            observed=bootstrap.ratio(positive[members], np.ones(len(members)), rows[members]),
        )
        for members in (np.flatnonzero(decile == index) for index in np.unique(decile))
    )


def _slope(positive: Bools, predicted: Floats, rows: Ints, bootstrap: Bootstrap) -> Estimate:
    bounded = np.clip(predicted, CLOSEST_TO_CERTAIN, 1 - CLOSEST_TO_CERTAIN)
    logit = np.log(bounded / (1 - bounded))
    # Pooling nearly equal rows leaves a few thousand points to refit. The step shrinks if the risks vary little.
    step = LOGIT_STEP * min(1.0, logit.std()) if len(logit) else 0.0
    if step < 1e-12:
        return Estimate()
    _, pool = np.unique(np.round(logit / step), return_inverse=True)
    pooled_logit = np.bincount(pool, logit) / np.bincount(pool)
    pools = len(pooled_logit)
    totals = bootstrap.totals(np.where(positive, pools, 0) + pool, 2 * pools, rows)  # negatives, then positives
    return with_interval(np.array([_logistic_slope(pooled_logit, *counts.reshape(2, pools)) for counts in totals]))


def _logistic_slope(logit: Floats, negatives: Floats, positives: Floats) -> float:
    """Return the maximum-likelihood slope; NaN when the classes do not overlap, as there is then no maximum.

    SciPy solves the likelihood equations. It runs once for each resample, where scikit-learn's checks of its input, and
    its import, would take longer than the rest of a small evaluation.
    """
    from scipy.optimize import root  # slow to import, and serving has no use for it
    from scipy.special import expit

    cases, controls = logit[positives > 0], logit[negatives > 0]
    if len(cases) == 0 or len(controls) == 0 or cases.min() >= controls.max() or controls.min() >= cases.max():
        return np.nan
    trials, scale = negatives + positives, logit.std()
    design = np.array([np.ones(len(logit)), (logit - np.average(logit, weights=trials)) / scale])

    def gradient(coefficients: Floats) -> Floats:
        return design @ (trials * expit(coefficients @ design) - positives)

    def hessian(coefficients: Floats) -> Floats:
        risk = expit(coefficients @ design)
        return (design * (trials * risk * (1 - risk))) @ design.T

    base_rate_only = [np.log(positives.sum() / negatives.sum()), 0]
    solution = root(gradient, base_rate_only, jac=hessian, method="lm")
    return float(solution.x[1] / scale) if solution.success else np.nan
