"""The sub-trajectories of cases whose time of infection is known, and the search for the nearest."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from app.chart.arrays import Floats, Ints
from app.predictors.onset.trajectories import Biomarker, Trajectories, points_in

QUERIES_AT_ONCE = 32  # so few that their distances to a whole library stay in the processor's cache


class Matches(NamedTuple):
    """Each query's nearest entry in the library."""

    hours: Floats  # the neighbour's time since infection; NaN where there is none
    distance: Floats  # per value compared, so that a missing lab does not bring a match closer
    points: Ints  # how many time points the query had; 0 if it could not be matched


class Library(Struct, frozen=True, dict=True):
    """Normalised sub-trajectories, each labelled with its hours since infection."""

    spacing: int  # hours between time points
    biomarkers: list[Biomarker]
    hours: list[int]  # since infection, at each entry's newest point
    entries: list[list[list[float | None]]]  # normalised trajectories

    @property
    def concepts(self) -> list[str]:
        """Return the measurements that are matched."""
        return [biomarker.concept for biomarker in self.biomarkers]

    @cached_property
    def range_hours(self) -> int:
        """Return the longest time since infection, in hours, of any entry."""
        return max(self.hours)

    @cached_property
    def _hours(self) -> Floats:
        return np.array(self.hours, dtype=float)

    @cached_property
    def _columns(self) -> NDArray[np.float32]:
        return as_columns(np.array(self.entries, dtype=np.float32))

    def nearest(self, queries: Trajectories, patients: tuple[Ints, Ints] | None = None) -> Matches:
        """Find each query's nearest entry.

        If `patients` gives the patient of each query and of each entry, no one is matched with themselves.
        """
        points = points_in(queries, self.concepts)
        hours, distance = np.full((2, len(queries)), np.nan)
        matchable = np.flatnonzero(points)
        for first in range(0, len(matchable), QUERIES_AT_ONCE):
            rows = matchable[first : first + QUERIES_AT_ONCE]
            to_entries = np.zeros((len(rows), len(self.hours)), dtype=np.float32)
            for biomarker, columns in enumerate(self._columns):
                to_entries += distances(queries[rows, biomarker], columns)
            if patients:
                to_entries[patients[0][rows, None] == patients[1]] = np.inf
            hours[rows], distance[rows] = closest(to_entries, self._hours)
        distance[matchable] /= np.sqrt((~np.isnan(queries[matchable])).sum(axis=2)).sum(axis=1)
        return Matches(hours, distance, points)


def library_of(entries: Trajectories, hours: Floats, biomarkers: Sequence[Biomarker], spacing: int) -> Library:
    """Return a library of these entries, rounded for saving."""
    rounded = entries.astype(float).round(2).astype(object)
    rounded[np.isnan(entries)] = None
    return Library(spacing, list(biomarkers), hours.astype(int).tolist(), rounded.tolist())


def as_columns(entries: Trajectories) -> NDArray[np.float32]:
    """Return the entries with shape (biomarker, point, entry), ready for `distances`.

    A missing value becomes infinity, so that an entry never matches a query that has a value it lacks.
    """
    return np.ascontiguousarray(np.nan_to_num(entries, nan=np.inf).transpose(1, 2, 0))


def distances(series: NDArray[np.float32], columns: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the Euclidean distance in one biomarker from each query to each entry, over the query's own points.

    A matrix product would be faster, but its rounding depends on the size of the batch, and a live assessment must
    find the same neighbour as a batch does.
    """
    squares = np.zeros((len(series), columns.shape[1]), dtype=np.float32)
    missing = np.isnan(series)
    for point in np.flatnonzero(~missing.all(axis=0)):
        difference = series[:, point, None] - columns[point]
        difference[missing[:, point]] = 0
        squares += np.square(difference, out=difference)
    return np.sqrt(squares, out=squares)


def closest(to_entries: NDArray[np.float32], hours: Floats) -> tuple[Floats, Floats]:
    """Return the hours since infection of each query's nearest entry, and the distance to it."""
    entry = to_entries.argmin(axis=1)
    distance = to_entries[np.arange(len(to_entries)), entry].astype(float)
    return np.where(np.isfinite(distance), hours[entry], np.nan), distance
