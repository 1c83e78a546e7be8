"""Builds a library from the training patients, and sets its tolerances from its leave-one-subject-out errors."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats, Ints
from app.evaluation import Estimate
from app.predictors.onset.answers import UNSUSPECTED, Tolerances, band_of, is_close
from app.predictors.onset.library import Library, Matches, library_of
from app.predictors.onset.trajectories import BIOMARKERS, POINTS, Biomarker, Trajectories, censored, normalised
from app.training.onset.cases import Hours
from app.training.onset.evaluate import random_null
from app.training.onset.search import search

FEWEST_PATIENTS = 10  # for a regression, or for a band's own margins
FAR_CENTILES = (90, 95, 97.5, 99)
LEAST_SPREAD = 0.001


class Fitted(NamedTuple):
    """A library, with its tolerances and the results of its biomarker search."""

    library: Library
    tolerances: Tolerances
    search: dict[str, list[Estimate]]
    patient_of_entry: Ints


def fit(hours: Hours, *, spacing: int, coverage: float, seed: int) -> Fitted:
    """Build a library from these hours, choosing its biomarkers and its tolerances."""
    points = hours.at_time_points
    # Shuffled, so that the saved entries are not grouped by patient and ties fall at random.
    points = points.select(np.random.default_rng(seed).permutation(len(points.patient)))
    candidates = [_biomarker(points, column) for column in range(len(BIOMARKERS))]
    queries = normalised(points.values, candidates)
    entries = normalised(points.values, candidates, points.baseline)
    chosen, accuracy = search(points, queries, entries, spacing, seed)
    library = library_of(entries[:, chosen], points.time_point, [candidates[column] for column in chosen], spacing)
    queries = queries[:, chosen]

    def match_other_patients(queries: Trajectories, patient: Ints = points.patient) -> Matches:
        return library.nearest(queries, (patient, points.patient))

    null_error = float(np.nanmean(np.abs(match_other_patients(random_null(queries, seed)).hours - points.time_point)))
    farthest = [
        _farthest(match_other_patients(censored(queries, length + 1)), points.time_point, null_error)
        for length in range(POINTS)
    ]

    unsuspected = _margins(points.since_infection - match_other_patients(queries).hours, coverage)
    suspected = hours.suspected
    matches = match_other_patients(suspected.queries_for(library), suspected.patient)
    error = suspected.since_infection - np.maximum(matches.hours, suspected.since_suspicion)
    band, close = band_of(matches.hours, suspected.since_suspicion), is_close(matches, farthest)
    margins = [
        _margins(error[rows], coverage) if len(set(suspected.patient[rows])) >= FEWEST_PATIENTS else unsuspected
        for rows in (close & (band == number) for number in range(UNSUSPECTED))
    ]
    return Fitted(library, Tolerances(farthest, [*margins, unsuspected]), accuracy, points.patient)


def _biomarker(points: Hours, column: int) -> Biomarker:
    """Fit the line that estimates a biomarker's baseline from its latest value, and the spread about that line."""
    value, baseline = points.values[:, column, 0].astype(float), points.baseline[:, column]
    charted, paired = ~np.isnan(value), ~np.isnan(value) & ~np.isnan(baseline)
    if not charted.any():
        return Biomarker(BIOMARKERS[column], 0, 0, 1)
    if len(set(points.patient[paired])) >= FEWEST_PATIENTS and np.ptp(value[paired]) > 0:
        slope, intercept = np.polyfit(value[paired], baseline[paired], 1)
    else:  # hardly anyone was charted before their infection: one baseline serves all
        slope, intercept = 0, np.median(value[charted])
    spread = max(np.nanstd(points.values[:, column] - (intercept + slope * value)[:, None]), LEAST_SPREAD)
    return Biomarker(BIOMARKERS[column], *(round(float(number), 5) for number in (intercept, slope, spread)))


def _farthest(matches: Matches, truth: Floats, null_error: float) -> float:
    """Return the first centile of distance beyond which matches err as much as the null, or else the last."""
    found = ~np.isnan(matches.hours)
    distance, error = matches.distance[found], np.abs(matches.hours - truth)[found]
    limits = np.percentile(distance, FAR_CENTILES)
    no_better_than_null = (limit for limit in limits if error[distance >= limit].mean() >= null_error)
    return round(float(next(no_better_than_null, limits[-1])), 4)


def _margins(error: Floats, coverage: float) -> tuple[float, float]:
    """Return the hours below and above an estimate that cover this share of errors, with equal tails."""
    low, high = np.nanquantile(error, [(1 - coverage) / 2, (1 + coverage) / 2])
    return round(max(0.0, -float(low)), 1), round(max(0.0, float(high)), 1)
