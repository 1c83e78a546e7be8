"""Septic shock's own criteria, and hypoperfusion whatever its cause."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.clinical.organs import Moment
from app.terminology.catalog import VASOPRESSORS

LACTATE_RAISED = 2.0  # mmol/L
LACTATE_HIGH = 4.0
LACTATE_HOURS = 6  # how long a result speaks for
LOW_MAP = 65.0


class ShockEvidence(NamedTuple):
    moment: Moment
    row: int
    lactate: float | None = None  # these three are the adult criteria
    lactate_drawn: float | None = None
    vasopressor: str | None = None


def hours_off_vasopressors(grid: Grid) -> Floats:
    """0 while one runs, infinite if none has."""
    return (grid.time - grid.spans(*VASOPRESSORS).last_running(grid.stay, grid.time)) / HOUR


def recent_lactate(grid: Grid) -> Floats:
    return np.where(grid.age_hours("lactate") <= LACTATE_HOURS, grid.value("lactate"), np.nan)


def hypoperfusion(grid: Grid, on_vasopressor: Bools) -> Bools:
    """By the latest lactate, so that it clears when the lactate does."""
    lactate = recent_lactate(grid)
    hypotensive = (grid.value("map") < LOW_MAP) & (grid.age_hours("map") <= LACTATE_HOURS)
    return (lactate >= LACTATE_HIGH) | ((lactate > LACTATE_RAISED) & (on_vasopressor | hypotensive))


class ShockCriteria:
    """A vasopressor running while a lactate over 2, drawn within 6 h, is known."""

    def __init__(self, grid: Grid, hours_off: Floats, resuscitated: Bools | None) -> None:
        self._grid = grid
        lactate = grid.series("lactate")
        self._raised = lactate.where(lactate.value > LACTATE_RAISED)
        self._vasopressors = grid.spans(*VASOPRESSORS)
        self._possible = (hours_off <= 1) & ~np.isnan(grid.hold(self._raised, LACTATE_HOURS + 1).value)
        if resuscitated is not None:
            self._possible &= resuscitated

    def met(self, row: int, septic_from: float) -> ShockEvidence | None:
        """At any moment since the row before, so that what was shock at 10:20 is still shock at 11:00."""
        if not self._possible[row]:
            return None
        grid, raised, infusions = self._grid, self._raised, self._vasopressors
        stay, now = grid.stay[row], grid.time[row]
        since = max(grid.time[row - 1] if grid.step[row] else now - HOUR, septic_from)
        running = np.flatnonzero((infusions.stay == stay) & (infusions.start <= now) & (infusions.end >= since))
        for it in np.flatnonzero((raised.stay == stay) & (raised.known <= now)):
            drawn, known = float(raised.time[it]), float(raised.known[it])
            for span in running:
                start = float(infusions.start[span])
                if max(since, known, start) <= min(now, drawn + LACTATE_HOURS * HOUR, infusions.end[span]):
                    moment = Moment(max(drawn, start), max(known, start))
                    return ShockEvidence(moment, row, float(raised.value[it]), drawn, str(infusions.concept[span]))
        return None
