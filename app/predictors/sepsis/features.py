"""What the sepsis model reads, every measurement at once: a measurement a line, and a grid row a column.

In the training data a long stay is nearly always a septic one, so nothing here may tell the time. A short history is
padded to look like a steady one, no reading is counted, and a patient whose values and schedule of tests do not change
has the same features at every hour from the 12th on.
"""

from typing import Any, NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, filled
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
LINE = {concept: line for line, concept in enumerate(CONCEPTS)}
WINDOWED = slice(0, LINE["fio2"] + 1)
TESTS = slice(LINE["fio2"], LINE["phosphate"] + 1)  # those whose rhythm is read
TRENDED = slice(LINE["lactate"], LINE["bicarbonate"] + 1)

WINDOW = 12  # rows; a longer one would show how much history there is
LOOK_BACK = 48  # hours
# Hours between readings. Any quicker is a matter of charting, and a test done only once is taken to be a daily one.
QUICKEST, DAILY = 2, 24
UNHURRIED = 7  # a test repeated more often than this has been repeated by hour 12, whenever it was first done
COLD = 36  # °C

# The direction in which a value can only raise the risk.
WORSE = {"heart_rate": 1, "respiratory_rate": 1, "temperature": 1, "lactate": 1, "map": -1, "sbp": -1, "dbp": -1}


class Column(NamedTuple):
    concept: str  # a ratio is filed under its numerator
    how: str
    worse: int = 0


def of_each(concepts: tuple[str, ...], *hows: str) -> list[Column]:
    return [Column(concept, how, WORSE.get(concept, 0)) for how in hows for concept in concepts]


RHYTHM = ("pace", "overdue")
COLUMNS = [
    *of_each(CONCEPTS, "now"),
    *of_each(CONCEPTS[WINDOWED], "mean", "min", "max", "change"),
    *of_each(CONCEPTS[TRENDED], "since the last"),
    # Drawing another lactate must not lower the risk either.
    *(Column(concept, how, -(concept == "lactate")) for how in RHYTHM for concept in CONCEPTS[TESTS]),
    Column("temperature", "cold", -1),
    Column("heart_rate", "over systolic pressure", 1),
    Column("bun", "over creatinine"),
    Column("spo2", "over FiO2"),
    Column("age", "now"),
]
# A lactate that was never drawn reads as the lowest there is, so that a first one can only raise the risk.
_NO_LACTATE = {"now": 0, "since the last": 0, "pace": UNHURRIED, "overdue": LOOK_BACK}
_LACTATE_COLUMNS = [place for place, it in enumerate(COLUMNS) if it.concept == "lactate"]
_WITHOUT_LACTATE = np.array([[_NO_LACTATE[COLUMNS[place].how]] for place in _LACTATE_COLUMNS])

SINGLE: Any = np.float32  # all that the trees keep, in half the memory


class Held:
    """Each row's held reading of every concept."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        readings = [grid.held(concept) for concept in CONCEPTS]
        self.value: Floats = np.array([it.value for it in readings], dtype=SINGLE)
        self.time: Floats = np.array([it.time for it in readings])
        self.known: Floats = np.array([it.known for it in readings[TESTS]])
        self._begins = grid.step == 0

    def history(self, lines: slice, rows: int) -> Floats:
        """As `Grid.history`, for several concepts: shape (rows, concepts, len(grid))."""
        value = self.value[lines]
        missing = np.isnan(value)
        broken = missing | self._begins
        broken[:, 1:] |= missing[:, :-1]
        place = np.arange(value.size).reshape(value.shape)
        return value.take(np.maximum(place - np.arange(rows)[:, None, None], _last(broken)))

    def fresh(self, lines: slice) -> Bools:
        """Where a row holds another reading than the row before it. Several within an hour count as one."""
        time = self.time[lines]
        changed = np.ones(time.shape, dtype=bool)
        changed[:, 1:] = time[:, 1:] != time[:, :-1]
        return changed | self._begins

    def previous(self, lines: slice) -> tuple[Floats, Floats]:
        """The value and time of the reading that each held one replaced; NaN if none within the look-back."""
        arrival = _last(self.fresh(lines))
        time = self.time[lines].take(arrival - 1)
        unusable = self._begins.take(arrival, mode="wrap") | (time < self.grid.time - LOOK_BACK * HOUR)
        time[unusable] = np.nan
        return np.where(unusable, np.nan, self.value[lines].take(arrival - 1)), time


def _last(marked: Bools) -> Ints:
    """For each cell, the flat place of the last marked one. Each line's first cell must be marked."""
    return np.maximum.accumulate(np.arange(marked.size) * marked.reshape(-1)).reshape(marked.shape)


def steady_features(held: Held) -> Floats:
    """Shape (len(COLUMNS), len(grid))."""
    now, recent = held.value, held.history(WINDOWED, WINDOW)
    lowest = recent.min(axis=0)
    value_before, time_before = held.previous(slice(TESTS.start, TRENDED.stop))
    before = value_before[TRENDED.start - TESTS.start :]
    lines = np.concatenate(
        [
            now,
            recent.mean(axis=0),
            lowest,
            recent.max(axis=0),
            now[WINDOWED] - recent[-1],
            now[TRENDED] - np.where(np.isnan(before), now[TRENDED], before),
            *_rhythm(held, time_before[: TESTS.stop - TESTS.start]),
            [
                np.minimum(lowest[LINE["temperature"]], COLD),
                now[LINE["heart_rate"]] / now[LINE["sbp"]],
                now[LINE["bun"]] / now[LINE["creatinine"]],
                now[LINE["spo2"]] / now[LINE["fio2"]],
                np.floor(held.grid.age_years),
            ],
        ],
        dtype=SINGLE,
    )
    lines[_LACTATE_COLUMNS] = np.where(np.isnan(now[LINE["lactate"]]), _WITHOUT_LACTATE, lines[_LACTATE_COLUMNS])
    return lines


def _rhythm(held: Held, time_before: Floats) -> tuple[Floats, Floats]:
    """How often each test is being done, and by how long it has missed its turn, in hours.

    A result's plain age would make the risk rise and fall with each morning's bloods. These hold still on any schedule.
    """
    interval = filled((held.time[TESTS] - time_before) / HOUR, DAILY).clip(QUICKEST, DAILY)
    waited = (held.grid.time - held.known) / HOUR
    return np.minimum(np.maximum(interval, waited), UNHURRIED), np.maximum(waited - interval, 0)
