"""The kinds of answer about time since infection, and how the paper's method derives one from a match."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from app.chart.arrays import Bools, Floats, Ints
from app.predictors.onset.library import Matches

KINDS = ("not-estimated", "estimate", "at-least", "no-close-match")
NOT_ESTIMATED, ESTIMATE, AT_LEAST, NO_CLOSE_MATCH = range(len(KINDS))

# The errors differ by how long before suspicion the neighbour puts the infection, so each band has its own margins.
LEAD_BANDS = (0, 12, 24)  # hours
UNSUSPECTED = len(LEAD_BANDS) + 1  # the band of a patient with no suspected infection


class Onsets(NamedTuple):
    """Each row's hours since the infection began, with their interval; NaN where there is no estimate."""

    hours: Floats
    low: Floats
    high: Floats
    kind: Ints  # an index into KINDS
    at: Floats  # the time of onset; NaN for the paper's method, which estimates again every hour

    @classmethod
    def unknown(cls, rows: int) -> "Onsets":
        """Return that many rows with no estimate."""
        hours, low, high, at = np.full((4, rows), np.nan)
        return cls(hours, low, high, np.full(rows, NOT_ESTIMATED), at)


class Tolerances(Struct, frozen=True):
    """The limits of a close match, and the width of the interval around an estimate."""

    farthest: list[float]  # the greatest distance that counts as close, for a query of 1 to 4 points
    margins: list[tuple[float, float]]  # hours below and above the estimate, by band


def band_of(matched: Floats, since_suspicion: Floats) -> Ints:
    """Return the band whose margins each match takes."""
    lead = matched - since_suspicion
    return np.where(np.isnan(lead), UNSUSPECTED, np.digitize(lead, LEAD_BANDS, right=True))


def is_close(matches: Matches, farthest: list[float]) -> Bools:
    """Mark the matches that are close enough to use."""
    return matches.distance <= np.array(farthest)[matches.points - 1]


def answer(matches: Matches, since_suspicion: Floats, range_hours: float, tolerances: Tolerances) -> Onsets:
    """Turn matches into answers, none of which is less than the time since suspicion.

    `since_suspicion` is NaN where no infection is suspected. `range_hours` is the library's last time point.
    """
    at_least = np.fmax(since_suspicion, 0)
    below, above = np.array(tolerances.margins)[band_of(matches.hours, since_suspicion)].T
    hours = np.maximum(matches.hours, at_least)
    beyond_range = at_least >= range_hours
    low = np.where(beyond_range, at_least, np.maximum(hours - below, at_least))
    kind = np.select(
        [beyond_range, matches.points == 0, ~is_close(matches, tolerances.farthest), hours >= range_hours],
        [AT_LEAST, NOT_ESTIMATED, NO_CLOSE_MATCH, AT_LEAST],
        ESTIMATE,
    )
    # A neighbour at the library's edge can be as wrong as any other: "at least" claims only the interval's lower end.
    low = np.where((kind == ESTIMATE) | (kind == AT_LEAST), low, np.nan)
    high = np.where(kind == ESTIMATE, hours + above, np.nan)
    return Onsets(np.where(kind == ESTIMATE, hours, low), low, high, kind, np.full(len(kind), np.nan))
