"""Figures for a committee: each with its 95% interval, and withheld if it is about too few patients."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtr, gammaincinv

from app.evaluation import Estimate, wilson
from app.evaluation.arrays import Floats
from app.reports.groups import POOLED, SMALLEST_GROUP

WITHHELD = "too few"
ABOUT_FIGURES = (
    f'Ranges and whiskers are 95% intervals. "{WITHHELD.capitalize()}" stands for a figure about fewer than '
    f"{SMALLEST_GROUP} admissions, which would be mostly chance and might identify someone."
)

Figure = Estimate | str  # WITHHELD in place of an estimate


def share(outcomes: ArrayLike) -> Figure:
    """Return the share that are true, with Wilson's interval. NaN, for one that cannot be judged, is left out."""
    judged = _without_nan(outcomes)
    return wilson(int(judged.sum()), len(judged)) if len(judged) >= SMALLEST_GROUP else WITHHELD


def median(values: ArrayLike) -> Figure:
    """Return the median of those that are not NaN, with an interval from their ranks that assumes no distribution."""
    ordered = np.sort(_without_nan(values))
    count = len(ordered)
    if count < SMALLEST_GROUP:
        return WITHHELD
    # How many values fall below the true median is binomial; `bdtr` is its distribution function.
    rank = int(np.searchsorted(bdtr(np.arange(count), count, 0.5), 0.025, "right")) - 1
    return Estimate(float(np.median(ordered)), float(ordered[rank]), float(ordered[-1 - rank]))


def rate(counts: ArrayLike, exposure: ArrayLike, patients: ArrayLike) -> Figure:
    """Return events for each unit of exposure, from a row for each admission.

    The interval is Poisson's, widened by the dispersion: how far the events cluster in some patients.
    """
    if np.count_nonzero(np.asarray(exposure)) < SMALLEST_GROUP:
        return WITHHELD
    events, time = _sum_by_patient(counts, patients), _sum_by_patient(exposure, patients)
    all_events, all_time = float(events.sum()), float(time.sum())
    dispersion, low = 1.0, 0.0
    if all_events:
        dispersion = max(float(np.square(events - time * all_events / all_time).sum()) / all_events, 1)
        low = gammaincinv(all_events / dispersion, 0.025)
    high = gammaincinv(all_events / dispersion + 1, 0.975)
    return Estimate(all_events / all_time, float(low * dispersion / all_time), float(high * dispersion / all_time))


def share_of_total(parts: ArrayLike, totals: ArrayLike, patients: ArrayLike) -> Figure:
    """Return a share of hours or alerts, from a row for each admission.

    The interval is Wilson's, at the effective sample size that allows for clustering in patients.
    """
    if np.count_nonzero(np.asarray(totals)) < SMALLEST_GROUP:
        return WITHHELD
    part, total = _sum_by_patient(parts, patients), _sum_by_patient(totals, patients)
    value = float(part.sum() / total.sum())
    variance = float(np.square(part - value * total).sum() / total.sum() ** 2)
    size = min(value * (1 - value) / variance, total.sum()) if variance else np.count_nonzero(total)
    return wilson(float(value * size), float(size))


def scaled(figure: Figure, factor: float) -> Figure:
    """Return a figure in another unit."""
    return figure if isinstance(figure, str) else figure.times(factor)


def format_figure(figure: Figure, spec: str = ".0%") -> str:
    """Return a figure as text, such as "22% (18% to 27%)"."""
    return figure if isinstance(figure, str) else format(figure, spec)


def plottable(figures: Mapping[str, Figure]) -> dict[str, Estimate]:
    """Return the figures that are not withheld."""
    return {name: figure for name, figure in figures.items() if isinstance(figure, Estimate)}


def share_with_counts(outcomes: ArrayLike) -> str:
    """Return a share with its counts, such as "9 of 20, 45% (26% to 66%)"."""
    judged = _without_nan(outcomes)
    if len(judged) < SMALLEST_GROUP:
        return WITHHELD
    return f"{int(judged.sum()):,} of {len(judged):,}, {share(judged):.0%}"


def group_size(count: int, *, rounded: bool = False) -> str:
    """Return how many are in a group. Round the others when one is withheld, or subtraction would give it away."""
    if count < SMALLEST_GROUP and (count or rounded):
        return f"under {SMALLEST_GROUP}"
    return f"about {round(count, -1):,}" if rounded else f"{count:,}"


def pooled(groups: "pd.Series[str]", order: Sequence[str] = ()) -> "pd.Series[str]":
    """Return each row's group as an ordered category, with small groups together, since a rare name could identify.

    The pool takes in further groups until it is not small itself.
    """
    sizes = groups.value_counts().sort_index().sort_values(kind="stable")
    small = int((sizes < SMALLEST_GROUP).sum())
    if small and sizes.iloc[:small].sum() < SMALLEST_GROUP:
        small += 1
    named = sorted(sizes.index[small:], key=lambda name: (order.index(name) if name in order else math.inf, name))
    categories = pd.CategoricalDtype(list(dict.fromkeys([*named, POOLED])), ordered=True)
    return groups.astype(object).where(groups.isin(named), POOLED).astype(categories)


def periods(months: "pd.Series[str]") -> "pd.Series[str]":
    """Return each row's month, or where a month is too small, the run of months that it is joined with."""
    runs: list[list[str]] = []
    size = SMALLEST_GROUP  # of the last run; this value starts a new one
    for month, count in months.value_counts().sort_index().items():
        if size >= SMALLEST_GROUP:
            runs.append([])
            size = 0
        runs[-1].append(str(month))
        size += count
    if size < SMALLEST_GROUP and len(runs) > 1:
        runs[-2:] = [runs[-2] + runs[-1]]
    return months.map({month: run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs for month in run})


def _sum_by_patient(values: ArrayLike, patients: ArrayLike) -> Floats:
    _, patient = np.unique(np.asarray(patients), return_inverse=True)
    return np.bincount(patient, np.asarray(values, dtype=float)).astype(float)


def _without_nan(values: ArrayLike) -> Floats:
    numbers = np.asarray(values, dtype=float).ravel()
    return numbers[~np.isnan(numbers)]
