"""Sepsis onset within 6 h, by gradient-boosted trees.

In the training data a long stay is nearly always a septic one, so nothing here may tell the time: no counts of
measurements, no ages of values, and no window longer than 12 h. A steady patient looks the same on any day.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.clinical.course import Course
from app.metrics import Outcomes
from app.predictors.base import Abstentions, Predictor, Reason, Target, adults_only, not_in_sepsis, unmonitored
from app.predictors.boosting import Trees
from app.predictors.targets import sepsis_onset

VITALS = ("heart_rate", "respiratory_rate", "temperature", "spo2", "sbp", "map", "dbp")
OTHERS = (
    "fio2", "etco2", "lactate", "ph", "paco2", "base_excess", "bicarbonate", "wbc", "platelets", "hemoglobin",
    "hematocrit", "creatinine", "bun", "bilirubin", "ast", "alkaline_phosphatase", "glucose", "potassium", "chloride",
    "calcium", "magnesium", "phosphate", "aptt", "fibrinogen",
)  # fmt: skip
WINDOWS = (4, 12)  # rows
STATISTICS = ("mean", "min", "max", "change")

# (what it measures, how). The ratios are filed under their numerator.
COLUMNS = [
    *((vital, how) for vital in VITALS for how in ("now", *(f"{it} {rows}" for rows in WINDOWS for it in STATISTICS))),
    *((concept, "now") for concept in OTHERS),
    ("heart_rate", "over systolic pressure"),
    ("bun", "over creatinine"),
    ("age", "now"),
]
# The direction in which a value can only raise the risk. Cold is a sign too, so the lowest temperature is left free.
WORSE = {"heart_rate": 1, "respiratory_rate": 1, "temperature": 1, "lactate": 1, "map": -1, "sbp": -1, "dbp": -1}

ROUNDS = 300
FURTHER_ROUNDS = 150  # when a site continues from a trained model
PARAMETERS = {
    "eta": 0.04,
    "max_depth": 5,
    "min_child_weight": 40,
    "subsample": 0.7,
    "colsample_bytree": 0.4,
    "lambda": 50,
    "max_bin": 64,
    "monotone_constraints": tuple(
        0 if (concept, how[:3]) == ("temperature", "min") else WORSE.get(concept, 0) for concept, how in COLUMNS
    ),
}
WORTH_SAYING = 0.05  # log-odds


class SepsisPredictor(Predictor):
    name = "sepsis"
    title = "Sepsis risk"
    method = (
        "Gradient-boosted trees over held vital signs and results, and the mean, range and change of each vital sign "
        "over 4 and 12 hours. It looks back 48 hours at most, and no input counts hours or measurements. "
        "It answers for adults who do not yet meet sepsis criteria."
    )
    horizon = 6
    false_alert_budget = 0.05

    _trees: Trees

    def features(self, course: Course) -> Floats:
        single: Any = np.float32  # all that the trees keep, in half the memory
        return np.array(list(_columns(course.grid)), dtype=single).T

    def outside_population(self, course: Course) -> Abstentions:
        return adults_only(course) | not_in_sepsis(course)

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        return unmonitored(course)

    def target(self, course: Course) -> Target:
        return sepsis_onset(course)

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        self._trees = Trees.fit(features, outcomes.positive, ROUNDS, PARAMETERS, seed)

    def continued(self, features: Floats, outcomes: Outcomes, seed: int) -> Self:
        child = self.untrained()
        child._trees = self._trees.continued(features, outcomes.positive, FURTHER_ROUNDS, PARAMETERS, seed)
        return child

    def predict(self, features: Floats) -> Floats:
        return self._trees.log_odds(features)

    def explain(self, course: Course, features: Floats, row: int) -> list[Reason]:
        pushes = self._trees.contributions(features[row], self.feature_groups())
        return [Reason(concept) for concept, push in pushes.items() if push >= WORTH_SAYING and concept != "age"]

    def feature_groups(self) -> dict[str, list[int]]:
        return {concept: [i for i, (it, _) in enumerate(COLUMNS) if it == concept] for concept, _ in COLUMNS}

    def save(self, folder: Path) -> None:
        self._trees.save(folder)

    def load(self, folder: Path) -> None:
        self._trees = Trees.load(folder)


PREDICTOR = SepsisPredictor


def _columns(grid: Grid) -> Iterator[Floats]:
    for vital in VITALS:
        now = grid.value(vital)
        history = grid.history(now, max(WINDOWS))
        yield now
        for rows in WINDOWS:
            recent = history[:rows]
            yield np.round(recent.mean(axis=0), 3)
            yield recent.min(axis=0)
            yield recent.max(axis=0)
            yield now - recent[-1]
    yield from map(grid.value, OTHERS)
    yield grid.value("heart_rate") / grid.value("sbp")
    yield grid.value("bun") / grid.value("creatinine")
    yield np.floor(grid.age_years)
