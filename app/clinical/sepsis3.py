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
from app.chart.grid import Grid
from app.chart.time import FOREVER, HOUR
from app.clinical.admission import latest_known, rows_of
from app.clinical.antimicrobials import Antimicrobials
from app.clinical.definitions import Sepsis3Definition
from app.clinical.infection import Suspicion, Suspicions, suspicions
from app.clinical.limits import LIMITS
from app.clinical.organs import Moment, OrganScore, when_all
from app.clinical.shock import ShockEvidence

DYSFUNCTION_POINTS: int = LIMITS["sepsis"]["dysfunction_points"]
SHOCK_ENDS_AFTER_HOURS: float = LIMITS["sepsis"]["shock_ends_after_hours"]
TREATMENT_ENDS_AFTER: float = LIMITS["sepsis"]["treatment_ends_after_hours"] * HOUR
RECOVERED_AFTER: float = LIMITS["sepsis"]["recovered_after_hours"] * HOUR


class State(IntEnum):
    """The states, from best to worst."""

    NO_SEPSIS = 0
    SUSPECTED_INFECTION = 1
    SEPSIS = 2
    SEPTIC_SHOCK = 3


class Episode(NamedTuple):
    """A suspected infection, and whether it has become sepsis or shock, with the evidence."""

    suspicion: Suspicion
    sepsis: Moment | None = None
    sepsis_row: int = -1  # the row whose organ scores met the definition
    shock: ShockEvidence | None = None

    @property
    def state(self) -> State:
        """Return the worst state that is met."""
        if self.shock:
            return State.SEPTIC_SHOCK
        return State.SEPSIS if self.sepsis else State.SUSPECTED_INFECTION


@dataclass(frozen=True)
class EpisodeCriteria:
    """What the episodes are made from, row by row."""

    grid: Grid
    score: OrganScore
    shock: Callable[[int, float], ShockEvidence | None]  # given a row, and when sepsis became knowable
    hours_off_support: Floats  # off vasopressors, or in a child since the last cardiovascular point
    observed: Bools  # vital signs are still being charted

    @cached_property
    def last_known(self) -> Floats:
        """Return the points above baseline, with each organ that is no longer measured at what it last was."""
        return filled(self.grid.carried(np.array(list(self.score.acute_points.values())))).sum(axis=0)


@dataclass(frozen=True)
class Episodes:
    """Each row's episode."""

    at: list[Episode | None]
    state: Ints
    last_dose: Floats  # of a systemic antibiotic; -inf before the first

    @cached_property
    def runs(self) -> list[tuple[slice, Episode]]:
        """Return each stretch of rows over which an episode stays the same."""
        runs, row = [], 0
        for _, run in groupby(self.at, key=id):
            first, row = row, row + len(list(run))
            if episode := self.at[first]:
                runs.append((slice(first, row), episode))
        return runs

    @cached_property
    def times(self) -> dict[str, Floats]:
        """Return, by row, when each step of the current episode happened and became knowable; NaN before it."""
        names = ("suspected_at", "sepsis_onset", "sepsis_knowable", "shock_onset", "shock_knowable")
        times = np.full((len(self.at), len(names)), np.nan)
        never = Moment(np.nan, np.nan)
        for rows, episode in self.runs:
            shock = episode.shock.moment if episode.shock else never
            times[rows] = episode.suspicion.time, *(episode.sepsis or never), *shock
        return dict(zip(names, times.T, strict=True))


def episodes(
    grid: Grid,
    definition: Sepsis3Definition,
    antimicrobials: list[Antimicrobials],
    criteria_of: Callable[[int], EpisodeCriteria],
) -> Episodes:
    """Find every stay's episodes.

    `criteria_of` gives a stay's criteria, and is called only if infection is suspected.
    """
    found: list[Episode | None] = [None] * len(grid)
    state = np.zeros(len(grid), dtype=np.int64)
    last_dose = np.full(len(grid), -FOREVER)
    for index, stay in enumerate(grid.stays):
        if not (stay.chart.antibiotics or stay.chart.diagnoses or stay.chart.judgements):
            continue
        rows = rows_of(grid, index)
        suspected = suspicions(stay, antimicrobials[index], definition)
        doses = ((use.known, use.time) for use in suspected.treatment if use.given)
        last_dose[rows] = latest_known(grid.time[rows], doses)
        if suspected.found:
            found[rows] = _StayWalk(rows, definition, criteria_of(index), suspected).run()
            state[rows] = [episode.state if episode else State.NO_SEPSIS for episode in found[rows]]
    return Episodes(found, state, last_dose)


class _Dysfunction(NamedTuple):
    """Organ dysfunction that makes a suspicion sepsis."""

    suspicion: Suspicion
    row: int  # counted from the admission
    points: float  # the score that had to be reached


class _StayWalk:
    """The state machine of one stay, run from its first row to its last. Rows are counted from the admission."""

    def __init__(
        self, rows: slice, definition: Sepsis3Definition, criteria: EpisodeCriteria, suspected: Suspicions
    ) -> None:
        self._definition, self._criteria, self._suspicions = definition, criteria, suspected.found
        self._first = rows.start
        self._time, self._points = criteria.grid.time[rows], filled(criteria.score.acute_total[rows])
        self._hours_off: list[float] = criteria.hours_off_support[rows].tolist()
        self._eligible = criteria.grid.in_stay[rows] | (definition.antibiotics != "prescribed-in-stay")

        self._learned_at: list[int] = self._time.searchsorted(
            [suspicion.known for suspicion in suspected.found]
        ).tolist()
        self._learned: dict[int, Suspicion] = {}  # the earliest that each row learns of
        for row, suspicion in zip(self._learned_at, suspected.found, strict=True):
            if row not in self._learned and suspicion.withdrawn > self._time[row]:
                self._learned[row] = suspicion
        self._in_window = self._dysfunction_in_windows() if definition.window else {}

        # Missing data never ends an episode: it ends only while vital signs are charted, and
        # an organ that is no longer measured keeps its last score.
        treated = [(use.known, use.until) for use in (*suspected.treatment, *suspected.qualifying)]
        declared = [(suspicion.known, suspicion.known) for suspicion in suspected.found if suspicion.antibiotic is None]
        may_end = criteria.observed[rows] & definition.episodes_end
        self._untreated = may_end & (self._time - latest_known(self._time, treated + declared) >= TREATMENT_ENDS_AFTER)
        failing = criteria.last_known[rows] >= DYSFUNCTION_POINTS
        better_since = np.maximum.accumulate(np.where(failing, np.append(self._time[1:], FOREVER), 0))
        self._recovered = may_end & (self._time - better_since >= RECOVERED_AFTER)

    def run(self) -> list[Episode | None]:
        """Return the episode of each row."""
        history: list[Episode | None] = []
        episode = None
        for row, now in enumerate(self._time.tolist()):
            if episode and not episode.sepsis and episode.suspicion.withdrawn <= now:
                episode = self._on_other_grounds(episode.suspicion, now)
            if episode is None and row in self._learned:
                episode = Episode(self._learned[row])
            if episode:
                episode = self._after_improvement(episode, row)
            if episode:
                episode = self._after_worsening(episode, row)
            history.append(episode)
        return history

    def _on_other_grounds(self, withdrawn: Suspicion, now: float) -> Episode | None:
        """Go on from another suspicion, if there is one, when the antibiotic has turned out to be prophylaxis."""
        others = (other for other in self._suspicions if withdrawn.known <= other.known <= now < other.withdrawn)
        return next(map(Episode, others), None)

    def _after_improvement(self, episode: Episode, row: int) -> Episode | None:
        """Step down from shock or sepsis, or end the episode, as far as this row allows."""
        if episode.sepsis and self._hours_off[row] < SHOCK_ENDS_AFTER_HOURS:
            return episode
        if self._untreated[row]:
            return None
        if self._recovered[row] and episode.sepsis and self._time[row] - episode.sepsis.knowable >= RECOVERED_AFTER:
            return Episode(episode.suspicion)
        return episode._replace(shock=None) if episode.shock and self._criteria.observed[self._first + row] else episode

    def _after_worsening(self, episode: Episode, row: int) -> Episode:
        """Step up to sepsis, and then to shock, if this row meets their criteria."""
        if not episode.sepsis:
            if row in self._in_window:
                episode = self._septic(self._in_window[row])
            elif not self._definition.window and self._points[row] >= DYSFUNCTION_POINTS:
                well = np.flatnonzero(self._points[:row] < DYSFUNCTION_POINTS)
                failing_from = well[-1] + 1 if len(well) else 0
                episode = self._septic(_Dysfunction(episode.suspicion, failing_from, DYSFUNCTION_POINTS))
                episode = episode._replace(sepsis_row=self._first + row)
        if episode.sepsis and not episode.shock:
            shock = self._criteria.shock(self._first + row, episode.sepsis.knowable)
            if shock:
                episode = episode._replace(shock=shock._replace(moment=when_all(shock.moment, episode.sepsis)))
        return episode

    def _septic(self, dysfunction: _Dysfunction) -> Episode:
        suspicion, row, points = dysfunction
        organs = self._criteria.score.reached(points, self._first + row)
        happened = {
            "both": max(suspicion.time, organs.happened),
            "either": min(suspicion.time, organs.happened),
            "suspicion": suspicion.time,
        }[self._definition.onset]
        return Episode(suspicion, Moment(happened, max(suspicion.known, organs.knowable)), self._first + row)

    def _dysfunction_in_windows(self) -> dict[int, _Dysfunction]:
        """Return the first dysfunction in each suspicion's window, by the row that learns of both."""
        assert self._definition.window
        before, after = self._definition.window
        found: dict[int, _Dysfunction] = {}
        for learned, suspicion in zip(self._learned_at, self._suspicions, strict=True):
            near = (self._time >= suspicion.time - before * HOUR) & (self._time <= suspicion.time + after * HOUR)
            rows = np.flatnonzero(near & self._eligible)
            points = self._points[rows]
            from_minimum = self._definition.baseline == "window-minimum"
            baseline = np.minimum.accumulate(points) if from_minimum else np.zeros(len(rows))
            risen = points - baseline >= DYSFUNCTION_POINTS
            if risen.any():
                first = risen.argmax()
                dysfunction = _Dysfunction(suspicion, rows[first], baseline[first] + DYSFUNCTION_POINTS)
                found.setdefault(max(learned, rows[first]), dysfunction)
        return found
