"""The lasso GLM, and the lasso Cox model that the paper compares it with."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats
from app.evaluation import Bootstrap, Estimate, Outcomes
from app.predictors.preshock import lasso
from app.predictors.preshock.features import ShockInput
from app.predictors.preshock.learner import InputScaler, Learner, sampled, training_rows


class LinearWeights(msgspec.Struct, frozen=True):
    """A fitted linear model, as it is stored."""

    scale: InputScaler
    penalty: float
    coefficients: list[float]  # the intercept last


class LinearLearner(Learner):
    """A lasso-penalised linear learner. Each subclass chooses the rows and the loss."""

    def __init__(self, weights: LinearWeights) -> None:
        self._weights, self._coefficients = weights, np.array(weights.coefficients)

    @staticmethod
    @abstractmethod
    def _problem(outcomes: Outcomes, seed: int) -> tuple[Bools, lasso.Loss]:
        """Return the rows to learn from, and the loss over them."""

    @classmethod
    def fit(cls, features: Floats, outcomes: Outcomes, columns: Sequence[ShockInput], seed: int) -> Self:
        """Standardise the inputs, choose the penalty by cross-validation, and fit."""
        rows, loss = cls._problem(outcomes, seed)
        scale = InputScaler.fit(features[rows])
        inputs = scale(features[rows])
        penalty = lasso.best_penalty(inputs, loss, outcomes.patient[rows], seed)
        return cls(LinearWeights(scale, penalty, lasso.solve(inputs, loss, np.ones(len(inputs)), penalty).tolist()))

    def score(self, features: Floats) -> Floats:
        """Return each row's linear predictor."""
        return lasso.linear(self._weights.scale(features), self._coefficients).astype(float)

    def ratios(self, features: Floats, outcomes: Outcomes) -> dict[int, Estimate]:
        """Return each selected column's odds or hazard ratio per standard deviation, refitted on these rows.

        Use patients that the lasso did not see: an interval from the rows that chose a column is too optimistic.
        """
        selected = np.flatnonzero(self._coefficients[:-1])
        rows, loss = self._problem(outcomes, seed=0)
        inputs = self._weights.scale(features[rows])[:, selected]
        start = self._coefficients[[*selected, -1]]
        ratios = Bootstrap(outcomes.patient[rows]).estimates(
            lambda weight: np.exp(lasso.solve(inputs, loss, weight, lasso.PENALTIES[-1], start)[:-1])
        )
        return dict(zip(selected.tolist(), ratios, strict=True))

    def save(self, folder: Path) -> None:
        """Write the fit to `weights.json`."""
        (folder / "weights.json").write_bytes(msgspec.json.encode(self._weights) + b"\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the fit from `weights.json`."""
        return cls(msgspec.json.decode((folder / "weights.json").read_bytes(), type=LinearWeights))


class GlmLearner(LinearLearner):
    """Lasso logistic regression on the pre-shock window."""

    @staticmethod
    def _problem(outcomes: Outcomes, seed: int) -> tuple[Bools, lasso.Loss]:
        rows = training_rows(outcomes, seed)
        return rows, lasso.logistic_loss(outcomes.case[rows])


class CoxLearner(LinearLearner):
    """Lasso Cox regression (Henry et al. 2015). Each sampled hour is followed until shock or the end of its stay."""

    @staticmethod
    def _problem(outcomes: Outcomes, seed: int) -> tuple[Bools, lasso.Loss]:
        lengths = np.diff(outcomes.first_rows, append=len(outcomes))
        last_hour = np.repeat(outcomes.hour[outcomes.first_rows + lengths - 1], lengths)
        duration = np.where(outcomes.case, outcomes.hours_to_onset, last_hour - outcomes.hour + 1)
        rows = sampled(outcomes, seed) & outcomes.in_time(0)
        return rows, lasso.cox_loss(duration[rows].round(3), outcomes.case[rows])
