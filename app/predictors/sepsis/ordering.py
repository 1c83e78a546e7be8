"""The inputs of format 2, and of models with stay time: values as charted, and how often each test is being ordered.

These tell a missing test from a normal one. That helps at the hospital that a model learned from, and not elsewhere.
Stored models depend on them, so they must stay exactly as they are.
"""

import numpy as np

from app.chart.arrays import Floats
from app.predictors.sepsis.readings import (
    COLD,
    CONCEPTS,
    FLOAT32,
    INDEX,
    LOOK_BACK_HOURS,
    SLOWEST_PACE,
    TESTS,
    TRENDED,
    WINDOW_ROWS,
    WINDOWED,
    HeldReadings,
    SepsisInput,
    columns_for,
)

COLUMNS = [
    *columns_for(CONCEPTS, "now"),
    *columns_for(CONCEPTS[WINDOWED], "mean", "min", "max", "change"),
    *columns_for(CONCEPTS[TRENDED], "since the last"),
    # Drawing another lactate must not lower the risk.
    *(
        SepsisInput(concept, summary, -1 if concept == "lactate" else 0)
        for summary in ("pace", "overdue")
        for concept in CONCEPTS[TESTS]
    ),
    SepsisInput("temperature", "cold", -1),
    SepsisInput("heart_rate", "over systolic pressure", 1),
    SepsisInput("bun", "over creatinine"),
    SepsisInput("spo2", "over FiO2"),
    SepsisInput("age", "now"),
]
# A lactate that was never drawn reads as the lowest there is, so that a first one can only raise the risk.
_NO_LACTATE = {"now": 0, "since the last": 0, "pace": SLOWEST_PACE, "overdue": LOOK_BACK_HOURS}
_LACTATE_COLUMNS = [index for index, column in enumerate(COLUMNS) if column.concept == "lactate"]
_WITHOUT_LACTATE = np.array([[_NO_LACTATE[COLUMNS[index].summary]] for index in _LACTATE_COLUMNS])


def features(held: HeldReadings) -> Floats:
    """Compute these inputs, with shape (len(COLUMNS), len(grid))."""
    now, recent = held.value, held.history(WINDOWED, WINDOW_ROWS)
    lowest = recent.min(axis=0)
    columns = np.concatenate(
        [
            now,
            recent.mean(axis=0),
            lowest,
            recent.max(axis=0),
            now[WINDOWED] - recent[-1],
            held.change(TRENDED),
            *held.pace_and_overdue(TESTS),
            [
                np.minimum(lowest[INDEX["temperature"]], COLD),
                now[INDEX["heart_rate"]] / now[INDEX["sbp"]],
                now[INDEX["bun"]] / now[INDEX["creatinine"]],
                now[INDEX["spo2"]] / now[INDEX["fio2"]],
                np.floor(held.grid.age_years),
            ],
        ],
        dtype=FLOAT32,
    )
    columns[_LACTATE_COLUMNS] = np.where(np.isnan(now[INDEX["lactate"]]), _WITHOUT_LACTATE, columns[_LACTATE_COLUMNS])
    return columns
