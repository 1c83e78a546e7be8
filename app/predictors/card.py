"""The record kept beside a trained model: what serving needs, where it came from, and how it did."""

from typing import Any, Literal

from msgspec import Struct

from app.metrics import Estimate, Performance
from app.predictors.base import Option

FORMAT = 1
Grade = Literal["site", "public", "proxy", "simulated"]


class PpvBand(Struct, frozen=True):
    """The alerts whose first score over the threshold was at least `lowest`, up to the next band."""

    lowest: float
    alerts: int
    ppv: Estimate


class Cohort(Struct, frozen=True):
    patients: int
    stays: int
    cases: int
    rows: int


class Evaluation(Struct, frozen=True):
    data: str
    simulated: bool
    outcome: str
    cohort: Cohort
    model: Performance
    comparators: dict[str, Performance]
    tables: dict[str, list[dict[str, Any]]]


class Identity(Struct, frozen=True, kw_only=True):
    """What every kind of model records."""

    format: int = FORMAT
    name: str
    version: str
    grade: Grade
    data: str
    seed: int
    options: dict[str, Option] = {}


class ModelCard(Identity, frozen=True, kw_only=True):
    outcome: str
    population: str  # whose PPV it is
    trained_on: Cohort
    base_rate: float  # the share of training hours that were positive
    calibration: tuple[float, float]  # slope and intercept, on the method's score
    threshold: float
    ppv_bands: list[PpvBand]
    evaluation: Evaluation | None = None
