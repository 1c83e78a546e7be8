"""InSight's arithmetic: every level and trend becomes a risk, and the risks are weighted, summed and combined.

The paper gives no equation or constants. docs/methods/insight.md says what stands in for each.
"""

from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from msgspec import Struct

from app.chart.arrays import Bools, Floats, Ints, filled
from app.predictors.insight.features import INPUTS

FALLING, STEADY, RISING = range(3)
TRENDS = [members for size in (1, 2, 3) for members in combinations(range(len(INPUTS)), size)]
# The terms of the score are each input's level and then each trend. These say what each is made of, and its kind:
# 0 for a level, and 1, 2 or 3 for a singlet, doublet or triplet trend.
MEMBERS = [*((index,) for index in range(len(INPUTS))), *TRENDS]
KIND = np.array([0] * len(INPUTS) + [len(members) for members in TRENDS])
# A trend's cell is its members' directions, read as a number in base 3. This is each input's place value in each trend.
_PLACE_VALUES = np.array(
    [
        [3.0 ** members[::-1].index(index) if index in members else 0 for index in range(len(INPUTS))]
        for members in TRENDS
    ]
)
_TABLE_STARTS = np.cumsum([0, *(3 ** len(members) for members in TRENDS[:-1])])

KNOTS = 41
BANDWIDTH = 0.25  # standard deviations
PRIOR_CASES = 5  # a knot or cell is drawn towards the base rate, as if by this many cases' worth of ordinary rows


class RiskCurve(Struct, frozen=True, dict=True):
    """A measurement's risk, as log-odds over the base rate: straight between knots, and flat beyond them."""

    values: list[float]
    risks: list[float]

    @classmethod
    def fit(cls, value: Floats, label: Bools) -> Self:
        """Fit the curve by kernel regression on the rows that have a value, so that being tested adds no risk."""
        value, label = value[~np.isnan(value)], label[~np.isnan(value)]
        if label.all() or not label.any() or value.min() == value.max():
            return cls([0.0], [0.0])
        knots = np.linspace(np.quantile(value, 0.001), np.quantile(value, 0.999), KNOTS)
        distinct, index = np.unique(value, return_inverse=True)
        kernel = np.exp(-0.5 * ((knots[:, None] - distinct) / (BANDWIDTH * value.std())) ** 2)
        risks = _risk(kernel @ np.bincount(index, label), kernel @ np.bincount(index), label.mean())
        return cls(knots.round(4).tolist(), risks.tolist())

    def __call__(self, value: Floats) -> Floats:
        return filled(np.interp(value, *self._knots))

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        return np.array(self.values), np.array(self.risks)


class InsightScore(Struct, dict=True):
    """A fitted InSight model: a risk curve for each input, a risk table for each trend, and their weights."""

    curves: list[RiskCurve]
    steady_within: list[float]  # by input: a change no larger than this is no trend
    tables: list[list[float]]  # by trend: the risk of each combination of directions
    correlations: list[float] = []  # by term
    coefficients: list[float] = []  # by kind
    intercept: float = 0

    @classmethod
    def fit(cls, features: Floats, label: Bools) -> Self:
        """Fit the curves and tables, weight each by its correlation with the label, and regress on the sums."""
        from sklearn.linear_model import LogisticRegression

        levels, changes = np.split(features.T, 2)
        score = cls(
            curves=[RiskCurve.fit(level, label) for level in levels],
            steady_within=[_usual_size(change) for change in changes],
            tables=[],
        )
        for members, cell in zip(TRENDS, score._cells(features), strict=True):
            cases, rows = (np.bincount(cell, weights, 3 ** len(members)) for weights in (label, None))
            score.tables.append(_risk(cases, rows, label.mean()).tolist())
        risks = score._risks(features)
        score.correlations = [_correlation(risk, label) for risk in risks]
        term_is_of_kind = np.equal.outer(np.unique(KIND), KIND)
        sums = np.where(term_is_of_kind, score.correlations, 0) @ risks
        scale = np.where(sums.std(axis=1) > 0, sums.std(axis=1), 1)
        regression = LogisticRegression().fit(sums.T / scale, label)
        score.coefficients = np.round(regression.coef_[0] / scale, 5).tolist()
        score.intercept = round(float(regression.intercept_[0]), 5)
        return score

    def log_odds(self, features: Floats) -> Floats:
        """Return each row's log-odds of shock."""
        return self.terms(features).sum(axis=0) + self.intercept

    def terms(self, features: Floats) -> Floats:
        """Return what each term adds to the log-odds: shape (terms, rows)."""
        return self._risks(features) * self._weights[:, None]

    def directions(self, features: Floats) -> Ints:
        """Return FALLING, STEADY or RISING for each input and row. An unmeasured input is steady."""
        changes, limit = features.T[len(INPUTS) :], np.array(self.steady_within)[:, None]
        return np.where(changes > limit, RISING, np.where(changes < -limit, FALLING, STEADY))

    def _cells(self, features: Floats) -> Ints:
        return (_PLACE_VALUES @ self.directions(features)).astype(np.int64)

    def _risks(self, features: Floats) -> Floats:
        of_levels = [curve(level) for curve, level in zip(self.curves, features.T[: len(INPUTS)], strict=True)]
        return np.concatenate([of_levels, self._every_table[self._cells(features) + _TABLE_STARTS[:, None]]])

    @cached_property
    def _every_table(self) -> Floats:
        return np.concatenate(self.tables)

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.coefficients)[KIND] * self.correlations


def _risk(cases: Floats | Ints, rows: Floats | Ints, base_rate: float) -> Floats:
    """Return the log odds ratio of each count against the base rate, shrunk towards 0 where rows are few."""
    rate = (cases + PRIOR_CASES) / (rows + PRIOR_CASES / base_rate)
    return np.round(np.log(rate / (1 - rate) * (1 - base_rate) / base_rate), 4)


def _usual_size(change: Floats) -> float:
    """Return the median size of the non-zero changes. Held results would otherwise make it 0."""
    moved = np.abs(change[np.abs(change) > 0])
    return float(np.median(moved)) if len(moved) else 0.0


def _correlation(risk: Floats, label: Bools) -> float:
    return round(float(np.corrcoef(risk, label)[0, 1]), 6) if np.ptp(risk) else 0.0
