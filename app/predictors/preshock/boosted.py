"""The XGBoost learner, trained on the pre-shock window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from app.chart.arrays import Floats
from app.evaluation import Outcomes
from app.predictors.boosting import Trees
from app.predictors.preshock.features import ShockInput
from app.predictors.preshock.learner import LEAST_CONTRIBUTION, Learner, training_rows

ROUNDS = 300
PARAMETERS = {
    "eta": 0.04,
    "max_depth": 4,
    "min_child_weight": 5,
    "subsample": 0.7,
    "colsample_bytree": 0.3,
    "lambda": 20,
    "max_bin": 64,
    "nthread": 1,
}


class BoostedLearner(Learner):
    """The XGBoost learner, constrained so that a worse value never lowers the risk."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees

    @classmethod
    def fit(cls, features: Floats, outcomes: Outcomes, columns: Sequence[ShockInput], seed: int) -> Self:
        """Fit the trees to tell the pre-shock window from the hours of stays without shock."""
        rows = training_rows(outcomes, seed)
        # The window stops short of shock, so unconstrained trees would learn that the lowest pressures are safe.
        constraints = {"monotone_constraints": tuple(column.worse for column in columns)}
        return cls(Trees.fit(features[rows], outcomes.case[rows], ROUNDS, PARAMETERS | constraints, seed))

    def score(self, features: Floats) -> Floats:
        """Return each row's log-odds."""
        return self._trees.log_odds(features)

    def risk_factors(self, row: Floats, groups: dict[str, list[int]]) -> list[str]:
        """Return the groups of columns that the trees credit with raising this row's score."""
        return [
            name
            for name, contribution in self._trees.contributions(row, groups).items()
            if contribution >= LEAST_CONTRIBUTION
        ]

    def save(self, folder: Path) -> None:
        """Write the trees into the folder."""
        self._trees.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the trees that `save` wrote."""
        return cls(Trees.load(folder))
