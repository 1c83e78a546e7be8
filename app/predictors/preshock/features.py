"""The pre-shock inputs: the paper's 28 candidates, trends that extend them, and hourly sequences for the GRU.

None looks back more than 48 h or counts hours or readings, so a steady patient looks the same on any day.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats, filled
from app.chart.grid import Grid
from app.clinical import sofa
from app.clinical.definitions import SofaRules
from app.clinical.shock import LACTATE_RAISED
from app.predictors.results import NORMAL, NORMAL_URINE, recent_value, urine_rate
from app.terminology.catalog import MEASUREMENTS

STEPS = 13  # now and 12 hourly lags
LONGEST_HOLD_HOURS = 36  # so that a value of 12 h ago is still within two days
USUAL_RESPIRATORY_RATE = 19
# The direction in which a value can only raise the risk.
WORSE = {
    **dict.fromkeys(("lactate", "heart_rate", "respiratory_rate", "fio2", "bun", "creatinine", "bilirubin", "ast"), 1),
    **dict.fromkeys(("map", "sbp", "dbp", "ph", "bicarbonate", "urine", "gcs", "platelets"), -1),
}
_LAST_DAY_ONLY = SofaRules(hold_labs=False)


class ShockInput(NamedTuple):
    """One input: a measurement, and how it is summarised."""

    concept: str  # the measurement that a card names when this input raises the risk
    summary: str = "now"
    hours: int = 0

    @property
    def worse(self) -> int:
        """Return 1 or -1 if the risk may only rise, or only fall, with this column; else 0."""
        return 1 if self.summary.endswith("SOFA") else WORSE.get(self.concept, 0)

    def __str__(self) -> str:
        if self.summary.endswith("SOFA"):
            return self.summary
        if self.summary == "now":
            return self.concept
        return f"{self.concept} {self.summary} {self.hours} h" if self.hours else f"{self.concept} {self.summary}"

    @property
    def when_untested(self) -> float:
        """Return the value to use if the test was not done: a normal result, or NaN for a vital sign."""
        if self.concept == "urine":
            return NORMAL_URINE
        if self.concept not in NORMAL:
            return np.nan
        return (
            0 if self.summary in ("change", "raised") or self.summary.endswith("SOFA") else NORMAL[self.concept].value
        )


# The ten that the paper's lasso kept, and then the rest of its 28.
SELECTED = [
    *map(ShockInput, ("lactate", "gcs", "heart_rate", "pao2", "fio2", "respiratory_rate")),
    ShockInput("map", "cardiovascular SOFA"),
    ShockInput("creatinine", "renal SOFA"),
    ShockInput("pao2", "respiratory SOFA"),
    ShockInput("platelets", "coagulation SOFA"),
]
CANDIDATES = [
    *SELECTED,
    *map(ShockInput, ("sbp", "dbp", "map", "temperature", "cvp", "bilirubin", "platelets", "creatinine", "bun", "ph")),
    *map(ShockInput, ("wbc", "paco2", "hemoglobin", "hematocrit", "potassium")),
    ShockInput("urine", "rate", 24),
    ShockInput("bilirubin", "liver SOFA"),
    ShockInput("gcs", "CNS SOFA"),
]
EXTENDED = [
    *CANDIDATES,
    *map(ShockInput, ("bicarbonate", "sodium", "glucose", "magnesium", "ast", "alkaline_phosphatase", "age")),
    *(ShockInput(concept, "mean", hours) for concept in ("map", "sbp", "dbp", "heart_rate") for hours in (3, 6, 24)),
    *(ShockInput(concept, summary, 24) for concept in ("map", "dbp", "heart_rate") for summary in ("min", "max")),
    *(ShockInput("map", summary, hours) for summary in ("min", "max") for hours in (3, 6)),
    *(ShockInput(concept, "lowest reading", hours) for concept in ("map", "sbp") for hours in (2, 6)),
    *(
        ShockInput(concept, summary, 12)
        for concept in ("lactate", "ph", "bicarbonate", "temperature", "fio2")
        for summary in ("min", "max")
    ),
    *(ShockInput(concept, "change", 12) for concept in ("lactate", "hematocrit")),
    *(ShockInput("lactate", "drawn within", hours) for hours in (6, 24)),
    ShockInput("lactate", "raised", 24),
    ShockInput("urine", "rate", 6),
    ShockInput("heart_rate", "over systolic pressure"),
]
EXTENDED_STREAMS = [
    *SELECTED,
    *map(ShockInput, ("map", "sbp", "dbp", "ph", "bicarbonate", "temperature", "bun")),
    ShockInput("map", "lowest reading", 2),
    ShockInput("lactate", "raised", 24),
    ShockInput("urine", "rate", 6),
]


def table(grid: Grid, columns: Sequence[ShockInput]) -> Floats:
    """Return these columns for each row of the grid."""
    sheet = _Flowsheet(grid)
    return _compact([sheet.column(column) for column in columns]).T


def sequences(grid: Grid, streams: Sequence[ShockInput]) -> Floats:
    """Return each row's last STEPS hours, oldest first, flattened from shape (STEPS, streams)."""
    sheet = _Flowsheet(grid)
    histories = _compact([grid.history(sheet.column(stream), STEPS)[::-1] for stream in streams])
    return histories.T.reshape(len(grid), -1)


def _compact(arrays: list[Floats]) -> Floats:
    """Stack arrays in single precision, which is all that the learners use, to halve a cohort's memory."""
    return np.array(arrays, dtype="float32")


class _Flowsheet:
    """Computes the columns for one grid, sharing the work between columns of the same measurement."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._current: dict[str, Floats] = {}
        self._histories: dict[str, Floats] = {}
        # Research sets have no doses, and PhysioNet 2012 has a respiratory rate only off the ventilator. Both inputs
        # are left empty there, and a learner ignores a column that was empty throughout its training.
        self._has_care_data = grid.per_row([stay.chart.has_care_data for stay in grid.stays]).astype(bool)

    def column(self, column: ShockInput) -> Floats:
        """Return one input's value in each row."""
        grid = self._grid
        concept, summary, hours = column
        match summary:
            case "now":
                return self._now(concept)
            case "mean" | "min" | "max":
                return getattr(self._history(concept)[:hours], summary)(axis=0).round(3)
            case "change":
                return self._now(concept) - self._history(concept)[hours - 1]
            case "lowest reading":
                return np.fmin(grid.lowest(grid.series(concept), hours).value, self._now(concept))
            case "drawn within":
                return recent_value(grid, concept, hours)
            case "raised":  # a learner that takes a missing lactate for the mean would otherwise take it for raised
                return (recent_value(grid, concept, hours) > LACTATE_RAISED).astype(float)
            case "rate":
                return urine_rate(grid, hours)
            case "over systolic pressure":
                return self._now(concept) / self._now("sbp")
        return self._sofa(concept)

    def _now(self, concept: str) -> Floats:
        if concept not in self._current:
            self._current[concept] = self._held(concept)
        return self._current[concept]

    def _held(self, concept: str) -> Floats:
        if concept == "age":
            return np.floor(self._grid.age_years)
        if concept == "respiratory_rate":
            return np.where(self._has_care_data, filled(self._grid.value(concept), USUAL_RESPIRATORY_RATE), np.nan)
        if MEASUREMENTS[concept].hold_hours > LONGEST_HOLD_HOURS:
            return recent_value(self._grid, concept, LONGEST_HOLD_HOURS)
        return self._grid.value(concept)

    def _history(self, concept: str) -> Floats:
        if concept not in self._histories:
            self._histories[concept] = self._grid.history(self._now(concept), 24)
        return self._histories[concept]

    def _sofa(self, concept: str) -> Floats:
        grid = self._grid
        if concept == "map":
            return np.where(self._has_care_data, sofa.cardiovascular(grid, SofaRules()).points, np.nan)
        if concept == "pao2":
            return sofa.respiration(grid, _LAST_DAY_ONLY).points
        return sofa.POINTS[concept](grid.highest(grid.series(concept), 24, sign=WORSE[concept]).value)
