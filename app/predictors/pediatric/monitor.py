"""The paper's 16 measures of continuous monitoring, over 30-minute windows that overlap by half.

Four such windows end in each hour: at the row's time, and 15, 30 and 45 minutes before it. A row holds each measure's
mean over those of the four that have enough data.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.chart.arrays import Floats
from app.chart.chart import Beats
from app.chart.grid import Grid
from app.chart.time import MINUTE
from app.predictors.minutes import has_readings, recent_minutes
from app.predictors.signals import dfa_slope, local_dynamics, window_correlation, window_mean, window_sd

WINDOW_MINUTES = 30
STEP = WINDOW_MINUTES // 2
ENDS_AGO = np.arange(0, 60, STEP)  # minutes before the row's time at which each window ends
LOOK_BACK_MINUTES = int(ENDS_AGO[-1]) + WINDOW_MINUTES
FEWEST_MINUTES = 10  # a window with fewer values holds nurses' entries, not monitor data
FEWEST_BEATS = 60

STREAMS = ("heart_rate", "respiratory_rate", "spo2")
PRESSURES = ("sbp", "dbp")
BEAT_MEASURES = ("SD", "LDs", "LDd", "DFA", "COSEn")

# Each is (concept, summary).
VITAL_COLUMNS = [
    *((concept, "mean") for concept in STREAMS + PRESSURES),
    *((concept, "SD") for concept in STREAMS),
    *((first, f"correlation with {second}") for first, second in combinations(STREAMS, 2)),
]
BEAT_COLUMNS = [("rr_interval", measure) for measure in BEAT_MEASURES]


def vital_measures(grid: Grid) -> Floats:
    """Return a row for each of VITAL_COLUMNS, and a column for each hour of the grid.

    Without monitor data, a mean is the last charted value and the other measures are NaN.
    """
    concepts = STREAMS + PRESSURES
    table = np.full((len(VITAL_COLUMNS), len(grid)), np.nan)
    rows = np.flatnonzero(
        np.any([has_readings(grid, concept, LOOK_BACK_MINUTES, FEWEST_MINUTES) for concept in concepts], axis=0)
    )
    if len(rows):
        windows = {
            concept: sliding_window_view(
                recent_minutes(grid, concept, LOOK_BACK_MINUTES, rows), WINDOW_MINUTES, axis=1
            )[:, ::STEP]
            for concept in concepts
        }
        measures = [
            *(window_mean(windows[concept], FEWEST_MINUTES) for concept in concepts),
            *(window_sd(windows[concept], FEWEST_MINUTES) for concept in STREAMS),
            *(
                window_correlation(windows[first], windows[second], FEWEST_MINUTES)
                for first, second in combinations(STREAMS, 2)
            ),
        ]
        table[:, rows] = window_mean(np.array(measures))
    for mean, concept in zip(table, concepts, strict=False):
        np.copyto(mean, grid.value(concept), where=np.isnan(mean))
    return table


def beat_measures(grid: Grid, *, with_cosen: bool) -> Floats:
    """Return a row for each of BEAT_COLUMNS and a column for each hour, NaN without beat intervals."""

    @cache  # overlapping windows often hold the very same strip
    def measures_of(intervals: bytes) -> list[float]:
        return _measure(np.frombuffer(intervals), with_cosen)

    table = np.full((len(BEAT_COLUMNS), len(grid)), np.nan)
    for index, stay in enumerate(grid.stays):
        if stay.chart.beats:
            rows = slice(grid.offsets[index], grid.offsets[index + 1])
            measures = [measures_of(window.tobytes()) for window in _beat_windows(stay.chart.beats, grid.time[rows])]
            table[:, rows] = window_mean(np.array(measures).T.reshape(len(BEAT_COLUMNS), -1, len(ENDS_AGO)))
    return table


def _beat_windows(runs: list[Beats], times: Floats) -> Iterator[Floats]:
    """Yield the intervals of each window of each time in turn, keeping only those known by then."""
    beats = np.concatenate([_timed(run) for run in sorted(set(runs))], axis=1)
    time, known, interval = beats[:, np.argsort(beats[0], kind="stable")]
    ends = (times[:, None] - ENDS_AGO * MINUTE).ravel()
    starts, stops = np.searchsorted(time, [ends - WINDOW_MINUTES * MINUTE, ends], side="right")
    for now, start, stop in zip(np.repeat(times, len(ENDS_AGO)), starts, stops, strict=True):
        yield interval[start:stop][known[start:stop] <= now]


def _timed(run: Beats) -> Floats:
    """Return each beat's time, when it was known, and its interval, then a NaN that keeps runs apart."""
    intervals = np.array([*run.intervals_ms, np.nan])
    return np.array([run.time + np.nancumsum(intervals) / 1000, np.full(len(intervals), run.known), intervals])


def _measure(intervals: Floats, with_cosen: bool) -> list[float]:
    if np.isfinite(intervals).sum() < FEWEST_BEATS:
        return [math.nan] * len(BEAT_MEASURES)
    entropy = math.nan
    if with_cosen:
        from app.predictors.signals.cosen import cosen

        entropy = cosen(intervals)
    return [float(window_sd(intervals)), *local_dynamics(intervals), dfa_slope(intervals), entropy]
