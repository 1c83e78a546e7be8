"""The inputs that `--with-stay-time` adds: the length of stay, and others that reveal it."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.time import HOUR
from app.predictors.sepsis.readings import (
    CONCEPTS,
    FLOAT32,
    INDEX,
    TESTS,
    VITALS,
    HeldReadings,
    SepsisInput,
    columns_for,
)

DAY_ROWS = 24
_VITALS, _COUNTED = slice(0, len(VITALS)), slice(0, TESTS.stop)

COLUMNS = [
    SepsisInput("stay time", "hours in the stay"),
    SepsisInput("stay time", "hours charted"),
    SepsisInput("stay time", "hours in hospital before the stay"),
    *columns_for(VITALS, "day's mean", "day's min", "day's max"),
    *(SepsisInput(concept, "day's spread") for concept in VITALS),
    *(
        SepsisInput(concept, summary)
        for summary in ("age", "count in a day", "count an hour")
        for concept in CONCEPTS[_COUNTED]
    ),
    SepsisInput("tests", "count in a day"),
    SepsisInput("tests", "age"),
]


def features(held: HeldReadings) -> Floats:
    """Compute these inputs, with shape (len(COLUMNS), len(grid))."""
    grid, day = held.grid, held.history(_VITALS, DAY_ROWS)
    age = (grid.time - held.time[_COUNTED]) / HOUR
    running_count = np.pad((held.is_new(_COUNTED) & ~np.isnan(age)).cumsum(axis=1), ((0, 0), (1, 0)))
    row = np.arange(len(grid))
    first_row = row - grid.step
    in_a_day = running_count[:, 1:] - running_count[:, np.maximum(row + 1 - DAY_ROWS, first_row)]
    labs = slice(INDEX["ph"], None)
    return np.concatenate(
        [
            [grid.hour, grid.step, grid.per_row([stay.start - stay.admitted for stay in grid.stays]) / HOUR],
            day.mean(axis=0),
            day.min(axis=0),
            day.max(axis=0),
            day.std(axis=0),
            age,
            in_a_day,
            (running_count[:, 1:] - running_count[:, first_row]) / (grid.step + 1),
            [in_a_day[labs].sum(axis=0), np.fmin.reduce(age[labs])],
        ],
        dtype=FLOAT32,
    )
