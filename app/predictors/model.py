"""A trained predictor with its card, scoring a Course."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats
from app.clinical.course import Course
from app.metrics import alert_starts
from app.predictors.base import Abstentions, Predictor
from app.predictors.card import ModelCard, PpvBand


@dataclass(frozen=True)
class Model:
    predictor: Predictor
    card: ModelCard

    def probability(self, features: Floats) -> Floats:
        return calibrated(self.predictor.predict(features), self.card.calibration)

    def score(self, course: Course, *, ungated: bool = False) -> "Scored":
        abstentions = {} if ungated else self.predictor.outside_population(course)
        probability = np.full(len(course.grid), np.nan)
        features = np.empty((len(course.grid), 0))
        if answerable(abstentions, course).any():
            features = self.predictor.features(course)
            abstentions |= self.predictor.lacks_inputs(course, features)
            if (rows := answerable(abstentions, course)).any():
                probability[rows] = self.probability(features[rows])
        return Scored(self, course, features, probability, abstentions)


def answerable(abstentions: Abstentions, course: Course) -> Bools:
    return ~np.logical_or.reduce([np.zeros(len(course.grid), dtype=bool), *abstentions.values()])


def calibrated(score: Floats, calibration: tuple[float, float]) -> Floats:
    """Rounded, so that the last bits of a batch and a batch of one cannot fall on either side of a threshold."""
    slope, intercept = calibration
    return np.round(1 / (1 + np.exp(-np.clip(slope * score.astype(float) + intercept, -30, 30))), 6)


@dataclass(frozen=True)
class Scored:
    model: Model
    course: Course
    features: Floats
    probability: Floats  # NaN where it abstains
    abstentions: Abstentions

    @cached_property
    def alert(self) -> Bools:
        return self.probability >= self.model.card.threshold

    @cached_property
    def first_score(self) -> Floats:
        """In each alerting row, the score with which that alert first crossed the threshold."""
        grid = self.course.grid
        starts = alert_starts(grid.stay, grid.time / 3600, self.alert)
        return np.where(self.alert, grid.carried(np.where(starts, self.probability, np.nan)), np.nan)

    def ppv(self, row: int) -> PpvBand | None:
        """Liu et al.'s patient-specific PPV. An unvalidated model has none to give."""
        if self.model.card.grade == "simulated":
            return None
        return next((it for it in reversed(self.model.card.ppv_bands) if self.first_score[row] >= it.lowest), None)

    def abstention(self, row: int) -> str | None:
        return next((reason for reason, rows in self.abstentions.items() if rows[row]), None)
