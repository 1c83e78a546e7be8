"""When the sepsis bundle starts, and starts again: last week's care does not treat today's deterioration."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, filled
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.clinical.facts import CareFacts
from app.clinical.limits import LIMITS
from app.clinical.organs import Moment
from app.clinical.sepsis3 import DYSFUNCTION_POINTS, Episodes
from app.clinical.shock import LOW_MAP

_LIMITS = LIMITS["bundle"]
_RESTARTS_AFTER = _LIMITS["restarts_after_hours"] * HOUR
_ROWS_IN_A_DAY = 25  # now, and the 24 hours before


class BundleClock(NamedTuple):
    """One start of the bundle, and the rows that it governs."""

    stay: int
    rows: slice
    start: Moment
    in_shock: bool
    previous: "BundleClock | None"  # the clock of the row before, if this one takes over its deadlines
    shown_from: float  # the start that a card gives, which a restart soon afterwards does not move


@dataclass(frozen=True)
class PatientCondition:
    """How each row's patient is doing, as far as the bundle cares."""

    grid: Grid
    child: Bools
    hours_off_vasopressors: Floats
    hypoperfusion: Bools
    acute_points: dict[str, Floats]

    @cached_property
    def abnormal_temperature(self) -> Bools:
        """Return True with a fever or hypothermia."""
        celsius = self.grid.value("temperature")
        return np.asarray((celsius > _LIMITS["fever_above_celsius"]) | (celsius < _LIMITS["hypothermia_below_celsius"]))

    @cached_property
    def circulation_failing(self) -> Bools:
        """Return True with hypoperfusion or a vasopressor."""
        return np.asarray(self.hypoperfusion | (self.hours_off_vasopressors == 0))

    @cached_property
    def unwell(self) -> Bools:
        """Return True with an abnormal temperature or circulation."""
        low_pressure = (self.grid.value("map") < LOW_MAP) & ~self.child
        return self.abnormal_temperature | self.circulation_failing | low_pressure

    @cached_property
    def organs_worsening(self) -> Bools:
        """Return True where the organs together score 2 points or more above their best of the last day."""
        day = self.grid.history(np.array(list(self.acute_points.values())), _ROWS_IN_A_DAY)
        return np.asarray(filled(day[0] - day.min(axis=0)).sum(axis=0) >= DYSFUNCTION_POINTS)


def start_clocks(grid: Grid, episodes: Episodes, facts: CareFacts, condition: PatientCondition) -> list[BundleClock]:
    """Start a clock at sepsis, at each entry into shock, and at each restart that `_Restarts` finds."""
    found: list[BundleClock] = []
    restarts = _Restarts(grid, facts, condition)
    for rows, episode in episodes.runs:
        if not episode.sepsis:
            continue
        stay, in_shock = int(grid.stay[rows.start]), bool(episode.shock)
        last = found[-1] if found and (found[-1].stay, found[-1].rows.stop) == (stay, rows.start) else None
        if last and not in_shock:
            found[-1] = last._replace(rows=slice(last.rows.start, rows.stop))
        else:
            start = episode.shock.moment if episode.shock else episode.sepsis
            shown_from = _shown_from(start.knowable, last.shown_from if last else episode.sepsis.knowable)
            found.append(BundleClock(stay, rows, start, in_shock, last, shown_from))

        for row in restarts.candidates(rows, found[-1].start.knowable):
            clock, time = found[-1], float(grid.time[row])
            if row > clock.rows.start and restarts.applies(row, time - clock.start.knowable):
                found[-1] = ended = clock._replace(rows=slice(clock.rows.start, row))
                shown_from = _shown_from(time, clock.shown_from)
                found.append(BundleClock(stay, slice(row, rows.stop), Moment(time, time), in_shock, ended, shown_from))
    return found


def _shown_from(start: float, earlier: float) -> float:
    """Return the start to show: that of the earlier clock, if this one starts soon after it."""
    return earlier if start - earlier <= _LIMITS["same_resuscitation_hours"] * HOUR else start


class _Restarts:
    """The rows at which a clock may start again, short of new shock."""

    def __init__(self, grid: Grid, facts: CareFacts, condition: PatientCondition) -> None:
        self._grid, self._facts, self._condition = grid, facts, condition

    def candidates(self, rows: slice, since: float) -> list[int]:
        """Return, in order, those of these rows that may restart a clock that began at `since`."""
        possible = self._treatment_became_inadequate[rows]
        if self._grid.time[rows.stop - 1] - since > _RESTARTS_AFTER:
            possible = possible | self._relapse_or_confirmation[rows]
        return [rows.start + place for place in np.flatnonzero(possible).tolist()]

    def applies(self, row: int, clock_age: float) -> bool:
        """Return True if the row restarts a clock that is so many seconds old."""
        if clock_age > _RESTARTS_AFTER:
            return bool(self._relapse_or_confirmation[row])
        return bool(self._treatment_became_inadequate[row])

    @cached_property
    def _inadequately_treated(self) -> Bools:
        """Return True where the circulation is failing and the only treatment is oral or antiviral."""
        at_risk = self._condition.circulation_failing & self._facts.antibiotic_given
        return at_risk & ~self._facts.antibiotic_injected if at_risk.any() else at_risk

    @cached_property
    def _treatment_became_inadequate(self) -> Bools:
        """Return True at the first row of each spell of inadequate treatment."""
        return _begins(self._inadequately_treated)

    @cached_property
    def _relapse_or_confirmation(self) -> Bools:
        """Return True at a relapse, or when a clinician confirms an infection.

        A relapse is a patient with no adequate antibiotic who comes to look both infected and worse.
        """
        grid, facts, condition = self._grid, self._facts, self._condition
        just_cultured = grid.time - facts.blood_culture_at <= _LIMITS["new_culture_hours"] * HOUR
        relapsed = (condition.abnormal_temperature | just_cultured) & (
            self._inadequately_treated | ~facts.antibiotic_given
        )
        if relapsed.any():
            relapsed &= condition.circulation_failing | condition.organs_worsening
        restarts = _begins(relapsed)
        for index, stay in enumerate(grid.stays):
            for judgement in stay.chart.judgements:
                if judgement.kind == "infection" and judgement.time <= stay.end:
                    restarts[grid.row_at(np.array([index]), np.array([judgement.time]))] = True
        return restarts


def _begins(holds: Bools) -> Bools:
    """Return True where something holds that did not in the row before."""
    return holds & ~np.concatenate(([False], holds[:-1]))
