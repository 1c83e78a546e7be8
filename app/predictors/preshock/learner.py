"""What the four learners share: their interface, their training rows and the scaling of their inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct

from app.chart.arrays import Bools, Floats
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.occlusion import groups_raising_risk
from app.predictors.preshock.features import ShockInput

WINDOW = (1, 2)  # the pre-shock window, in hours before onset
ROWS_PER_STAY = 12  # on average, so that a long stay weighs no more than a short one
CLIP_SD = 5  # inputs are clipped at this many standard deviations
LEAST_CONTRIBUTION = 0.1  # log-odds, for an input to be shown as a reason


class Learner(ABC):
    """The interface of a learning algorithm for the pre-shock state."""

    @classmethod
    @abstractmethod
    def fit(cls, features: Floats, outcomes: Outcomes, columns: Sequence[ShockInput], seed: int) -> Self:
        """Learn from these rows."""

    @abstractmethod
    def score(self, features: Floats) -> Floats:
        """Return each row's log-odds, or any score that rises with risk."""

    def risk_factors(self, row: Floats, groups: dict[str, list[int]]) -> list[str]:
        """Return the groups of columns that raise one row's score, the strongest first."""
        return groups_raising_risk(self.score, row, groups, LEAST_CONTRIBUTION)

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what was learned to the folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""


def sampled(outcomes: Outcomes, seed: int) -> Bools:
    """Return a random sample of about the same number of rows from each stay."""
    lengths = np.diff(outcomes.first_rows, append=len(outcomes))
    return np.random.default_rng(seed).random(len(outcomes)) < ROWS_PER_STAY / np.repeat(lengths, lengths)


def training_rows(outcomes: Outcomes, seed: int) -> Bools:
    """Mark the pre-shock window of stays that reach shock, and a sample of the hours of those that never do."""
    window = (outcomes.hours_to_onset >= WINDOW[0]) & (outcomes.hours_to_onset <= WINDOW[1])
    if not window.any():
        raise ModelError("No stay was at risk from 2 h to 1 h before its shock, so there is nothing to learn from.")
    return window | (~outcomes.case & sampled(outcomes, seed))


class InputScaler(Struct, frozen=True):
    """Turns inputs into standard scores, by the training mean and SD. A missing value becomes the mean."""

    mean: list[float]
    per_unit: list[float]  # 1 / SD, or 0 for a column that never varied in training

    @classmethod
    def fit(cls, features: Floats) -> Self:
        """Fit a scaler to these rows, ignoring missing values."""
        known = np.ma.masked_invalid(features.astype(float))
        mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        return cls(mean.tolist(), (1 / np.where(spread > 1e-9, spread, np.inf)).tolist())

    def __call__(self, features: Floats) -> Floats:
        return np.clip(np.nan_to_num((features - self.mean) * self.per_unit), -CLIP_SD, CLIP_SD)
