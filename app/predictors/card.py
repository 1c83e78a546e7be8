"""The contents of a model's `model.json`: its calibration and threshold, its training data and its performance."""

from datetime import date
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct

from app.chart.time import DAY, to_datetime
from app.evaluation import Estimate, Performance
from app.evaluation.arrays import Bools, Floats
from app.predictors.base import Option

FORMAT = 3  # the newest format of model folder that can be read
Grade = Literal["site", "public", "proxy", "simulated"]
Adaptation = Literal["new", "recalibrate", "continue"]
SplitBy = Literal["time", "patient"]

# Alerts are counted at many thresholds, whose odds are these multiples of the odds of the model's own threshold.
THRESHOLD_STEPS = 2 ** (np.arange(-20, 17) / 4)


class Span(Struct, frozen=True):
    """The first and last UTC day of the stays that a model learned from."""

    first: date
    last: date

    @classmethod
    def between(cls, start: float, end: float) -> Self:
        """Return the days from one time to another."""
        return cls(to_datetime(start).date(), to_datetime(end).date())

    @property
    def end(self) -> float:
        """Return the midnight after the last day."""
        return ((self.last - date(1970, 1, 1)).days + 1) * DAY


class CohortStep(Struct, frozen=True):
    """One row of the cohort table: how many stays were kept or left out at a step."""

    text: str
    stays: int
    left_out: bool = False

    def __str__(self) -> str:
        return f"Left out: {self.text}" if self.left_out else self.text


class ThresholdRule(Struct, frozen=True):
    """How a threshold is chosen.

    A budget's target is in false alerts a patient-day. `corner` and `utility` have no target.
    """

    kind: Literal["budget", "sensitivity", "ppv", "corner", "utility"]
    target: float = 0


class Parent(Struct, frozen=True):
    """The model whose weights an adapted one keeps."""

    version: str
    grade: Grade
    data: str
    span: Span | None


class PpvBand(Struct, frozen=True):
    """The alerts whose first score over the threshold was at least `lowest`, up to the next band."""

    lowest: float
    alerts: int
    ppv: Estimate


class AlertCount(NamedTuple):
    """How many stays were flagged, and how many of those went on to the outcome."""

    right: int
    flagged: int


class AlertCounts(Struct, frozen=True):
    """How many stays a model flagged in time at one place, and how many of them had the outcome, at any threshold."""

    place: str
    outcome: str
    threshold: float  # the model's own, which THRESHOLD_STEPS multiplies
    stays: int
    cases: int
    flagged: list[int]  # stays, at each of THRESHOLD_STEPS
    right: list[int]  # the flagged stays that went on to the outcome

    @classmethod
    def of(cls, place: str, outcome: str, threshold: float, peak: Floats, case: Bools) -> Self:
        """Count alerts from each stay's highest probability while a warning was timely, and whether it was a case."""
        odds = _odds(threshold) * THRESHOLD_STEPS
        flagged = peak >= np.round(odds / (1 + odds), 9)[:, None]
        return cls(
            place,
            outcome,
            threshold,
            stays=len(peak),
            cases=int(case.sum()),
            flagged=flagged.sum(axis=1).tolist(),
            right=flagged[:, case].sum(axis=1).tolist(),
        )

    def at(self, threshold: float) -> AlertCount:
        """Return the counts at a threshold, interpolated between steps. Outside the steps they are zero."""
        step = np.log(_odds(threshold) / _odds(self.threshold))
        right, flagged = (
            np.interp(step, np.log(THRESHOLD_STEPS), counts, 0, 0) for counts in (self.right, self.flagged)
        )
        return AlertCount(round(right), round(flagged))


def _odds(probability: float) -> float:
    bounded = min(max(probability, 1e-9), 1 - 1e-9)
    return bounded / (1 - bounded)


class Cohort(Struct, frozen=True):
    """The size of a set of patients. `cases` counts the stays that have the outcome."""

    patients: int
    stays: int
    cases: int
    rows: int


class Evaluation(Struct, frozen=True):
    """How a model and its comparators performed on one set of patients."""

    data: str
    simulated: bool
    outcome: str
    cohort: Cohort
    model: Performance
    comparators: dict[str, Performance]
    tables: dict[str, list[dict[str, Any]]]
    ppv_bound: float | None = None  # one-sided 95%, by stay
    importance: dict[str, Estimate] = {}  # the AUROC lost when an input is shuffled, the largest first
    cohort_table: list[CohortStep] = []


class Identity(Struct, frozen=True, kw_only=True):
    """The fields of `model.json` that every kind of model has."""

    format: int = 1
    name: str
    version: str
    grade: Grade
    data: str
    seed: int
    options: dict[str, Option] = {}
    definition: str | None = None
    data_digest: str | None = None  # of the values and labels read, with no identifier among them
    split: SplitBy = "patient"
    span: Span | None = None  # includes its parent's; None for public data, whose dates are not real
    make_up: dict[str, dict[str, float]] = {}  # the shares of the stays learned from, by age, sex and race
    cohort_table: list[CohortStep] = []


class ModelCard(Identity, frozen=True, kw_only=True):
    """A risk model's calibration, threshold, training data and performance."""

    outcome: str
    population: str  # the patients that its PPV applies to
    trained_on: Cohort
    base_rate: float  # the share of training hours that were positive
    calibration: tuple[float, float]  # slope and intercept, on the method's score
    threshold: float
    ppv_bands: list[PpvBand]
    training_counts: AlertCounts | None = None  # from out-of-fold scores
    elsewhere: list[AlertCounts] = []  # at hospitals that it did not learn from
    threshold_rule: ThresholdRule | None = None
    alert_budget: float | None = None  # false alerts a patient-day, which the promotion gate holds it to
    adaptation: Adaptation = "new"
    parent: Parent | None = None
    advice: str = ""  # which adaptation was recommended, and why
    evaluation: Evaluation | None = None
