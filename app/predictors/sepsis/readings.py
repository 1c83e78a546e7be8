"""The readings that the sepsis model's inputs are made from, as arrays of shape (concepts, grid rows).

In the training data a long stay is nearly always a septic one, so no input may reveal the length of stay. A
short history is padded to look like a steady one, and readings are never counted. A patient whose values and schedule
of tests do not change has the same features at every hour from the 12th on.
"""

from typing import Any, NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, filled, last_marked
from app.chart.grid import Grid
from app.chart.time import HOUR

VITALS = ("heart_rate", "respiratory_rate", "temperature", "spo2", "sbp", "map", "dbp")
# In this order, so that each kind of feature takes a slice.
CONCEPTS: tuple[str, ...] = (
    *VITALS, "fio2",
    "etco2", "ph", "paco2", "base_excess", "glucose", "potassium", "chloride", "hematocrit", "bilirubin", "aptt",
    "lactate", "wbc", "platelets", "bun", "ast", "calcium", "magnesium", "phosphate",
    "creatinine", "hemoglobin", "bicarbonate",
    "alkaline_phosphatase", "fibrinogen",
)  # fmt: skip
INDEX = {concept: index for index, concept in enumerate(CONCEPTS)}
WINDOWED = slice(0, INDEX["fio2"] + 1)  # summarised over the window
TESTS = slice(INDEX["fio2"], INDEX["phosphate"] + 1)  # for these, how often they are done is an input
TRENDED = slice(INDEX["lactate"], INDEX["bicarbonate"] + 1)  # compared with the previous result

WINDOW_ROWS = 12  # a longer window would show how much history there is
LOOK_BACK_HOURS = 48
# Hours between readings. A shorter interval reflects only charting habits. A test done once counts as daily.
SHORTEST_INTERVAL, DAILY_INTERVAL = 2, 24
SLOWEST_PACE = 7  # hours; a test repeated more often than this has been repeated by hour 12, whenever it was first done
COLD = 36  # °C
FLOAT32: Any = np.float32  # the precision that XGBoost keeps, in half the memory

# The direction in which a value can only raise the risk.
WORSE = {"heart_rate": 1, "respiratory_rate": 1, "temperature": 1, "lactate": 1, "map": -1, "sbp": -1, "dbp": -1}


class SepsisInput(NamedTuple):
    """One input: a measurement, and how it is summarised."""

    concept: str  # a ratio is filed under its numerator
    summary: str
    worse: int = 0  # 1 or -1 if the risk may only rise, or only fall, with it


def columns_for(concepts: tuple[str, ...], *summaries: str) -> list[SepsisInput]:
    """Return a column for each concept and each summary."""
    return [SepsisInput(concept, summary, WORSE.get(concept, 0)) for summary in summaries for concept in concepts]


class HeldReadings:
    """Each row's held reading of every concept."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        readings = [grid.held(concept) for concept in CONCEPTS]
        self.value: Floats = np.array([reading.value for reading in readings], dtype=FLOAT32)
        self.time: Floats = np.array([reading.time for reading in readings])
        self.known: Floats = np.array([reading.known for reading in readings])
        self._is_first_row = grid.step == 0

    def history(self, concepts: slice, rows: int) -> Floats:
        """Return `Grid.history` for several concepts: shape (rows, concepts, len(grid))."""
        return self.grid.history(self.value[concepts], rows)

    def is_new(self, concepts: slice) -> Bools:
        """Return where a row holds another reading than the row before it. Several within an hour count as one."""
        time = self.time[concepts]
        changed = np.ones(time.shape, dtype=bool)
        changed[:, 1:] = time[:, 1:] != time[:, :-1]
        return changed | self._is_first_row

    def previous(self, concepts: slice) -> tuple[Floats, Floats]:
        """Return the value and time of the reading that each held one replaced; NaN if none within the look-back."""
        arrival = last_marked(self.is_new(concepts))
        time = self.time[concepts].take(arrival - 1)
        unusable = self._is_first_row.take(arrival, mode="wrap") | (time < self.grid.time - LOOK_BACK_HOURS * HOUR)
        time[unusable] = np.nan
        return np.where(unusable, np.nan, self.value[concepts].take(arrival - 1)), time

    def change(self, concepts: slice) -> Floats:
        """Return each held value less the one before it: 0 for a first reading, NaN with none."""
        now, (before, _) = self.value[concepts], self.previous(concepts)
        return now - np.where(np.isnan(before), now, before)

    def pace_and_overdue(self, concepts: slice) -> tuple[Floats, Floats]:
        """Return each concept's pace and how overdue it is, both in hours.

        The pace is the interval between readings. A reading is overdue once that interval has passed without another.
        Both stay constant on a regular schedule, whereas a result's age would make the risk rise and fall each day.
        """
        _, time_before = self.previous(concepts)
        interval = filled((self.time[concepts] - time_before) / HOUR, DAILY_INTERVAL)
        interval = interval.clip(SHORTEST_INTERVAL, DAILY_INTERVAL)
        since_known = (self.grid.time - self.known[concepts]) / HOUR
        return np.minimum(np.maximum(interval, since_known), SLOWEST_PACE), np.maximum(since_known - interval, 0)
