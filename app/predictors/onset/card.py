"""The contents of the onset model's `model.json`: its training data and its performance."""

from typing import Literal

from msgspec import Struct

from app.evaluation import Estimate
from app.predictors.card import Grade, Identity

Basis = Literal["combined", "fixed-lead", "paper"]


class Accuracy(Struct, frozen=True):
    """How close the estimated times of infection came to the known ones."""

    within_one_point: Estimate
    mean_error_hours: Estimate


class HourlyFigures(Struct, frozen=True):
    """How the paper's method performed, over the hours of suspected infection within the library's range."""

    patients: int
    hours: int
    kinds: dict[str, Estimate]
    coverage: Estimate
    width_hours: Estimate
    at_least_holds: Estimate
    accuracy: dict[str, Accuracy]


class MomentAccuracy(Struct, frozen=True):
    """The error of the estimated onset, beside that of always assuming the library's usual lead."""

    mean_error_hours: Estimate
    fixed_lead_error_hours: Estimate
    error_saved: Estimate  # as a share of the fixed lead's
    coverage: Estimate
    width_hours: Estimate


class MomentFigures(Struct, frozen=True):
    """How steady and how accurate the estimated onset was, over every hour of suspected infection."""

    patients: int
    hours: int
    moved: Estimate  # the share of hours in which the estimate moved by over 4 h
    accuracy: MomentAccuracy | None  # None where no true time is known


class OnsetEvaluation(Struct, frozen=True):
    """How the time-since-infection model performed on one set of patients."""

    data: str
    simulated: bool
    library_grade: Grade
    against: str
    patients: int
    unknown_patients: int  # listed with a time of infection, but absent from the source
    time_points: int
    spacing: int
    accuracy: dict[str, Accuracy]  # of the neighbour's own time, and of its comparators
    no_close_match: Estimate
    shown: HourlyFigures | None  # None where the truth is the time of suspicion, which is also the lowest answer
    moment: MomentFigures | None = None  # None for the paper's method


class OnsetCard(Identity, frozen=True, kw_only=True):
    """The time-since-infection model's training data and performance."""

    patients: int
    usual_lead_hours: float | None  # the median from infection to suspicion
    search: dict[str, list[Estimate]]  # leave-one-subject-out accuracy with 1 to 4 points, by biomarkers
    # What combining the evidence gained on the held-out patients, even if the model then uses a fixed lead.
    error_saved: Estimate | None = None
    evaluation: OnsetEvaluation | None = None
