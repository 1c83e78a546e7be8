"""The biomarker search: each alone, then every combination of the best ten, leaving one subject out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.chart.arrays import Bools, Floats
from app.evaluation import Bootstrap, Estimate
from app.predictors.onset.library import as_columns, closest, distances
from app.predictors.onset.trajectories import BIOMARKERS, LABS, POINTS, VITALS, Trajectories, censored
from app.terminology.catalog import MEASUREMENTS
from app.training.onset.cases import Hours
from app.training.onset.evaluate import random_null, within_one_point

MOST_COMBINED = 10  # biomarkers
MOST_QUERIES = 1500  # a sample of the time points is matched, against all of them
BATCH_SIZE = 50  # queries

Panel = tuple[int, ...]  # indices into BIOMARKERS


class BiomarkerChoice(NamedTuple):
    """The biomarkers that the search chose, and the accuracy of those that it tried."""

    chosen: list[int]
    accuracy: dict[str, list[Estimate]]


def search(points: Hours, queries: Trajectories, entries: Trajectories, spacing: int, seed: int) -> BiomarkerChoice:
    """Choose the most accurate panel of biomarkers, leaving one subject out.

    `queries` and `entries` are the same time points, in random order, normalised as patient and as library.
    """
    matcher = _Matcher(points, entries, spacing)
    queries = queries[:MOST_QUERIES]
    alone = {(index,): matcher.hits(queries, (index,))[(index,)] for index in range(len(BIOMARKERS))}
    ranked = sorted(alone, key=lambda panel: -alone[panel].mean())
    together = matcher.hits(queries, tuple(sorted(index for (index,) in ranked[:MOST_COMBINED])))

    def best(most_labs: int) -> Panel:
        allowed = [panel for panel in together if _labs(panel) <= most_labs and _labs(panel) < len(panel)]
        return max(allowed, key=lambda panel: (together[panel].mean(), -len(panel)))

    chosen = best(len(LABS))
    winners = {"Chosen": chosen, "Best with at most one lab": best(1), "Best of vital signs": best(0)}
    hits = {f"{title}: {_name(panel)}": together[panel] for title, panel in winners.items()}
    hits |= {_name(panel): alone[panel] for panel in ranked}
    hits["Random null"] = matcher.hits(random_null(queries, seed), chosen)[chosen]
    truth = points.time_point[: len(queries)]
    hits["Constant guess"] = np.tile(within_one_point(np.median(points.time_point) - truth, spacing), (POINTS, 1))
    bootstrap, every = Bootstrap(points.patient[: len(queries)], seed=seed), np.ones(len(queries))
    return BiomarkerChoice(
        list(chosen), {name: [bootstrap.ratio(row, every) for row in by_length] for name, by_length in hits.items()}
    )


class _Matcher:
    """Matches time points against those of the other patients."""

    def __init__(self, points: Hours, entries: Trajectories, spacing: int) -> None:
        self._points, self._columns, self._spacing = points, as_columns(entries), spacing

    def hits(self, queries: Trajectories, candidates: Panel) -> dict[Panel, Bools]:
        """Return, for each combination of the candidates, whether each (length, query) matches to within one point."""
        patient, hours = self._points.patient, self._points.time_point
        charted = ~np.isnan(queries[:, :, 0])
        errors: dict[Panel, Floats] = {}
        for first in range(0, len(queries), BATCH_SIZE):
            rows = np.arange(first, min(first + BATCH_SIZE, len(queries)))
            same_patient = np.where(patient[rows, None] == patient, np.float32(np.inf), np.float32(0))
            for length in range(POINTS):
                series = censored(queries[rows], length + 1)
                by_biomarker = {index: distances(series[:, index], self._columns[index]) for index in candidates}
                for panel, total in _panel_distances((), same_patient, by_biomarker):
                    if panel not in errors:
                        errors[panel] = np.empty((POINTS, len(queries)))
                    errors[panel][length, rows] = closest(total, hours)[0] - hours[rows]
        # A patient with none of a panel's values is a miss.
        return {
            panel: within_one_point(error, self._spacing) & charted[:, panel].any(axis=1)
            for panel, error in errors.items()
        }


def _panel_distances(
    panel: Panel, total: NDArray[np.float32], by_biomarker: dict[int, NDArray[np.float32]]
) -> Iterator[tuple[Panel, NDArray[np.float32]]]:
    """Yield every panel that extends this one with its distances, depth first, so that each costs one addition."""
    for biomarker, distance in by_biomarker.items():
        if not panel or biomarker > panel[-1]:
            wider = (*panel, biomarker), total + distance
            yield wider
            yield from _panel_distances(*wider, by_biomarker)


def _labs(panel: Panel) -> int:
    return sum(BIOMARKERS[index] not in VITALS for index in panel)


def _name(panel: Panel) -> str:
    return ", ".join(MEASUREMENTS[BIOMARKERS[index]].label for index in panel)
