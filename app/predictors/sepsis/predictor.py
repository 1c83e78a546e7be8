"""The sepsis model: gradient-boosted trees on top of bedside score points. By default it ignores length of stay."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from app.chart.arrays import Bools, Floats
from app.clinical.course import Course
from app.evaluation import Outcomes
from app.predictors.base import (
    Abstentions,
    Option,
    Predictor,
    RiskFactor,
    Target,
    adults_only,
    not_in_sepsis,
    unmonitored,
)
from app.predictors.boosting import Trees
from app.predictors.results import NORMAL
from app.predictors.sepsis import ordering, physiology, site_inputs, stay_time
from app.predictors.sepsis.physiology import ABOVE, BEDSIDE_POINTS, BELOW
from app.predictors.sepsis.readings import FLOAT32, LOOK_BACK_HOURS, VITALS, HeldReadings, SepsisInput
from app.predictors.sepsis.training_ranges import TrainingRanges
from app.predictors.targets import sepsis_onset

FURTHER_ROUNDS = 150  # when a site continues from a trained model
LEAST_CONTRIBUTION = 0.05  # log-odds, for an input to be shown as a reason
NEVER_SHOWN = ("age", "stay time", "tests")
# Log-odds for each bedside point, added to the trees' score. Only a share of it is an offset while the trees are
# fitted, so that they cannot cancel the rest: the points mean the same at every hospital, and the trees may not.
POINT_WEIGHT = 0.2
POINTS_OFFSET_SHARE = 0.5

PERIOD_ENDS = (3, 6, 12, 24, 36, 48, 54, 60)  # hours of the stay
PRIOR_HOURS = 2000  # at the overall rate, added to each period so that a small site's empty ones do not count


class InputGroup(Protocol):
    """A module that gives some of the model's columns."""

    COLUMNS: list[SepsisInput]

    def features(self, held: HeldReadings) -> Floats:
        """Compute this group's columns from the held measurements."""


class SepsisPredictor(Predictor):
    """Predicts sepsis in adults with gradient-boosted trees, on top of bedside score points."""

    name = "sepsis"
    title = "Sepsis risk"
    method = (
        "Gradient-boosted trees, on top of points for NEWS2 and for a raised lactate. The trees read the latest vital "
        "signs and results, and their course over 12 hours. If the training charts have them, they also read "
        "consciousness, urine, oxygen, ventilation, vasopressors, surgery, CRP and procalcitonin. A test that was not "
        "done counts as normal. No input is older than 48 hours, or counts the hours of the stay. The model is for "
        "adults who do not yet meet sepsis criteria."
    )
    horizon = 6
    format = 3
    false_alert_budget: ClassVar[float | None] = 0.09  # so that other patients stay under 0.1
    defaults: ClassVar[dict[str, Option]] = {"stay_time": False}
    inputs: ClassVar[tuple[InputGroup, ...]] = (physiology, site_inputs)
    rounds: ClassVar[int] = 260
    parameters: ClassVar[dict[str, Any]] = {
        "eta": 0.06,
        "max_depth": 6,
        "min_child_weight": 40,
        "subsample": 0.6,
        "colsample_bytree": 0.25,
        "lambda": 150,
        "max_bin": 48,
    }
    # The share of length of stay's log-odds that is an offset during fitting, so that the trees seek no proxy for it.
    clock_offset_share: ClassVar[float] = 0.35

    _trees: Trees | None = None
    _ranges: TrainingRanges

    @classmethod
    def variant(cls, options: Mapping[str, Option], format: int) -> type[Predictor]:
        """Return the class for the `stay_time` option and this format of model folder."""
        if format < Format2Predictor.format:
            raise ValueError(f"no release wrote a sepsis model in format {format}")
        if format == Format2Predictor.format:
            return Format2StayTimePredictor if options.get("stay_time") else Format2Predictor
        return StayTimePredictor if options.get("stay_time") else SepsisPredictor

    @cached_property
    def columns(self) -> list[SepsisInput]:
        """Return what each column of the features holds."""
        return [column for inputs in self.inputs for column in inputs.COLUMNS]

    def features(self, course: Course) -> Floats:
        """Return every input. To save time, a fitted model leaves the site inputs as NaN if no tree reads them."""
        held = HeldReadings(course.grid)
        blocks = [
            np.full((len(inputs.COLUMNS), len(course.grid)), np.nan, FLOAT32)
            if inputs is site_inputs and not self._uses_site_inputs
            else inputs.features(held)
            for inputs in self.inputs
        ]
        return np.concatenate(blocks).T

    def outside_population(self, course: Course) -> Abstentions:
        """Abstain for children, and for patients who already have sepsis."""
        return adults_only(course) | not_in_sepsis(course)

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Abstain where no heart rate or blood pressure was charted in the last 24 hours."""
        return unmonitored(course)

    def target(self, course: Course) -> Target:
        """Return sepsis onset, by the data's own label if it has one."""
        return sepsis_onset(course)

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Fit the trees on top of the bedside points, and record the ranges of the training data."""
        offset = self.clock_offset_share * _clock_log_odds(outcomes)
        offset += POINTS_OFFSET_SHARE * self._bedside_log_odds(features)
        self._trees = Trees.fit(features, outcomes.positive, self.rounds, self._settings, seed, offset)
        self._ranges = self._ranges_of(features, outcomes)

    def continued(self, features: Floats, outcomes: Outcomes, seed: int) -> Self:
        """Return a copy with more trees grown on these rows, and its ranges widened to include them."""
        assert self._trees, "fit or load it first"
        child = self.untrained()
        offset = self._bedside_log_odds(features)
        child._trees = self._trees.continued(features, outcomes.positive, FURTHER_ROUNDS, self._settings, seed, offset)
        child._ranges = self._ranges.joined(self._ranges_of(features, outcomes))
        return child

    def predict(self, features: Floats) -> Floats:
        """Return each row's log-odds: the trees' plus the bedside points'."""
        assert self._trees, "fit or load it first"
        return self._trees.log_odds(features) + self._bedside_log_odds(features)

    def unfamiliar(self, features: Floats) -> Bools:
        """Mark the rows whose inputs lie too far outside the training ranges."""
        return self._ranges.outliers(features[:, self._ranged_columns], self._decisive)

    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return the measurements and care that raise this row's risk, the strongest first."""
        assert self._trees, "fit or load it first"
        groups = self.feature_groups()
        contributions = self._trees.contributions(features[row], groups)
        for index in self._point_columns:
            contributions[self.columns[index].concept] += POINT_WEIGHT * features[row, index]
        reasons = []
        for name in sorted(contributions, key=contributions.__getitem__, reverse=True):
            if contributions[name] < LEAST_CONTRIBUTION or name in NEVER_SHOWN:
                continue
            if name not in site_inputs.CARE:
                reasons.append(RiskFactor(name))
            elif features[row, groups[name][0]] < LOOK_BACK_HOURS:  # the lack of a ventilator is no reason to show
                reasons.append(RiskFactor("", name))
        return reasons

    def feature_groups(self) -> dict[str, list[int]]:
        """Return the columns by what they measure. Once fitted, only those that the model reads."""
        groups: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            if self._trees is None or index in self._trees.columns_used or column.summary == BEDSIDE_POINTS:
                groups.setdefault(column.concept, []).append(index)
        return groups

    def save(self, folder: Path) -> None:
        """Write the trees and the training ranges into the folder."""
        assert self._trees, "fit or load it first"
        self._trees.save(folder)
        self._ranges.save(folder)

    def load(self, folder: Path) -> None:
        """Read the trees and the ranges. Raises ValueError if the ranges are of other inputs."""
        self._trees, self._ranges = Trees.load(folder), TrainingRanges.load(folder)
        if not len(self._ranges.low) == len(self._ranges.high) == len(self._ranged_columns):
            raise ValueError("its ranges are of other inputs")

    @property
    def _settings(self) -> dict[str, Any]:
        return self.parameters | {"monotone_constraints": tuple(column.worse for column in self.columns)}

    @property
    def _uses_site_inputs(self) -> bool:
        first = len(self.columns) - len(site_inputs.COLUMNS)
        return self._trees is None or max(self._trees.columns_used, default=0) >= first

    @cached_property
    def _point_columns(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.summary == BEDSIDE_POINTS]

    def _bedside_log_odds(self, features: Floats) -> Floats:
        return POINT_WEIGHT * features[:, self._point_columns].sum(axis=1, dtype=float)

    @cached_property
    def _ranged_columns(self) -> list[int]:
        """Return the columns whose training ranges are kept."""
        return [
            index
            for index, (concept, summary, _) in enumerate(self.inputs[0].COLUMNS)
            if summary in ("now", ABOVE, BELOW) or (summary == "mean" and concept in VITALS)
        ]

    @cached_property
    def _decisive(self) -> Bools:
        """Mark the ranged columns that can cause an abstention alone: not a single reading, which may be mistyped."""
        ranged = [self.columns[index] for index in self._ranged_columns]
        return np.array([column.summary == "mean" or column.concept == "age" for column in ranged])

    def _ranges_of(self, features: Floats, outcomes: Outcomes) -> TrainingRanges:
        values = features[:, self._ranged_columns]
        for column_values, index in zip(values.T, self._ranged_columns, strict=True):
            column = self.columns[index]
            if column.summary in (ABOVE, BELOW):  # a test that was not done reads as normal, and shows no range
                column_values[column_values == FLOAT32(NORMAL[column.concept].value)] = np.nan
        return TrainingRanges.of(values, outcomes.stay)


class Format2Predictor(SepsisPredictor):
    """The sepsis model as release 0.1.0 stored it."""

    method = (
        "Gradient-boosted trees over held vital signs and results, the mean, range and change of each vital sign over "
        "12 hours, each result's change since the last, and how often tests are being repeated. It looks back 48 hours "
        "at most, and no input counts the hours of the stay. It answers for adults who do not yet meet sepsis criteria."
    )
    format = 2
    inputs = (ordering,)
    rounds = 350
    parameters: ClassVar[dict[str, Any]] = SepsisPredictor.parameters | {
        "eta": 0.045,
        "colsample_bytree": 0.2,
        "lambda": 250,
    }


class StayTimePredictor(SepsisPredictor):
    """The sepsis model that also reads the length of the stay."""

    method = (
        "Gradient-boosted trees over held vital signs and results, their course over 12 and 24 hours, the age and "
        "number of measurements, and the length of the stay. It is sound only if it learned from complete stays: where "
        "records were cut short by outcome, as in PhysioNet 2019, it learns to alert on every long stay. It answers "
        "for adults who do not yet meet sepsis criteria."
    )
    false_alert_budget = None
    alerts_for_utility = True
    defaults: ClassVar[dict[str, Option]] = {"stay_time": True}
    inputs: ClassVar[tuple[InputGroup, ...]] = (ordering, stay_time, site_inputs)
    rounds = 450
    parameters: ClassVar[dict[str, Any]] = Format2Predictor.parameters | {"eta": 0.035, "max_bin": 64}
    clock_offset_share = 0


class Format2StayTimePredictor(StayTimePredictor):
    """The length-of-stay model as release 0.1.0 stored it."""

    format = 2
    inputs = (ordering, stay_time)


def _clock_log_odds(outcomes: Outcomes) -> Floats:
    """Return each row's log odds ratio for a positive label: its period of the stay against all hours."""
    period, positive = np.searchsorted(PERIOD_ENDS, outcomes.hour), outcomes.positive
    overall = (positive.sum() + 1) / (len(positive) + 2)
    rate = (np.bincount(period, positive) + PRIOR_HOURS * overall) / (np.bincount(period) + PRIOR_HOURS)
    return np.log(rate / (1 - rate) * (1 - overall) / overall)[period]
