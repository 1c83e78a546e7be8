"""Computes the physiomarkers of each row's two-hour window of minute vitals."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.chart.arrays import Bools, Floats, Ints
from app.chart.grid import Grid
from app.predictors.minutes import has_readings, recent_minutes
from app.predictors.signals import FEATURE_NAMES, window_features

WINDOW = 120  # minutes
LONGEST_DELAY = 60  # minutes; monitors reach the record in blocks, so the window ends where the newest block does
# The minutes of the window that each stream must have. A cuff's pressure is held from one cycle to the next.
FEWEST_MINUTES = {"heart_rate": 90, "respiratory_rate": 90, "sbp": 2, "dbp": 2, "map": 2}
STREAMS = tuple(FEWEST_MINUTES)


class Physiomarker(NamedTuple):
    """One physiomarker: a feature of one vital sign."""

    stream: str
    feature: str


COLUMNS = [Physiomarker(stream, feature) for stream in STREAMS for feature in FEATURE_NAMES]
# This is defined for every window, so it shows which rows have one.
_ALWAYS_COMPUTED = COLUMNS.index(Physiomarker("heart_rate", "mean"))


def physiomarkers(grid: Grid, columns: Iterable[int], among: Bools | bool = True) -> Floats:
    """Return every row's COLUMNS: NaN outside `columns`, in rows that are not `among`, and without a window."""
    shape = len(grid), len(COLUMNS)
    rows, windows = stream_windows(grid, among)
    if not len(rows):
        return np.broadcast_to(np.float32(np.nan), shape)
    table: NDArray[Any] = np.full(shape, np.nan, dtype=np.float32)  # half the memory, for a thousand columns
    wanted = sorted({_ALWAYS_COMPUTED, *columns})
    for stream, window in windows.items():
        if indices := [index for index in wanted if COLUMNS[index].stream == stream]:
            table[rows[:, None], indices] = window_features(window, [COLUMNS[index].feature for index in indices])
    return table


def has_window(features: Floats) -> Bools:
    """Mark the rows that had a window to compute features from."""
    return ~np.isnan(features[:, _ALWAYS_COMPUTED])


def on_monitor(grid: Grid) -> Bools:
    """Return the rows with enough heart rates that they may have a window."""
    return has_readings(grid, "heart_rate", WINDOW + LONGEST_DELAY, FEWEST_MINUTES["heart_rate"])


def stream_windows(grid: Grid, among: Bools | bool = True) -> tuple[Ints, dict[str, Floats]]:
    """Return the rows that have a window, and each stream's minutes in it, with no gaps."""
    rows = np.flatnonzero(on_monitor(grid) & among)
    if not len(rows):
        return rows, {}
    recent = {stream: recent_minutes(grid, stream, WINDOW + LONGEST_DELAY, rows) for stream in STREAMS}

    # The window ends at the newest two consecutive minutes, so a nurse's later single entry does not move it.
    has_rate = ~np.isnan(recent["heart_rate"][:, WINDOW - 2 :])
    may_end = has_rate[:, 1:] & has_rate[:, :-1]
    start = LONGEST_DELAY - may_end[:, ::-1].argmax(axis=1)
    minutes = start[:, None] + np.arange(WINDOW)
    windows = {stream: np.take_along_axis(values, minutes, axis=1) for stream, values in recent.items()}

    enough = may_end.any(axis=1)
    for stream, fewest in FEWEST_MINUTES.items():
        enough &= (~np.isnan(windows[stream])).sum(axis=1) >= fewest
    return rows[enough], {stream: _gaps_filled(window[enough]) for stream, window in windows.items()}


def _gaps_filled(windows: Floats) -> Floats:
    """Fill each gap with the sample before it, or at a window's start with its first."""
    present = ~np.isnan(windows)
    source = np.where(present, np.arange(windows.shape[1]), present.argmax(axis=1)[:, None])
    return np.take_along_axis(windows, np.maximum.accumulate(source, axis=1), axis=1)
