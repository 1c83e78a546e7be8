"""Logistic regression as Harrell's rms does it: restricted cubic splines, and fast backward elimination."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from app.chart.arrays import Bools, Floats, Ints

KNOT_QUANTILES = (0.1, 0.5, 0.9)
EXTREMES = (0.005, 0.995)  # inputs are clipped here, or the spline would extrapolate a charting error
RIDGE = 1.0  # far too weak to matter, except that it keeps a rare or redundant column finite


class LogisticFit(NamedTuple):
    """A fitted logistic regression, and its Akaike information criterion."""

    coefficients: Floats  # the intercept first
    aic: float

    def log_odds(self, design: Floats) -> Floats:
        """Return the log-odds for each row of the design matrix."""
        return design @ self.coefficients[1:] + self.coefficients[0]


def fit_logistic(design: Floats, label: Bools) -> LogisticFit:
    """Fit a logistic regression with a weak ridge. With no column it is the overall rate."""
    from sklearn.linear_model import LogisticRegression

    beta = np.array([np.log((label.sum() + 0.5) / ((~label).sum() + 0.5))])
    if design.shape[1]:
        regression = LogisticRegression(C=1 / RIDGE, solver="newton-cholesky", tol=1e-8).fit(design, label)
        beta = np.concatenate([regression.intercept_, regression.coef_[0]])
    deviance = 2 * np.logaddexp(0, np.where(label, -1, 1) * (_with_intercept(design) @ beta)).sum()
    return LogisticFit(beta, deviance + RIDGE * beta[1:] @ beta[1:] + 2 * len(beta))


def robust_covariance(design: Floats, label: Bools, patient: Ints, fit: LogisticFit) -> Floats:
    """Return the cluster-robust (Huber-White) covariance, so that a patient's many hours count as one patient."""
    x, risk = _with_intercept(design), expit(fit.log_odds(design))
    _, cluster = np.unique(patient, return_inverse=True)
    scores = np.array([np.bincount(cluster, column * (label - risk)) for column in x.T])
    influence = np.linalg.solve(_information(x, risk), scores)
    return influence @ influence.T


def eliminate(beta: Floats, covariance: Floats, input_of_term: Ints) -> Bools:
    """Mark the terms that survive backward elimination by AIC.

    The weakest input is dropped while its Wald chi-square is under twice its number of terms. As in Lawless and
    Singhal (1978), the others are then adjusted through the covariance, and not by fitting again.
    """
    kept = np.ones(len(beta), dtype=bool)
    while kept.any():
        inputs = [input_of_term == index for index in np.unique(input_of_term[kept])]
        precisions = [np.linalg.pinv(covariance[np.ix_(terms, terms)]) for terms in inputs]
        aic_gains = [
            beta[terms] @ precision @ beta[terms] - 2 * terms.sum()
            for terms, precision in zip(inputs, precisions, strict=True)
        ]
        weakest = int(np.argmin(aic_gains))
        if aic_gains[weakest] >= 0:
            break
        terms = inputs[weakest]
        regression = covariance[:, terms] @ precisions[weakest]
        beta, covariance = beta - regression @ beta[terms], covariance - regression @ covariance[terms]
        kept &= ~terms
    return kept


class SplineLogistic(NamedTuple):
    """A logistic regression on standardised inputs, each with a linear term and a spline term if kept."""

    limits: Floats  # by input: the lowest and highest value, where it is clipped
    centre: Floats
    scale: Floats
    knots: Floats  # three for each input, in standard scores
    terms: Ints  # indices of the kept terms, among every input's linear term and then every input's spline term
    coefficients: Floats

    @classmethod
    def fit(cls, features: Floats, label: Bools, patient: Ints) -> Self:
        """Fit and prune a linear model and a spline model, and keep the one with the lower AIC."""
        count = features.shape[1]
        limits = np.quantile(features, EXTREMES, axis=0).astype(float)
        clipped = np.clip(features, *limits)
        varies = limits[0] < limits[1]
        centre, scale = clipped.mean(axis=0), np.where(varies, clipped.std(axis=0), 1)
        knots = np.quantile((clipped - centre) / scale, KNOT_QUANTILES, axis=0)
        bends = (np.diff(knots, axis=0) > 0).all(axis=0)
        unfitted = cls(limits, centre, scale, knots, np.arange(2 * count), np.empty(0))
        design = unfitted._design(features)

        candidates = []
        for allowed in (np.flatnonzero(varies), np.flatnonzero(np.concatenate([varies, bends]))):
            full = fit_logistic(design[:, allowed], label)
            covariance = robust_covariance(design[:, allowed], label, patient, full)
            terms = allowed[eliminate(full.coefficients[1:], covariance[1:, 1:], allowed % count)]
            candidates.append((terms, fit_logistic(design[:, terms], label)))
        terms, best = min(candidates, key=lambda candidate: candidate[1].aic)
        return unfitted._replace(terms=terms, coefficients=best.coefficients)

    def log_odds(self, features: Floats) -> Floats:
        """Return each row's log-odds, with inputs clipped to the range seen in training."""
        return LogisticFit(self.coefficients, np.nan).log_odds(self._design(features))

    def _design(self, features: Floats) -> Floats:
        standard = (np.clip(features, *self.limits) - self.centre) / self.scale
        return np.hstack([standard, restricted_cubic(standard, self.knots)])[:, self.terms]


def restricted_cubic(x: Floats, knots: Floats) -> Floats:
    """Return the one curved term of a three-knot spline: zero up to the first knot, and straight after the last."""
    first, middle, last = knots
    past_first, past_middle, past_last = (np.maximum(x - knot, 0) ** 3 for knot in knots)
    cubic = past_first * (last - middle) - past_middle * (last - first) + past_last * (middle - first)
    return cubic / np.where(last > middle, (last - middle) * (last - first) ** 2, np.inf)


def _with_intercept(design: Floats) -> Floats:
    return np.column_stack([np.ones(len(design)), design])


def _information(x: Floats, risk: Floats) -> Floats:
    weighted = x * np.sqrt(risk * (1 - risk))[:, None]
    penalty = np.full(x.shape[1], RIDGE)
    penalty[0] = 0  # the intercept is not penalised
    return weighted.T @ weighted + np.diag(penalty)
