"""Monitor streams, minute by minute, as each row of a grid knew them."""

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.chart.grid import Grid
from app.chart.time import HOUR, MINUTE
from app.predictors.signals.arrays import divide


def has_readings(grid: Grid, concept: str, minutes: int, fewest: int) -> Bools:
    """Mark the rows that know at least `fewest` readings from the last `minutes` minutes."""
    _, row = grid.window(grid.series(concept), minutes * MINUTE / HOUR)
    return np.bincount(row, minlength=len(grid)) >= fewest


def recent_minutes(grid: Grid, concept: str, minutes: int, rows: Ints) -> Floats:
    """Return the mean reading in each recent minute: shape (rows, minutes), oldest first, NaN where there is none."""
    series = grid.series(concept)
    series = series.where(series.time >= grid.time[rows].min(initial=np.inf) - minutes * MINUTE)
    event, row = grid.window(series, minutes * MINUTE / HOUR)
    position = np.full(len(grid), -1)
    position[rows] = np.arange(len(rows))
    minutes_ago = ((grid.time[row] - series.time[event]) / MINUTE).astype(np.int64)
    wanted = (position[row] >= 0) & (minutes_ago < minutes)
    cell = (position[row] * minutes + minutes - 1 - minutes_ago)[wanted]  # in the flattened result
    cells = len(rows) * minutes
    means = divide(np.bincount(cell, series.value[event[wanted]], cells), np.bincount(cell, minlength=cells))
    return means.reshape(len(rows), minutes)
