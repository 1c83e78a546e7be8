"""The inputs of the sepsis models that sites have stored in format 1. They must stay exactly as they are."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.clinical.course import Course
from app.predictors.sepsis.features import SINGLE, WORSE, Column
from app.predictors.sepsis.trees import SepsisTrees

VITALS = ("heart_rate", "respiratory_rate", "temperature", "spo2", "sbp", "map", "dbp")
OTHERS = (
    "fio2", "etco2", "lactate", "ph", "paco2", "base_excess", "bicarbonate", "wbc", "platelets", "hemoglobin",
    "hematocrit", "creatinine", "bun", "bilirubin", "ast", "alkaline_phosphatase", "glucose", "potassium", "chloride",
    "calcium", "magnesium", "phosphate", "aptt", "fibrinogen",
)  # fmt: skip
WINDOWS = (4, 12)  # rows
STATISTICS = ("mean", "min", "max", "change")
NAMES = [
    *((vital, how) for vital in VITALS for how in ("now", *(f"{it} {rows}" for rows in WINDOWS for it in STATISTICS))),
    *((concept, "now") for concept in OTHERS),
    ("heart_rate", "over systolic pressure"),
    ("bun", "over creatinine"),
    ("age", "now"),
]


class Format1Predictor(SepsisTrees):
    method = (
        "Gradient-boosted trees over held vital signs and results, and the mean, range and change of each vital sign "
        "over 4 and 12 hours. It looks back 48 hours at most, and no input counts hours or measurements. "
        "It answers for adults who do not yet meet sepsis criteria."
    )
    false_alert_budget = 0.05
    # Cold is a sign too, so the lowest temperature is left free.
    columns: ClassVar[list[Column]] = [
        Column(concept, how, 0 if (concept, how[:3]) == ("temperature", "min") else WORSE.get(concept, 0))
        for concept, how in NAMES
    ]
    rounds = 300
    parameters: ClassVar[dict[str, Any]] = {
        "eta": 0.04,
        "max_depth": 5,
        "min_child_weight": 40,
        "subsample": 0.7,
        "colsample_bytree": 0.4,
        "lambda": 50,
        "max_bin": 64,
    }

    def features(self, course: Course) -> Floats:
        return np.array(list(_columns(course.grid)), dtype=SINGLE).T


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
