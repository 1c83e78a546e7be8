"""Replays models over past stays, to count how often their alerts came true."""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from app.chart.arrays import Bools, Floats
from app.chart.chart import Chart
from app.chart.grid import Grid
from app.chart.stays import Stay, batches
from app.chart.time import FOREVER, HOUR
from app.clinical.course import Course
from app.clinical.definitions import Sepsis3Definition
from app.predictors.card import AlertCounts
from app.predictors.model import Model
from app.predictors.targets import OUTCOME_NAMES, first_onset


def count_alerts(
    models: Mapping[str, Model], charts: Iterable[Chart], definition: Sepsis3Definition, place: str
) -> dict[str, AlertCounts]:
    """Count the stays that each model flags, and how many of them go on to sepsis or shock by this service's label.

    A stay is left out if it is not over, cannot be labelled, or began before the model's training data ends.
    """
    peaks = {name: [(np.empty(0), np.empty(0, dtype=bool))] for name in models}
    for stays in batches(chart for chart in charts if chart.has_care_data and not chart.gaps):
        if finished := [stay for stay in stays if _is_over(stay)]:
            course = Course(Grid(finished), definition)
            for name, model in models.items():
                peaks[name].append(_peaks(model, course))
    counts = {}
    for name, model in models.items():
        peak, case = map(np.concatenate, zip(*peaks[name], strict=True))
        counts[name] = AlertCounts.of(place, OUTCOME_NAMES[model.predictor.foresees], model.card.threshold, peak, case)
    return counts


def total_counts(parts: Iterable[Mapping[str, AlertCounts]]) -> dict[str, AlertCounts]:
    """Add up each model's counts over several sets of stays."""
    totals: dict[str, AlertCounts] = {}
    for part in parts:
        for name, counts in part.items():
            totals[name] = _sum_of_counts(totals[name], counts) if name in totals else counts
    return totals


def _sum_of_counts(one: AlertCounts, other: AlertCounts) -> AlertCounts:
    return replace(
        one,
        stays=one.stays + other.stays,
        cases=one.cases + other.cases,
        flagged=np.add(one.flagged, other.flagged).tolist(),
        right=np.add(one.right, other.right).tolist(),
    )


def _is_over(stay: Stay) -> bool:
    return all(encounter.end < FOREVER for encounter in stay.chart.encounters if encounter.id == stay.encounter_id)


def _peaks(model: Model, course: Course) -> tuple[Floats, Bools]:
    """Return, for each stay that was scored in time to warn, its highest such probability and whether it is a case."""
    grid, predictor, span = course.grid, model.predictor, model.card.span
    onset = first_onset(course, predictor.foresees)
    until_onset = onset[grid.stay] - grid.time
    in_time = grid.in_stay & (grid.time % HOUR == 0) & (until_onset > 0) & (until_onset >= predictor.lead * HOUR)
    peak = np.fmax.reduceat(np.where(in_time, model.score(course).probability, np.nan), grid.offsets[:-1])
    unseen = np.array([span is None or stay.admitted >= span.end for stay in grid.stays])
    counted = ~np.isnan(peak) & unseen
    return peak[counted], onset[counted] < FOREVER
