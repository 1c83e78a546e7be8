"""A trained model, and its scores for every row of a Course."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import Self

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, expand_ranges
from app.chart.time import HOUR
from app.clinical.course import Course
from app.evaluation import Estimate, alert_starts
from app.evaluation.alerts import QUIET_HOURS
from app.predictors.base import Abstentions, Predictor
from app.predictors.card import AlertCounts, ModelCard
from app.predictors.ppv import StatedPpv, card_with_threshold, stated_ppv

UNFAMILIAR = "the values are unlike any that it was trained on"
_NOT_REQUESTED = "not requested"
_RECENT_ROWS = 96  # enough for most alerts, with the quiet period before them


@dataclass(frozen=True)
class Model:
    """A fitted predictor with its card, ready to serve."""

    predictor: Predictor
    card: ModelCard
    local_counts: tuple[AlertCounts, ...] = ()  # how its alerts have turned out at this hospital, newest first

    @property
    def title(self) -> str:
        """Return the model's name as clinicians see it."""
        return self.predictor.title

    @cached_property
    def ppv(self) -> StatedPpv | None:
        """Return the PPV that this model's alerts state, or None if the evidence supports none."""
        return stated_ppv(self.card, self.local_counts)

    def with_threshold(self, threshold: float) -> Self:
        """Return the same model alerting at another probability, with the PPV that was observed at that one.

        Where too few alerts were counted at that threshold, it states no PPV.
        """
        return replace(self, card=card_with_threshold(self.card, threshold))

    def probability(self, features: Floats) -> Floats:
        """Return the calibrated probability of each row."""
        return calibrated(self.predictor.predict(features), self.card.calibration)

    def score(self, course: Course, *, ungated: bool = False, withheld: Abstentions | None = None) -> "Scored":
        """Score every row that the model answers for.

        `ungated` includes patients outside its population. `withheld` adds the caller's own reasons to abstain.
        """
        return self._score(
            course, self._abstentions(course, ungated, withheld), partial(self.predictor.features, course)
        )

    def score_at(
        self, course: Course, rows: Ints, *, ungated: bool = False, withheld: Abstentions | None = None
    ) -> "Scored":
        """Return what `score` would give at these rows (at most one in each stay), without scoring every row.

        An alert's PPV depends on its first score, so the rows before an alerting one are scored too, back to its start.
        """
        grid, abstentions = course.grid, self._abstentions(course, ungated, withheld)
        skipped = np.ones(len(grid), dtype=bool)
        skipped[rows] = False

        def features() -> Floats:
            return self.predictor.features_at(course, ~skipped)

        if not self.predictor.skips_rows:
            features = cache(features)
        scored = self._score(course, abstentions | {_NOT_REQUESTED: skipped}, features)
        start_unknown = rows[scored.alert[rows]]
        for look_back in (_RECENT_ROWS, len(grid)):
            if not len(start_unknown):
                break
            first = start_unknown - np.minimum(grid.step[start_unknown], look_back)
            skipped[expand_ranges(first, start_unknown)[1]] = False
            scored = self._score(course, abstentions | {_NOT_REQUESTED: skipped}, features)
            quiet_hours = (scored.alerting_since[start_unknown] - grid.time[first]) / HOUR
            start_unknown = start_unknown[(grid.step[first] > 0) & (quiet_hours < QUIET_HOURS)]
        return scored

    def _abstentions(self, course: Course, ungated: bool, withheld: Abstentions | None) -> Abstentions:
        return (withheld or {}) | ({} if ungated else self.predictor.outside_population(course))

    def _score(self, course: Course, abstentions: Abstentions, compute_features: Callable[[], Floats]) -> "Scored":
        probability = np.full(len(course.grid), np.nan)
        features = np.empty((len(course.grid), 0))
        rows = answerable(abstentions, course)
        if rows.any():
            features = compute_features()
            unusable = self.predictor.lacks_inputs(course, features) | {UNFAMILIAR: self.predictor.unfamiliar(features)}
            abstentions = abstentions | unusable
            rows &= answerable(unusable, course)
        if rows.any():
            probability[rows] = self.probability(features[rows])
        return Scored(self, course, features, probability, abstentions)

    def try_on(self, course: Course) -> None:
        """Raise an error unless the model gives valid numbers for this course."""
        if not np.isfinite(self.probability(np.nan_to_num(self.predictor.features(course)))).all():
            raise ValueError("its scores are not numbers")
        if not (0 < self.card.base_rate < 1 and 0 <= self.card.threshold <= 1):
            raise ValueError("its base rate or threshold is not a probability")
        stated_ppv(self.card)

    def save_weights(self, folder: Path) -> None:
        """Write everything but the card."""
        self.predictor.save(folder)


def answerable(abstentions: Abstentions, course: Course) -> Bools:
    """Return the rows to which no abstention applies."""
    return ~reduce(np.logical_or, abstentions.values(), np.zeros(len(course.grid), dtype=bool))


def calibrated(score: Floats, calibration: tuple[float, float]) -> Floats:
    """Turn scores into probabilities.

    They are rounded, so that floating-point noise cannot put a batch and a live score on opposite sides of a threshold.
    """
    slope, intercept = calibration
    return np.round(1 / (1 + np.exp(-np.clip(slope * score.astype(float) + intercept, -30, 30))), 6)


@dataclass(frozen=True)
class Scored:
    """One model's probabilities for every hour of a Course."""

    model: Model
    course: Course
    features: Floats
    probability: Floats  # NaN where it abstains
    abstentions: Abstentions

    @cached_property
    def alert(self) -> Bools:
        """Return the rows at or above the threshold."""
        return self.probability >= self.model.card.threshold

    def _at_first_crossing(self, values: Floats) -> Floats:
        """Return, in each alerting row, the value at the row where that alert began."""
        grid = self.course.grid
        starts = alert_starts(grid.stay, grid.time / HOUR, self.alert)
        return np.where(self.alert, grid.carried(np.where(starts, values, np.nan)), np.nan)

    @cached_property
    def alerting_since(self) -> Floats:
        """Return, in each alerting row, when that alert began."""
        return self._at_first_crossing(self.course.grid.time)

    @cached_property
    def _band(self) -> Ints:
        """Return each alerting row's PPV band, which depends on the alert's first score; -1 for other rows."""
        lowest = [band.lowest for band in self.model.ppv.bands] if self.model.ppv else []
        return np.where(self.alert, np.searchsorted(lowest, self._at_first_crossing(self.probability), "right") - 1, -1)

    def ppv(self, row: int) -> Estimate | None:
        """Return the PPV of the alert that is active at this row, if there is one."""
        stated = self.model.ppv
        return stated.bands[self._band[row]].ppv if stated and self._band[row] >= 0 else None

    @property
    def ppvs(self) -> Floats:
        """Return every row's PPV and the two ends of its interval: shape (3, rows), NaN without an alert."""
        estimates = [band.ppv for band in self.model.ppv.bands] if self.model.ppv else []
        table = np.array([(ppv.value, ppv.low, ppv.high) for ppv in (*estimates, Estimate())], dtype=float)
        return table[self._band].T

    def abstention(self, row: int) -> str | None:
        """Return the first reason why this row has no score."""
        return next((reason for reason, rows in self.abstentions.items() if rows[row]), None)
