"""The sepsis model's inputs from vital signs and routine results. None reveals whether a test was ordered.

Hospitals differ more in what they order than in how their patients fall ill, so a result that is missing reads as a
normal one, and each input may move the risk in one direction only.
"""

import numpy as np

from app.chart.arrays import Floats, filled
from app.clinical.shock import LACTATE_HIGH, LACTATE_RAISED
from app.predictors.results import NORMAL
from app.predictors.sepsis.readings import (
    COLD,
    CONCEPTS,
    FLOAT32,
    INDEX,
    LOOK_BACK_HOURS,
    SLOWEST_PACE,
    TRENDED,
    WINDOW_ROWS,
    WINDOWED,
    WORSE,
    HeldReadings,
    SepsisInput,
)
from app.terminology.bands import SCORES

BEDSIDE_POINTS = "bedside points"  # NEWS2's, and one each for a raised and a high lactate
ABOVE, BELOW = "above normal", "below normal"
_NEWS2_VITALS = ("respiratory_rate", "spo2", "sbp", "heart_rate", "temperature")
_FIO2, _AIR = INDEX["fio2"], NORMAL["fio2"].value
_RESULTS = CONCEPTS[_FIO2 + 1 :]
_HIGH = [concept for concept in _RESULTS if NORMAL[concept].worse != "low"]
_LOW = [concept for concept in _RESULTS if NORMAL[concept].worse != "high"]
_DIRECTION = WORSE | {"spo2": -1, "fio2": 1}
# A change counts in the direction that sepsis takes a result, even where either extreme is a sign.
_TREND = {"wbc": 1, "platelets": -1} | {
    concept: 1 if NORMAL[concept].worse == "high" else -1
    for concept in CONCEPTS[TRENDED]
    if NORMAL[concept].worse != "either"
}

COLUMNS = [
    *(
        SepsisInput(concept, summary, _DIRECTION[concept])
        for summary in ("now", "mean", "min", "max", "change")
        for concept in CONCEPTS[WINDOWED]
    ),
    *(SepsisInput(concept, ABOVE, 1) for concept in _HIGH),
    *(SepsisInput(concept, BELOW, -1) for concept in _LOW),
    *(SepsisInput(concept, "since the last", _TREND.get(concept, 0)) for concept in CONCEPTS[TRENDED]),
    *(SepsisInput(concept, BEDSIDE_POINTS, 1) for concept in (*_NEWS2_VITALS, "fio2", "lactate")),
    # How often FiO2 is charted stands in for ventilation, in records that do not show it.
    SepsisInput("fio2", "pace", -1),
    SepsisInput("fio2", "overdue", -1),
    SepsisInput("temperature", "cold", -1),
    SepsisInput("heart_rate", "over systolic pressure", 1),
    SepsisInput("age", "now"),
]
_HIGH_INDICES, _LOW_INDICES = ([INDEX[concept] for concept in concepts] for concepts in (_HIGH, _LOW))
_HIGH_NORMAL, _LOW_NORMAL = (np.array([[NORMAL[concept].value] for concept in concepts]) for concepts in (_HIGH, _LOW))


def features(held: HeldReadings) -> Floats:
    """Compute these inputs, with shape (len(COLUMNS), len(grid))."""
    value, recent = held.value, held.history(WINDOWED, WINDOW_ROWS)
    recent[:, _FIO2] = filled(recent[:, _FIO2], _AIR)
    now, lowest = recent[0], recent.min(axis=0)
    on_oxygen, lactate = now[_FIO2] > _AIR, value[INDEX["lactate"]]
    pace, overdue = held.pace_and_overdue(slice(_FIO2, _FIO2 + 1))
    return np.concatenate(
        [
            now,
            recent.mean(axis=0),
            lowest,
            recent.max(axis=0),
            now - recent[-1],
            np.fmax(value[_HIGH_INDICES], _HIGH_NORMAL),
            np.fmin(value[_LOW_INDICES], _LOW_NORMAL),
            filled(held.change(TRENDED)),
            [filled(SCORES["news2"][concept](now[INDEX[concept]])) for concept in _NEWS2_VITALS],
            [SCORES["news2"]["on_oxygen"](on_oxygen.astype(float))],
            [np.select([lactate >= LACTATE_HIGH, lactate > LACTATE_RAISED], [2, 1], 0)],
            np.where(on_oxygen, pace, SLOWEST_PACE),
            np.where(on_oxygen, overdue, LOOK_BACK_HOURS),
            [
                np.minimum(lowest[INDEX["temperature"]], COLD),
                now[INDEX["heart_rate"]] / now[INDEX["sbp"]],
                np.floor(held.grid.age_years),
            ],
        ],
        dtype=FLOAT32,
    )
