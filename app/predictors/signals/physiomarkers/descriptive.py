"""Descriptive statistics: where the values lie, and how they are spread."""

import numpy as np

from app.chart.arrays import Bools, Ints
from app.predictors.signals.arrays import divide
from app.predictors.signals.physiomarkers.batch import Columns, WindowBatch, features

PERCENTILES = (10, 20, 30, 40, 60, 70, 80, 90)
# Neither the SD nor the gap from mean to median can pass half the range, so higher flags would never change.
PERCENTS_OF_RANGE = range(5, 50, 5)


@features("mean", "median", "minimum", "maximum", "sum", "energy", "sd", "variance", "variance_above_sd")
def level_and_spread(batch: WindowBatch) -> Columns:
    """Return each window's centre, extremes, sums and spread."""
    return (
        batch.mean,
        batch.median,
        batch.minimum,
        batch.maximum,
        batch.values.sum(axis=1),
        (batch.values**2).sum(axis=1),
        batch.sd,
        batch.variance,
        batch.variance > batch.sd,
    )


@features("skewness", "kurtosis")
def shape(batch: WindowBatch) -> Columns:
    """Return skewness (G1) and excess kurtosis (G2), corrected for sample size. A flat window gives NaN."""
    n = batch.length
    standard = divide(batch.centred, batch.sd[:, None])
    squared = standard**2
    skewness = (squared * standard).mean(axis=1) * np.sqrt(n * (n - 1)) / (n - 2)
    kurtosis = ((n + 1) * ((squared**2).mean(axis=1) - 3) + 6) * (n - 1) / ((n - 2) * (n - 3))
    return skewness, kurtosis


@features(*(f"percentile_{percent}" for percent in PERCENTILES))
def percentiles(batch: WindowBatch) -> Columns:
    """Return each window's deciles, apart from the median."""
    return np.quantile(batch.ordered, np.divide(PERCENTILES, 100), axis=1)


@features(*(f"mass_position_{percent}" for percent in PERCENTILES))
def mass_positions(batch: WindowBatch) -> Columns:
    """Return how far into the window each percentage of its absolute sum is reached."""
    magnitude = np.abs(batch.values)
    total = magnitude.sum(axis=1, keepdims=True)
    passed = divide(magnitude.cumsum(axis=1), total)
    before = (passed < np.divide(PERCENTILES, 100)[:, None, None]).sum(axis=2)
    return np.where(total.T > 0, (before + 1) / batch.length, np.nan)


@features(*(f"symmetric_within_{percent}" for percent in PERCENTS_OF_RANGE))
def symmetry(batch: WindowBatch) -> Columns:
    """Return whether the mean is nearer the median than that percentage of the range."""
    return np.abs(batch.mean - batch.median) < np.outer(np.divide(PERCENTS_OF_RANGE, 100), batch.span)


@features(*(f"sd_above_{percent}" for percent in PERCENTS_OF_RANGE))
def large_sd(batch: WindowBatch) -> Columns:
    """Return whether the SD exceeds that percentage of the range."""
    return batch.sd > np.outer(np.divide(PERCENTS_OF_RANGE, 100), batch.span)


@features("first_minimum_position", "first_maximum_position", "last_minimum_position", "last_maximum_position")
def extreme_positions(batch: WindowBatch) -> Columns:
    """Return where the minimum and maximum first and last occur, as shares of the window's length."""
    forward, backward, n = batch.values, batch.values[:, ::-1], batch.length
    return (
        forward.argmin(axis=1) / n,
        forward.argmax(axis=1) / n,
        1 - backward.argmin(axis=1) / n,
        1 - backward.argmax(axis=1) / n,
    )


@features("count_above_mean", "count_below_mean", "longest_run_above_mean", "longest_run_below_mean")
def about_the_mean(batch: WindowBatch) -> Columns:
    """Return how many samples lie above and below the mean, and the longest run on each side."""
    above, below = batch.centred > 0, batch.centred < 0
    return above.sum(axis=1), below.sum(axis=1), _longest_run(above), _longest_run(below)


@features(
    "has_repeats",
    "minimum_repeats",
    "maximum_repeats",
    "share_distinct",
    "share_of_values_repeated",
    "share_of_samples_repeated",
    "sum_of_repeated_values",
    "sum_of_repeated_samples",
)
def repeats(batch: WindowBatch) -> Columns:
    """Return counts, shares and sums of the values that occur more than once.

    A repeated value counts once among values, and each time it occurs among samples.
    """
    tied = np.zeros((len(batch.values), batch.length + 1), dtype=bool)
    tied[:, 1:-1] = batch.ordered[:, 1:] == batch.ordered[:, :-1]
    with_previous, with_next = tied[:, :-1], tied[:, 1:]
    samples, values = with_previous | with_next, ~with_previous & with_next
    distinct = batch.length - with_previous.sum(axis=1)
    return (
        distinct < batch.length,
        with_next[:, 0],
        with_previous[:, -1],
        distinct / batch.length,
        values.sum(axis=1) / distinct,
        samples.mean(axis=1),
        np.where(values, batch.ordered, 0).sum(axis=1),
        np.where(samples, batch.ordered, 0).sum(axis=1),
    )


def _longest_run(inside: Bools) -> Ints:
    position = np.arange(1, inside.shape[1] + 1)
    last_outside = np.maximum.accumulate(np.where(inside, 0, position), axis=1)
    return (position - last_outside).max(axis=1)


EXTRACTORS = (
    level_and_spread,
    shape,
    percentiles,
    mass_positions,
    symmetry,
    large_sd,
    extreme_positions,
    about_the_mean,
    repeats,
)
