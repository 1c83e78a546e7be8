"""Charts to the rows that a method learns from or is judged on, by the same code that serves it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.chart import Chart, Origin
from app.chart.grid import Grid
from app.chart.stays import batches
from app.chart.time import HOUR
from app.clinical.bedside import POSITIVE_FROM
from app.clinical.course import Course
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.errors import ModelError
from app.metrics import Outcomes
from app.predictors.base import Predictor
from app.predictors.card import Cohort, Grade
from app.predictors.model import answerable

CLOCK_ALERTS_AFTER = 60  # hours; the rule that needs no physiology at all


@dataclass(frozen=True)
class Rows:
    features: Floats
    outcomes: Outcomes
    scorable: Bools
    comparators: dict[str, tuple[Floats, float]]
    subgroups: dict[str, Bools]
    outcome: str
    grade: Grade

    def select(self, keep: Bools) -> "Rows":
        return Rows(
            self.features[keep],
            self.outcomes.select(keep),
            self.scorable[keep],
            {name: (score[keep], threshold) for name, (score, threshold) in self.comparators.items()},
            {name: members[keep] for name, members in self.subgroups.items()},
            self.outcome,
            self.grade,
        )

    def fold(self, folds: int, seed: int) -> np.ndarray:
        """By patient, and by nothing but the patient's id and the seed."""
        patients, index = np.unique(self.outcomes.patient, return_inverse=True)
        return np.array([_number(f"{seed}:{patient}") % folds for patient in patients], dtype=np.int64)[index]

    @property
    def summary(self) -> Cohort:
        it = self.outcomes
        return Cohort(len(np.unique(it.patient)), len(it.first_rows), int(it.case[it.first_rows].sum()), len(it))


def build_rows(predictor: Predictor, charts: Iterable[Chart], definition: Sepsis3Definition = DEFAULT) -> Rows:
    parts = list(_parts(predictor, charts, definition))
    if not parts:
        raise ModelError(
            f"No stay in this source has both the inputs of the {predictor.name} model and an outcome to judge it by."
        )
    if len({part.outcome for part in parts}) > 1:
        raise ModelError("This source mixes kinds of record that have different outcomes. Use one kind at a time.")
    columns = ("patient", "stay", "hour", "hours_to_onset")
    patient, stay, hour, to_onset = (np.concatenate([getattr(it.outcomes, name) for it in parts]) for name in columns)
    first = parts[0]
    return Rows(
        np.concatenate([part.features for part in parts]),
        Outcomes(patient, stay, hour, to_onset, predictor.horizon),
        np.concatenate([part.scorable for part in parts]),
        {
            name: (np.concatenate([part.comparators[name][0] for part in parts]), threshold)
            for name, (_, threshold) in first.comparators.items()
        },
        {name: np.concatenate([part.subgroups[name] for part in parts]) for name in first.subgroups},
        first.outcome,
        min((part.grade for part in parts), key=("simulated", "proxy", "public", "site").index),
    )


def _parts(predictor: Predictor, charts: Iterable[Chart], definition: Sepsis3Definition) -> Iterator[Rows]:
    stays_before = 0
    for stays in batches(charts):
        grid = Grid(stays)
        course = Course(grid, definition)
        target = predictor.target(course)
        # A chart with a hole in it may be missing the very events that make its label.
        whole = np.array([not stay.chart.gaps for stay in stays]) & ~np.isnan(target.onset)
        keep = target.rows & whole[grid.stay] & grid.in_stay & (grid.time % HOUR == 0)
        if keep.any():
            features = predictor.features(course)
            patient = np.array([_number(stay.chart.patient.id) for stay in stays], dtype=np.int64)[grid.stay]
            hours_to_onset = np.where(keep, (target.onset[grid.stay] - grid.time) / HOUR, np.inf)
            bedside = {name.upper().replace("QSOFA", "qSOFA"): (course.bedside[name], float(limit)) for name, limit in POSITIVE_FROM.items()}
            yield Rows(
                features,
                Outcomes(patient, grid.stay + stays_before, grid.hour, hours_to_onset, predictor.horizon),
                answerable(predictor.lacks_inputs(course, features), course),
                bedside | predictor.comparators(course) | {"Clock only": (grid.hour, CLOCK_ALERTS_AFTER)},
                predictor.subgroups(course),
                target.name,
                grade_of({stay.chart.patient.origin for stay in stays}, target.stand_in),
            ).select(keep)
        stays_before += len(stays)


def grade_of(origins: set[Origin], stand_in: bool = False) -> Grade:
    """The grade follows from the data: the weakest of what went in."""
    if "simulated" in origins:
        return "simulated"
    return "proxy" if stand_in else "public" if "public" in origins else "site"


def _number(text: str) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:7])
