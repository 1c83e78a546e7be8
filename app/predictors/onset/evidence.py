"""Gathers the evidence of when an infection began.

A lead is the number of hours from the start of an infection to its suspicion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats, Ints
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.predictors.onset.estimation_points import EARLY_COURSE, EstimationPoint
from app.predictors.onset.first_signs import first_signs
from app.predictors.onset.trajectories import SMALLEST, Trajectories, trajectories

LEADS = np.arange(1.0, 97)  # the candidates
_HOURS_BACK = 120
LOOK_BACK = _HOURS_BACK * HOUR  # before suspicion

# The SD of each sign's logarithm in a steady patient, and the time constant of that noise.
STEADY_SD = {"temperature": 0.012, "heart_rate": 0.1, "respiratory_rate": 0.18, "map": 0.11, "wbc": 0.2}
NOISE_HOURS = 2
# These show how far an illness had advanced at suspicion: the only evidence if it began at home.
SEVERITY = (
    "heart_rate", "respiratory_rate", "map", "temperature", "spo2", "fio2", "gcs",
    "lactate", "creatinine", "bun", "platelets", "bicarbonate", "bilirubin", "wbc",
)  # fmt: skip
FIRST_RESULTS = 2 * HOUR  # after suspicion
_FEWEST_HOURS = 3  # with a reading, to fit a drift
_RIDGE = 0.15  # so that a ramp that is flat over the charted hours scores near zero


class Evidence(NamedTuple):
    """What an episode's chart shows about when its infection began."""

    hours_in_hospital: float  # at suspicion
    first_signs_lead: float  # hours from the first new sign to suspicion; NaN if there was none
    drifts: Floats  # (lead, sign): in standard errors, how well a drift from that lead until suspicion fits the sign
    severity: Floats  # the logarithms of SEVERITY at suspicion, then their changes over the early course; or NaN
    trajectories: Trajectories  # the sub-trajectories to match against the library
    trajectory_hours: Floats  # when each of those ends, in hours after suspicion


def evidence_at(grid: Grid, point: EstimationPoint, concepts: Sequence[str], spacing: int) -> Evidence:
    """Gather the evidence, with a sub-trajectory of these concepts every `spacing` hours around suspicion."""
    stay = grid.stay[point.row]
    rows = np.arange(grid.offsets[stay], point.row + 1)
    since_suspicion = grid.time[rows] - point.suspected_at
    matched = (np.abs(since_suspicion) <= EARLY_COURSE) & (np.floor(since_suspicion / HOUR) % spacing == 0)
    signs = first_signs(grid, point)
    drifts = [_drift(*_hourly(grid, concept, point), steady_sd) for concept, steady_sd in STEADY_SD.items()]
    return Evidence(
        hours_in_hospital=(point.suspected_at - grid.stays[stay].admitted) / HOUR,
        first_signs_lead=(point.suspected_at - signs.time) / HOUR if signs and not signs.on_arrival else np.nan,
        drifts=np.array(drifts, "float32").T,
        severity=_severity(grid, rows, since_suspicion),
        trajectories=trajectories(grid, rows[matched], concepts, spacing),
        trajectory_hours=since_suspicion[matched] / HOUR,
    )


def _severity(grid: Grid, rows: Ints, since_suspicion: Floats) -> Floats:
    """Return the logarithms of SEVERITY once the first results are in, then their changes over the early course."""
    compared = rows[np.minimum(since_suspicion.searchsorted([FIRST_RESULTS, EARLY_COURSE]), len(rows) - 1)]
    first, later = np.log(np.maximum([grid.value(concept)[compared] for concept in SEVERITY], SMALLEST)).T
    change = later - first if since_suspicion[-1] >= EARLY_COURSE else np.full(len(SEVERITY), np.nan)
    return np.concatenate([first, change])


def _hourly(grid: Grid, concept: str, point: EstimationPoint) -> tuple[Floats, Floats]:
    """Return the hours, counted from suspicion, that have a reading known at this point, and their mean logarithms."""
    series, stay = grid.series(concept), grid.stay[point.row]
    first, stop = series.stay.searchsorted((stay, stay + 1))
    period = point.suspected_at - LOOK_BACK, point.suspected_at + EARLY_COURSE
    events = slice(*first + series.time[first:stop].searchsorted(period, "right"))
    known = series.known[events] <= grid.time[point.row]
    hour = ((series.time[events][known] - point.suspected_at) / HOUR).round().astype(np.int64) + _HOURS_BACK
    counts, sums = np.bincount(hour), np.bincount(hour, np.log(np.maximum(series.value[events][known], SMALLEST)))
    charted = np.flatnonzero(counts)
    return (charted - _HOURS_BACK).astype(float), sums[charted] / counts[charted]


def _drift(hours: Floats, values: Floats, steady_sd: float) -> Floats:
    """Fit, for each lead, a steady baseline and then a straight drift until suspicion. Return the drift's t-statistic.

    The fit is generalised least squares with AR(1) errors, since neighbouring hours share their noise.
    """
    if len(hours) < _FEWEST_HOURS:
        return np.zeros(len(LEADS))
    columns = np.empty((len(hours), 2 + len(LEADS)))  # the steady level, the values, and each lead's ramp
    columns[:, 0], columns[:, 1] = 1, values / steady_sd
    columns[:, 2:] = np.maximum(1 + np.minimum(hours, 0)[:, None] / LEADS, 0)
    correlation = np.exp((hours[:-1] - hours[1:]) / NOISE_HOURS)[:, None]
    columns[1:] = (columns[1:] - correlation * columns[:-1]) / np.sqrt(1 - correlation**2)
    # Regress the steady level out of the values and the ramps, then the values on each ramp.
    level, rest = columns[:, 0], columns[:, 1:]
    rest = rest - level[:, None] * (level @ rest / (level @ level))
    observed, ramps = rest[:, 0], rest[:, 1:]
    return np.asarray(observed @ ramps / np.sqrt((ramps * ramps).sum(axis=0) + _RIDGE))
