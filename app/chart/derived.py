"""Measurements that are worked out from others where they were not charted, such as the MAP from its two pressures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, argmax_by, expand_ranges, pick, pick_index
from app.chart.series import Readings, Series
from app.chart.time import HOUR


class Derivation(NamedTuple):
    """How a concept follows from its parts. The result has the time of the first part."""

    parts: tuple[str, ...]
    formula: Callable[..., Floats]
    decimals: int = 1
    within: float = 0  # seconds by which another part's time may differ from the first's


DERIVATIONS = {
    "map": Derivation(("sbp", "dbp"), lambda systolic, diastolic: systolic * (1 / 3) + diastolic * (2 / 3)),
    "gcs": Derivation(("gcs_eye", "gcs_verbal", "gcs_motor"), lambda eye, verbal, motor: eye + verbal + motor),
    # A differential may be stamped a little apart from the count of the same tube.
    "neutrophils": Derivation(
        ("neutrophils_percent", "wbc"), lambda percent, count: percent / 100 * count, decimals=2, within=2 * HOUR
    ),
}


def with_derived(charted: Series, parts: Sequence[Series], derivation: Derivation) -> Series:
    """Return the charted readings, with a derived one wherever there are all the parts and no charted reading.

    A derived reading is known when the last of its parts is. With nothing to add, `charted` itself is returned.
    """
    anchor, *others = parts
    if not len(anchor) or _charted_together(anchor, charted):
        return charted
    if len(charted):
        anchor = anchor.where(_lacks_reading(charted, anchor))
    if not len(anchor):
        return charted
    companions = [_companions(part, anchor, derivation.within) for part in others]
    value = derivation.formula(anchor.value, *(readings.value for readings in companions))
    known = np.fmax.reduce([anchor.known, *(readings.known for readings in companions)])
    derived = Series(anchor.stay, anchor.time, known, value.round(derivation.decimals))
    complete = ~np.isnan(value)
    return charted.merged(derived.where(complete & _lacks_reading(charted, derived) if len(charted) else complete))


def _lacks_reading(charted: Series, events: Series) -> Bools:
    """Return True for each event that became known before any charted reading of its moment did."""
    reading = charted.known_by(charted.latest(events.stay, events.time), events.known)
    return pick(charted.time, reading) != events.time


def _charted_together(one: Series, other: Series) -> bool:
    """Return True if two series have exactly the same moments, one reading at each, which became known together."""
    if len(one) != len(other):
        return False
    same = (one.time == other.time) & (one.known == other.known) & (one.stay == other.stay)
    return bool(same.all() and (one.time[1:] != one.time[:-1]).all())


def _companions(part: Series, anchor: Series, within: float) -> Readings:
    """Return the part's reading at each of the anchor's moments, give or take `within`.

    Of two (cuff and line) it is the first to be known, so that a later one does not undo what was worked out from it.
    Of two that are known by then, it is the nearer in time.
    """
    if _charted_together(part, anchor) and not within:
        return part.readings
    first = part.position(anchor.stay, anchor.time - within, "left")
    owner, index = expand_ranges(first, part.position(anchor.stay, anchor.time + within))
    if within:
        nearest_last = np.argsort(-np.abs(part.time[index] - anchor.time[owner]), kind="stable")
        owner, index = owner[nearest_last], index[nearest_last]
    first_known = argmax_by(owner, -np.maximum(part.known[index], anchor.known[owner]), len(anchor))
    return part.readings.at(pick_index(index, first_known))
