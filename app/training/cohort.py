"""Turns charts into the hourly rows for training and evaluation, with the same code that serves the model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.chart import Chart, Origin
from app.chart.grid import Grid
from app.chart.stays import batches
from app.chart.time import HOUR
from app.clinical.bedside import BEDSIDE_SCORES
from app.clinical.course import Course
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.errors import ModelError
from app.evaluation import Outcomes
from app.evaluation.names import CLOCK, CLOCK_ALERTS_AFTER
from app.predictors.base import Predictor, Target
from app.predictors.card import Grade
from app.predictors.model import Model, answerable
from app.training.rows import Rows, hashed, probability_where, weakest
from app.training.sampling import PatientSample
from app.training.stay_log import UNREADABLE, StayLog

SAMPLE_BYTES = 700_000_000  # for the sepsis model, about 33,000 stays
FURTHER_CASES_BYTES = 160_000_000


class NoRowsError(ModelError):
    """Every stay was left out."""


def build_rows(
    predictor: Predictor,
    charts: Iterable[Chart],
    definition: Sepsis3Definition = DEFAULT,
    current: Model | None = None,
) -> Rows:
    """Return the hours at risk in these charts, or of a random sample of patients where they are too many to hold."""
    stay_log, sample, further_cases = StayLog(), PatientSample(SAMPLE_BYTES), PatientSample(FURTHER_CASES_BYTES)
    kinds, grades = set(), set[Grade]()
    for part in _rows_by_batch(predictor, charts, definition, current, stay_log):
        kinds.add((part.outcome, part.features.dtype))
        grades.add(part.grade)
        if len(kinds) > 1:
            raise ModelError("This source mixes kinds of record that have different outcomes. Use one kind at a time.")
        for unsampled in sample.add(part):
            further_cases.add(unsampled)
    rows = sample.rows()
    if rows is None:
        reasons = "".join(f" {step}: {step.stays:,}." for step in stay_log.table())
        raise NoRowsError(
            f"No stay in this source has both the inputs of the {predictor.name} model and an outcome to judge it by."
            + reasons
        )
    return replace(rows, grade=weakest(grades), definition=definition.name, further_cases=further_cases.rows())


def _rows_by_batch(
    predictor: Predictor,
    charts: Iterable[Chart],
    definition: Sepsis3Definition,
    current: Model | None,
    stay_log: StayLog,
) -> Iterator[Rows]:
    """Yield the hours at risk of each batch of stays, and record every stay in the log."""
    for stays in batches(charts):
        grid = Grid(stays)
        course = Course(grid, definition)
        target = predictor.target(course)
        # An incomplete chart may be missing the very events that make its label.
        labelled = np.array([not stay.chart.gaps for stay in stays]) & ~np.isnan(target.onset)
        keep = target.rows & labelled[grid.stay] & grid.in_stay & (grid.time % HOUR == 0)
        stay_number = stay_log.enter(stays, _why_left_out(predictor, course, target, keep))[grid.stay]
        if not keep.any():
            continue
        features = predictor.features(course)
        scorable = answerable(predictor.lacks_inputs(course, features), course)
        patient = np.array([hashed(stay.chart.patient.id) for stay in stays], dtype=np.int64)[grid.stay]
        hours_to_onset = np.where(keep, (target.onset[grid.stay] - grid.time) / HOUR, np.inf)
        yield Rows(
            features=features,
            outcomes=Outcomes(patient, stay_number, grid.hour, hours_to_onset, predictor.horizon),
            scorable=scorable,
            comparators=_comparators(predictor, course),
            subgroups=predictor.subgroups(course),
            outcome=target.name,
            grade=grade_of({stay.chart.patient.origin for stay in stays}, target.stand_in),
            stay_log=stay_log,
            current=_score_current(current, predictor, course, features, scorable & keep) if current else None,
        ).select(keep)


def _comparators(predictor: Predictor, course: Course) -> dict[str, tuple[Floats, float]]:
    """Return the bedside scores, the method's own comparators and the length of stay, each with its threshold."""
    bedside = {
        score.label: (course.bedside[score.name], float(score.positive_from))
        for score in BEDSIDE_SCORES
        if score.positive_from is not None
    }
    return bedside | predictor.comparators(course) | {CLOCK: (course.grid.hour, CLOCK_ALERTS_AFTER)}


def _why_left_out(predictor: Predictor, course: Course, target: Target, keep: Bools) -> list[str]:
    """Return, by stay, the first reason that applies; "" for a stay that is used."""
    grid = course.grid

    def in_any(rows: Bools) -> Bools:
        return np.bincount(grid.stay[rows & grid.in_stay], minlength=len(grid.stays)) > 0

    used = in_any(keep)
    if used.all():
        return [""] * len(used)
    reasons = {
        "": used,
        UNREADABLE: np.array([bool(stay.chart.gaps) for stay in grid.stays]),
        "the outcome cannot be established, or comes too early to foresee": np.isnan(target.onset),
        "already had the outcome at the first hour": ~in_any(grid.time < target.onset[grid.stay]),
        **{
            f"not the model's population ({why})": ~in_any(~outside)
            for why, outside in predictor.outside_population(course).items()
        },
    }
    return np.select(list(reasons.values()), list(reasons), "no whole hour at risk").tolist()


def _score_current(current: Model, predictor: Predictor, course: Course, features: Floats, scorable: Bools) -> Floats:
    """Return the current model's probabilities, from these features if it reads the same ones."""
    try:
        if current.predictor.reads_as(predictor):
            return probability_where(current, features, scorable)
        return current.score(course, ungated=True).probability
    except (ValueError, IndexError):
        # Its inputs are no longer this version's, which must not stop its replacement from being trained.
        return np.full(len(features), np.nan)


def grade_of(origins: set[Origin], stand_in: bool = False) -> Grade:
    """Return the evidence grade of data with these origins, which is that of the weakest."""
    if "simulated" in origins:
        return "simulated"
    return "proxy" if stand_in else "public" if "public" in origins else "site"
