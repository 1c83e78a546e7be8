"""Sub-trajectories: the last few time points of each vital sign, and the last value of each lab.

They are arrays of (row, biomarker, point), newest point first, NaN where nothing was charted. Values are logarithms,
so a ratio to baseline is a difference.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.chart.arrays import Floats, Ints, filled
from app.chart.grid import Grid
from app.chart.time import HOUR

Trajectories: TypeAlias = NDArray[np.float32]

POINTS = 4
VITALS = ("heart_rate", "map", "temperature", "spo2", "respiratory_rate")
LABS = ("wbc", "platelets", "hemoglobin", "bicarbonate", "pao2", "lactate", "creatinine")
BIOMARKERS = VITALS + LABS

VITAL_HOLD_HOURS = 6  # held any longer, a gap in charting would pass for a steady patient
LAB_HOLD_HOURS = 24
SMALLEST = 0.1  # a charted zero has no logarithm


class Biomarker(Struct, frozen=True):
    """The regression of a patient's baseline on their newest value, and the spread of ratios to that baseline."""

    concept: str
    intercept: float
    slope: float
    spread: float


def trajectories(grid: Grid, rows: Ints, concepts: Sequence[str], spacing: int) -> Trajectories:
    """Return each row's sub-trajectories as logarithms: shape (rows, concepts, points), the newest point first.

    A vital sign's point is its mean over the `spacing` hours up to it. A lab has only its latest value.
    """
    back = np.arange(POINTS * spacing).reshape(POINTS, spacing)
    earlier = np.where(back <= grid.step[rows, None, None], rows[:, None, None] - back, -1)
    values = np.full((len(rows), len(concepts), POINTS), np.nan)
    vital = np.array([concept in VITALS for concept in concepts])
    fresh = _fresh(grid, concepts, np.where(vital, VITAL_HOLD_HOURS, LAB_HOLD_HOURS))
    values[:, :, 0] = fresh[:, rows].T
    values[:, vital] = _mean(np.where(earlier < 0, np.nan, fresh[vital][:, earlier])).swapaxes(0, 1)
    return np.log(np.maximum(values, SMALLEST)).astype(np.float32)


def normalised(values: Trajectories, biomarkers: Sequence[Biomarker], baseline: Floats | None = None) -> Trajectories:
    """Return the trajectories as log ratios to baseline, in units of each biomarker's spread.

    A baseline that is not given is estimated by regression on the newest value.
    """
    intercept, slope, spread = np.array([(each.intercept, each.slope, each.spread) for each in biomarkers]).T
    estimated = intercept + slope * values[:, :, 0]
    baseline = estimated if baseline is None else np.where(np.isnan(baseline), estimated, baseline)
    return ((values - baseline[:, :, None]) / spread[:, None]).astype(np.float32)


def censored(values: Trajectories, points: int) -> Trajectories:
    """Blank all but the newest `points` time points, as if the patient had been watched only that long."""
    return np.where(np.arange(POINTS) < points, values, np.float32(np.nan))


def points_in(values: Trajectories, concepts: Sequence[str]) -> Ints:
    """Return the length of each row's longest series, or 0 if it has no current vital sign to match."""
    charted = ~np.isnan(values[:, [concept in VITALS for concept in concepts]])
    return np.where(charted[:, :, 0], charted.sum(axis=2), 0).max(axis=1, initial=0)


def _fresh(grid: Grid, concepts: Sequence[str], hours: Ints) -> Floats:
    """Return each concept's held value, or NaN once it is older than its `hours`: shape (concepts, rows)."""
    value, time, _ = np.array([grid.held(concept) for concept in concepts]).swapaxes(0, 1)
    return np.where((grid.time - time) / HOUR <= hours[:, None], value, np.nan)


def _mean(values: Floats) -> Floats:
    """Return the mean of the last axis, ignoring NaN. Unlike np.nanmean, it is silent if all are NaN."""
    count = (~np.isnan(values)).sum(axis=-1)
    return filled(values).sum(axis=-1) / np.where(count, count, np.nan)
