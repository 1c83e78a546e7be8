"""The eight measurements, each as a level and as a change over five hours."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.predictors.results import recent_value
from app.terminology.catalog import MEASUREMENTS

INPUTS = ("spo2", "heart_rate", "ph", "pulse_pressure", "respiratory_rate", "sbp", "temperature", "wbc")
WINDOW_ROWS = 5
LONGEST_HOLD_HOURS = 48 - WINDOW_ROWS  # so that the window's oldest value is within two days


def levels_and_changes(grid: Grid, *, averaged: bool) -> Floats:
    """Return a column for each input's level, then one for each input's change.

    The level is the latest value or, if `averaged`, the window's mean.
    """
    recent = grid.history(np.array([_held(grid, name) for name in INPUTS]), WINDOW_ROWS)
    levels = recent.mean(axis=0) if averaged else recent[0]
    return np.concatenate([levels, recent[0] - recent[-1]]).round(3).T


def _held(grid: Grid, name: str) -> Floats:
    if name == "pulse_pressure":
        difference = grid.value("sbp") - grid.value("dbp")
        return np.where(difference > 0, difference, np.nan)
    if MEASUREMENTS[name].hold_hours <= LONGEST_HOLD_HOURS:
        return grid.value(name)
    return recent_value(grid, name, LONGEST_HOLD_HOURS)
