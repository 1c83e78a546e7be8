"""Septic shock's own criteria, and hypoperfusion whatever its cause."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.clinical.limits import LIMITS
from app.clinical.organs import Moment
from app.terminology.catalog import VASOPRESSORS

LACTATE_RAISED: float = LIMITS["perfusion"]["raised_lactate_mmol_per_l"]
LACTATE_HIGH: float = LIMITS["perfusion"]["high_lactate_mmol_per_l"]
LACTATE_HOURS: int = LIMITS["perfusion"]["lactate_counts_for_hours"]
LOW_MAP: float = LIMITS["perfusion"]["low_map_mmhg"]


class ShockEvidence(NamedTuple):
    """When shock began, and what showed it."""

    moment: Moment
    row: int
    lactate: float | None = None  # these three are the adult criteria
    lactate_drawn: float | None = None
    vasopressor: str | None = None


def hours_off_vasopressors(grid: Grid) -> Floats:
    """Return 0 while a vasopressor runs, and inf if none has."""
    return (grid.time - grid.spans(*VASOPRESSORS).last_running(grid.stay, grid.time)) / HOUR


def recent_lactate(grid: Grid) -> Floats:
    """Return the latest lactate for as long as it counts, and NaN after that."""
    return np.where(grid.age_hours("lactate") <= LACTATE_HOURS, grid.value("lactate"), np.nan)


def hypoperfusion(grid: Grid, on_vasopressor: Bools) -> Bools:
    """Return True for a high lactate, or a raised one with a low pressure or a vasopressor."""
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
        """Look for shock at any moment since the row before, so that what was shock at 10:20 still is at 11:00."""
        if not self._possible[row]:
            return None
        grid, raised, infusions = self._grid, self._raised, self._vasopressors
        stay, now = grid.stay[row], grid.time[row]
        since = max(grid.time[row - 1] if grid.step[row] else now - HOUR, septic_from)
        running = np.flatnonzero((infusions.stay == stay) & (infusions.start <= now) & (infusions.end >= since))
        recent = (raised.time >= since - LACTATE_HOURS * HOUR) & (raised.known <= now)
        for result in np.flatnonzero((raised.stay == stay) & recent):
            drawn, known = float(raised.time[result]), float(raised.known[result])
            for span in running:
                start = float(infusions.start[span])
                if max(since, known, start) <= min(now, drawn + LACTATE_HOURS * HOUR, infusions.end[span]):
                    moment = Moment(max(drawn, start), max(known, start))
                    return ShockEvidence(moment, row, float(raised.value[result]), drawn, str(infusions.concept[span]))
        return None
