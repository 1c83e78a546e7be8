"""Sepsis-3 (Singer et al. 2016), hour by hour: suspected infection, sepsis, septic shock, and the way back.

Each row is decided from the one before and from what was known at that hour, so a late result never rewrites history.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, filled
from app.chart.chart import Antibiotic
from app.chart.grid import Grid
from app.chart.time import FOREVER, HOUR
from app.clinical.definitions import Sepsis3Definition
from app.clinical.infection import Suspicion, qualifying_antibiotics, suspicions, treating_infection
from app.clinical.organs import Moment, OrganScore, when_all
from app.clinical.shock import ShockEvidence

DYSFUNCTION = 2  # points
SHOCK_ENDS_AFTER = 4  # hours off vasopressors
TREATMENT_ENDS_AFTER = 48 * HOUR  # without antibiotics
RECOVERED_AFTER = 24 * HOUR  # under 2 points


class State(IntEnum):
    NO_SEPSIS = 0
    SUSPECTED_INFECTION = 1
    SEPSIS = 2
    SEPTIC_SHOCK = 3


class Episode(NamedTuple):
    """Where a patient stands, with the evidence."""

    suspicion: Suspicion
    sepsis: Moment | None = None
    sepsis_row: int = -1  # the row whose organ scores met the definition
    shock: ShockEvidence | None = None

    @property
    def state(self) -> State:
        return State.SEPTIC_SHOCK if self.shock else State.SEPSIS if self.sepsis else State.SUSPECTED_INFECTION


@dataclass(frozen=True)
class Criteria:
    """What the episodes are made from, row by row."""

    grid: Grid
    score: OrganScore
    shock: Callable[[int, float], ShockEvidence | None]
    hours_off_support: Floats
    observed: Bools  # vital signs are still being charted

    @cached_property
    def last_known(self) -> Floats:
        """The score, with each organ that is no longer measured at what it last was."""
        return filled(np.array([self.grid.carried(it.points) for it in self.score.organs.values()])).sum(axis=0)


@dataclass(frozen=True)
class Episodes:
    at: list[Episode | None]  # by row
    state: Ints
    last_dose: Floats  # of a systemic antibiotic; -inf before the first

    @cached_property
    def times(self) -> dict[str, Floats]:
        """By row, when each step of the current episode happened and became knowable; NaN before it."""
        times = np.full((len(self.at), 5), np.nan)
        none = Moment(np.nan, np.nan)
        row = 0
        for it, run in groupby(self.at):
            first, row = row, row + len(list(run))
            if it:
                times[first:row] = it.suspicion.time, *(it.sepsis or none), *(it.shock.moment if it.shock else none)
        names = ("suspected_at", "sepsis_onset", "sepsis_knowable", "shock_onset", "shock_knowable")
        return dict(zip(names, times.T, strict=True))


def episodes(grid: Grid, definition: Sepsis3Definition, criteria_of: Callable[[int], Criteria]) -> Episodes:
    """`criteria_of` gives a stay's criteria, and is asked only for stays with a suspected infection."""
    found: list[Episode | None] = [None] * len(grid)
    state = np.zeros(len(grid), dtype=np.int64)
    last_dose = np.full(len(grid), -FOREVER)
    for index, stay in enumerate(grid.stays):
        if not stay.chart.antibiotics:
            continue
        rows = slice(grid.offsets[index], grid.offsets[index + 1])
        treatment = treating_infection(stay)
        last_dose[rows] = _latest(grid.time[rows], [(it.known, it.time) for it in treatment if it.given])
        qualifying = qualifying_antibiotics(stay, treatment, definition)
        if pairs := suspicions(stay, qualifying, definition):
            found[rows] = _Walk(grid, index, definition, criteria_of(index), pairs, [*treatment, *qualifying]).run()
            state[rows] = [episode.state if episode else State.NO_SEPSIS for episode in found[rows]]
    return Episodes(found, state, last_dose)


def _latest(times: Floats, events: list[tuple[float, float]]) -> Floats:
    """At each time, the highest value among the (known, value) events known by then."""
    known, value = np.array(sorted([(-FOREVER, -FOREVER), *events])).T
    return np.maximum.accumulate(value)[np.searchsorted(known, times, side="right") - 1]


class _Walk:
    """One stay, from its first row to its last. Rows are counted from the admission."""

    def __init__(
        self,
        grid: Grid,
        stay: int,
        definition: Sepsis3Definition,
        criteria: Criteria,
        pairs: list[Suspicion],
        antibiotics: list[Antibiotic],
    ) -> None:
        self._definition, self._criteria = definition, criteria
        self._first = int(grid.offsets[stay])
        rows = slice(self._first, grid.offsets[stay + 1])
        self._time, self._points = grid.time[rows], filled(criteria.score.total[rows])
        self._hours_off = criteria.hours_off_support[rows]
        self._eligible = grid.in_stay[rows] | (definition.antibiotics != "prescribed-in-stay")

        self._suspected: dict[int, Suspicion] = {}  # by the row that learns of it
        for row, pair in zip(self._rows_at([it.known for it in pairs]), pairs, strict=True):
            self._suspected.setdefault(row, pair)
        self._in_window = self._dysfunction_in_windows(pairs) if definition.window else {}

        # Missing data never ends an episode: a silent chart stops nothing, and an organ keeps its last score.
        covered = _latest(self._time, [(it.known, it.until) for it in antibiotics])
        may_end = criteria.observed[rows] & definition.episodes_end
        self._untreated = may_end & (self._time - covered >= TREATMENT_ENDS_AFTER)
        last_known = criteria.last_known[rows]
        better_since = np.maximum.accumulate(np.where(last_known >= DYSFUNCTION, np.append(self._time[1:], FOREVER), 0))
        self._recovered = may_end & (self._time - better_since >= RECOVERED_AFTER)

    def run(self) -> list[Episode | None]:
        history: list[Episode | None] = []
        episode = None
        for row in range(len(self._time)):
            if episode is None and row in self._suspected:
                episode = Episode(self._suspected[row])
            if episode:
                episode = self._after_improvement(episode, row)
            if episode:
                episode = self._after_worsening(episode, row)
            history.append(episode)
        return history

    def _after_improvement(self, episode: Episode, row: int) -> Episode | None:
        if episode.sepsis and self._hours_off[row] < SHOCK_ENDS_AFTER:
            return episode
        if self._untreated[row]:
            return None
        if self._recovered[row] and episode.sepsis and self._time[row] - episode.sepsis.knowable >= RECOVERED_AFTER:
            return Episode(episode.suspicion)
        return episode._replace(shock=None) if episode.shock and self._criteria.observed[self._first + row] else episode

    def _after_worsening(self, episode: Episode, row: int) -> Episode:
        if not episode.sepsis:
            if row in self._in_window:
                episode = self._septic(*self._in_window[row])
            elif not self._definition.window and self._points[row] >= DYSFUNCTION:
                well = np.flatnonzero(self._points[:row] < DYSFUNCTION)
                episode = self._septic(episode.suspicion, well[-1] + 1 if len(well) else 0, DYSFUNCTION)
                episode = episode._replace(sepsis_row=self._first + row)
        if episode.sepsis and not episode.shock:
            shock = self._criteria.shock(self._first + row, episode.sepsis.knowable)
            if shock:
                episode = episode._replace(shock=shock._replace(moment=when_all(shock.moment, episode.sepsis)))
        return episode

    def _septic(self, suspicion: Suspicion, row: int, points: float) -> Episode:
        organs = self._criteria.score.reached(points, self._first + row)
        happened = {
            "both": max(suspicion.time, organs.happened),
            "either": min(suspicion.time, organs.happened),
            "suspicion": suspicion.time,
        }[self._definition.onset]
        return Episode(suspicion, Moment(happened, max(suspicion.known, organs.knowable)), self._first + row)

    def _dysfunction_in_windows(self, pairs: list[Suspicion]) -> dict[int, tuple[Suspicion, int, float]]:
        """By the row that learns of it: the suspicion, the row of the dysfunction, and the points it took."""
        assert self._definition.window
        before, after = self._definition.window
        found: dict[int, tuple[Suspicion, int, float]] = {}
        for learned, pair in zip(self._rows_at([it.known for it in pairs]), pairs, strict=True):
            near = (self._time >= pair.time - before * HOUR) & (self._time <= pair.time + after * HOUR)
            rows = np.flatnonzero(near & self._eligible)
            points = self._points[rows]
            baseline = np.minimum.accumulate(points) if self._definition.baseline == "window-minimum" else 0 * points
            for hit in np.flatnonzero(points - baseline >= DYSFUNCTION)[:1]:
                found.setdefault(max(learned, rows[hit]), (pair, rows[hit], baseline[hit] + DYSFUNCTION))
        return found

    def _rows_at(self, times: list[float]) -> list[int]:
        return np.searchsorted(self._time, times).tolist()
