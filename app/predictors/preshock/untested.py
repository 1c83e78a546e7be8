"""Keeps a test that nobody ordered from reassuring the pre-shock model.

Shock is defined by a raised lactate, so in any training data a patient who is never tested never has it. A learner left
to itself concludes that they are safe. So a missing result reads as a normal one, and the deeper the
hypotension, the more a lactate that was not drawn is scored as if it were raised.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from app.chart.arrays import Floats, filled
from app.chart.grid import Grid
from app.clinical.shock import LACTATE_HOURS
from app.predictors.preshock.features import ShockInput

REASON = "low pressure with no recent lactate"
# No data can say how often an undrawn lactate was raised, so these are a judgement. The weight of the presumption
# depends on the higher MAP of the last two hours: it grows from 0 at LOW_MAP to MOST_PRESUMPTION at VERY_LOW_MAP.
LOW_MAP, VERY_LOW_MAP = 60, 45  # mmHg
MOST_PRESUMPTION = 0.6
PRESUMED_LACTATE = 3  # mmol/L


def as_normal(features: Floats, columns: Sequence[ShockInput]) -> Floats:
    """Return the features with a normal result in place of each missing one."""
    return np.where(np.isnan(features), _when_untested(tuple(columns)).astype(features.dtype), features)


@cache
def _when_untested(columns: tuple[ShockInput, ...]) -> Floats:
    return np.array([column.when_untested for column in columns], dtype=float)


def presumption(grid: Grid) -> Floats:
    """Return, by row, the weight from 0 to 1 to give to the score that a raised lactate would earn."""
    pressure = filled(grid.history(grid.value("map"), 2).max(axis=0), LOW_MAP)
    tested = grid.age_hours("lactate") <= LACTATE_HOURS
    return np.where(tested, 0, np.interp(pressure, (VERY_LOW_MAP, LOW_MAP), (MOST_PRESUMPTION, 0))).astype("float32")


def score(
    learner: Callable[[Floats], Floats], features: Floats, weight: Floats, columns: Sequence[ShockInput]
) -> Floats:
    """Return the learner's log-odds, moved by each row's weight towards those with a raised lactate."""
    log_odds = learner(features)
    presumed = weight > 0
    if presumed.any():
        raised = np.fmax(features[presumed], np.array(list(map(_when_raised, columns)), dtype=features.dtype))
        log_odds[presumed] += weight[presumed] * np.maximum(learner(raised) - log_odds[presumed], 0)
    return log_odds


def _when_raised(column: ShockInput) -> float:
    """Return the least that a column would read with a raised lactate; NaN for one that it would not change."""
    if column.concept != "lactate" or column.summary == "change":
        return np.nan
    return 1 if column.summary == "raised" else PRESUMED_LACTATE
