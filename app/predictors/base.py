"""The interface of a prediction method. Shared code does the rest: calibration, thresholds, PPV and reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from app.chart.arrays import Bools, Floats
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.evaluation import Outcomes

Option = str | float | bool
Abstentions = dict[str, Bools]  # the reason, in words for a clinician -> the rows it applies to
Table = list[dict[str, Any]]  # for a model card: each row's cells, by heading


class Target(NamedTuple):
    """The outcome that a method learns, for the stays of one Course. It may use hindsight."""

    onset: Floats  # by stay: a time, inf for never, NaN to leave the stay out
    rows: Bools  # the rows at risk, which are used for training and evaluation
    name: str  # completes "went on to ...", such as "sepsis"
    stand_in: bool = False  # True if the data cannot give the true outcome, and this one replaces it


class RiskFactor(NamedTuple):
    """Something that raises this patient's risk."""

    concept: str  # a measurement, whose held value and age are shown with it; or "" if `text` says it all
    text: str = ""  # such as "rising"


class Predictor(ABC):
    """The interface of a prediction method: its features, its outcome, and how it is fitted and saved."""

    name: ClassVar[str]
    title: ClassVar[str]  # such as "Sepsis risk"
    method: ClassVar[str]  # a paragraph for the model card
    foresees: ClassVar[State] = State.SEPSIS  # the outcome that monitoring checks its alerts against
    horizon: ClassVar[float]  # hours: the probability is of onset within this long
    lead: ClassVar[float] = 0  # an alert counts as timely only if it is at least this many hours before onset
    # The default threshold allows this many false alerts a patient-day. With None, it is the point of the ROC curve
    # nearest the top-left corner or, with `alerts_for_utility`, the one with the best PhysioNet 2019 utility.
    false_alert_budget: ClassVar[float | None] = None
    alerts_for_utility: ClassVar[bool] = False
    defaults: ClassVar[dict[str, Option]] = {}  # every option, with its default
    format: ClassVar[int] = 1  # of the model folder that `save` writes

    def __init__(self, **options: Option) -> None:
        self.options = self.defaults | options

    @classmethod
    def variant(cls, options: Mapping[str, Option], format: int) -> "type[Predictor]":
        """Return the subclass for these options and this format of model folder, where they change the inputs."""
        return cls

    def untrained(self) -> Self:
        """Return a new predictor with the same options."""
        return type(self)(**self.options)

    def reads_as(self, other: "Predictor") -> bool:
        """Return True if the two predictors compute the same features, so that either can score the other's."""
        return (self.format, self.options) == (other.format, other.options)

    @abstractmethod
    def features(self, course: Course) -> Floats:
        """Return a row of features for each row of the grid, using only what was known at that hour.

        The result must not depend on whether the predictor has been fitted.
        """

    def features_at(self, course: Course, rows: Bools) -> Floats:
        """Return features that are valid at least in these rows. Override this where each row is costly."""
        return self.features(course)

    @property
    def skips_rows(self) -> bool:
        """Return True if `features_at` computes only the requested rows."""
        return type(self).features_at is not Predictor.features_at

    @abstractmethod
    def outside_population(self, course: Course) -> Abstentions:
        """Return the rows whose age or state the method was not made for, by reason. `--ungated` overrides this."""

    @abstractmethod
    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Return the rows that have too little data to score at all, by reason."""

    @abstractmethod
    def target(self, course: Course) -> Target:
        """Return the outcome to learn, and the rows at risk of it."""

    @abstractmethod
    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Learn from these rows."""

    @abstractmethod
    def predict(self, features: Floats) -> Floats:
        """Return each row's log-odds, or any score that rises with risk. It is calibrated afterwards."""

    @abstractmethod
    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return what raises one row's risk, the strongest reason first."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the fit into the folder. It must hold no pickle and no patient's row."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Read what `save` wrote."""

    @property
    def can_continue(self) -> bool:
        """Return True if the method can learn more on top of a trained model."""
        return type(self).continued is not Predictor.continued

    def continued(self, features: Floats, outcomes: Outcomes, seed: int) -> Self:
        """Return a copy that keeps this fit and also learns from these rows. Implementing it is optional."""
        raise NotImplementedError

    def unfamiliar(self, features: Floats) -> Bools:
        """Mark the rows unlike any in training, where the model abstains. By default there are none."""
        return np.zeros(len(features), dtype=bool)

    def comparators(self, course: Course) -> dict[str, tuple[Floats, float]]:
        """Return more scores to compare with, each with its threshold, beyond the bedside scores and the clock."""
        return {}

    def subgroups(self, course: Course) -> dict[str, Bools]:
        """Return named groups of rows to evaluate separately. They may use hindsight."""
        return {}

    def feature_groups(self) -> dict[str, list[int]]:
        """Return the feature columns grouped by what they measure, for permutation importance."""
        return {}

    def findings(self, features: Floats, outcomes: Outcomes) -> dict[str, Table]:
        """Return the method's own tables for its model card, by title, computed from held-out rows."""
        return {}


def columns_by_concept(concepts: Iterable[str]) -> dict[str, list[int]]:
    """Group column indices by concept, given each column's concept in order."""
    groups: dict[str, list[int]] = {}
    for index, concept in enumerate(concepts):
        groups.setdefault(concept, []).append(index)
    return groups


def adults_only(course: Course) -> Abstentions:
    """Abstain for children, and where the age is unknown."""
    return {"under 18": course.child, "age unknown": np.isnan(course.grid.age_years)}


def not_in_sepsis(course: Course) -> Abstentions:
    """Abstain for patients who already have sepsis."""
    return {"already meets sepsis criteria": course.episodes.state >= State.SEPSIS}


def unmonitored(course: Course) -> Abstentions:
    """Abstain where no vital sign is recent enough."""
    return {"no heart rate or blood pressure in the last 24 h": ~course.observed}
