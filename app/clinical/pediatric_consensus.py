"""Sepsis by the 2005 pediatric consensus (Goldstein et al.), timed as the pediatric ICU model's paper times it.

An event is a blood culture with SIRS in the 12 h before it and a parenteral antibiotic in the 6 h after it.
This is a label to learn from. A child's state is set by Phoenix, which replaced it in 2024.
"""

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.series import Series
from app.chart.time import DAY, FOREVER, HOUR
from app.clinical import pediatric_sirs
from app.clinical.antimicrobials import treating_infection
from app.clinical.limits import LIMITS

SIRS_WITHIN = LIMITS["pediatric_consensus"]["sirs_before_culture_hours"] * HOUR
ANTIBIOTIC_WITHIN = LIMITS["pediatric_consensus"]["antibiotic_after_culture_hours"] * HOUR
RESOLVES_AFTER = LIMITS["pediatric_consensus"]["resolves_after_days"] * DAY


def events(grid: Grid) -> Series:
    """Find each event, at the time of its culture, and known once all three of its parts were."""
    found = []
    cultured = [(index, stay) for index, stay in enumerate(grid.stays) if stay.chart.cultures]
    sirs_rows = np.flatnonzero(pediatric_sirs.met(grid)) if cultured else np.empty(0, dtype=np.int64)
    for index, stay in cultured:
        doses = [use for use in treating_infection(stay) if use.given and use.route == "parenteral"]
        for culture in sorted(drawn for drawn in stay.chart.cultures if drawn.kind == "blood_culture"):
            # The fever that prompts a culture is often in no row until the next whole hour.
            first, last = grid.row_at(np.full(2, index), np.array([culture.time - SIRS_WITHIN, culture.time]))
            in_time = (sirs_rows >= first) & (sirs_rows <= last) & (grid.time[sirs_rows] < culture.time + HOUR)
            sirs = grid.time[sirs_rows[in_time & (grid.stay[sirs_rows] == index)]].min(initial=FOREVER)
            treated = min(
                (dose.known for dose in doses if 0 <= dose.time - culture.time <= ANTIBIOTIC_WITHIN), default=FOREVER
            )
            if (known := max(culture.known, sirs, treated)) <= stay.end:
                found.append((index, culture.time, known))
    owner, time, known_at = np.array(found).reshape(-1, 3).T
    return Series(owner.astype(np.int64), time, known_at, np.ones(len(time)))


def resolving(grid: Grid, found: Series) -> Bools:
    """Return True for the rows that know of an event in their last 14 days."""
    return ~np.isnan(grid.hold(found, RESOLVES_AFTER / HOUR).value)


def label(grid: Grid) -> tuple[Floats, Bools]:
    """Return the time of each stay's first new event (inf with none), and the uncensored rows before it.

    This uses hindsight. Time on ECMO is censored, and so are the 14 days after any event, even one before the stay.
    """
    found = events(grid)
    new = np.ones(len(found), dtype=bool)
    new[1:] = (np.diff(found.stay) > 0) | (np.diff(found.time) > RESOLVES_AFTER)
    new &= found.time > np.array([stay.start for stay in grid.stays])[found.stay]
    onset = np.full(len(grid.stays), FOREVER)
    np.minimum.at(onset, found.stay[new], found.time[new])
    censored = resolving(grid, Series(found.stay, found.time, found.time, found.value)) | grid.running("ecmo")
    return onset, ~censored & (grid.time < onset[grid.stay])
