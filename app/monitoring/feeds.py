"""Detects a concept that has stopped arriving, or has begun to arrive in another unit of measure."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median, quantiles
from typing import Literal

from msgspec import Struct

from app.chart import doubt_wording
from app.chart.time import DAY, HOUR
from app.monitoring.digest import Hour
from app.monitoring.stays import Feed, StaySummary, is_leap
from app.terminology.catalog import MEASUREMENTS

LEARNS_FROM = 14 * DAY
LEARNS_FOR_HOURS = 72  # before any feed can be called silent

SHORTEST_SILENCE = 3  # hours, beyond one and a half times a usual day's longest
FEWEST_MISSED = 24  # real results come in clusters: a small unit does go a dozen short by chance
FEWEST_TO_RECOVER = 3
CHANCE_OF_NO_NEED = 1e-4  # that none of the patients here happens to need the concept

LATEST = 2 * DAY  # the values that are judged; older ones say what is usual
PATIENTS_JUDGED = 10
FEWEST_USUAL = 10
TAIL = 0.1
CHANCE_OF_ODD = 2e-5  # five patients of five, or seven of ten
FEWEST_LEAPS = 4


class Usual(Struct, frozen=True):
    """A concept's usual range at this site.

    Nine patients in ten stay above `low` through their first day, and nine in ten below `high`.
    """

    low: float
    middle: float
    high: float
    set_aside: float  # the share who have a value set aside


class Fault(Struct, frozen=True):
    """A feed that has gone silent or changed unit."""

    concept: str
    kind: Literal["silent", "unit"]
    since: float
    text: str
    usual: Usual | None = None  # frozen when the fault began, or faulty values would in time become the usual ones

    @property
    def topic(self) -> str:
        """Return the topic of the operational alert that this fault raises."""
        return f"feed{self.kind}:{self.concept}"


def faults(
    standing: Mapping[str, Fault], hours: Sequence[Hour], stays: Sequence[StaySummary], now: float
) -> Iterator[Fault]:
    """Yield the faults that hold after this hour: earlier ones that have not recovered, and new ones."""
    for concept in MEASUREMENTS:
        fault = standing.get(concept)
        if fault is None or _has_recovered(fault, hours, stays, now):
            fault = _change_of_unit(concept, stays, now) or _silence(concept, hours, stays, now)
        if fault:
            yield fault


def _has_recovered(fault: Fault, hours: Sequence[Hour], stays: Sequence[StaySummary], now: float) -> bool:
    if fault.usual is None:
        return sum(it.arrivals.get(fault.concept, 0) for it in hours if it.end > fault.since) >= FEWEST_TO_RECOVER
    latest = _latest(fault.concept, stays, now)
    odd = [it for it in latest if it.value is None or not _is_usual(it.value, fault.usual)]
    return len(latest) >= FEWEST_TO_RECOVER and len(odd) <= len(latest) / 3


def _silence(concept: str, hours: Sequence[Hour], stays: Sequence[StaySummary], now: float) -> Fault | None:
    """Return a fault if the concept has been absent for longer than chance explains.

    `hours` holds only hours in which polls succeeded, so an outage of the EHR is never taken for silence.
    """
    arrivals = [it.arrivals.get(concept, 0) for it in hours]
    heard = max((number + 1 for number, count in enumerate(arrivals) if count), default=0)
    before, silent = hours[:heard], hours[heard:]
    if len(before) < LEARNS_FOR_HOURS or len(silent) < 1.5 * _usual_pause(arrivals[:heard]) + SHORTEST_SILENCE:
        return None
    patient_hours = sum(it.patients for it in before)
    missed = sum(arrivals) / patient_hours * sum(it.patients for it in silent)
    need = min(sum(it.charted.get(concept, 0) for it in before) / patient_hours, 0.9)
    patients = len({it.patient for it in stays if it.last_at > before[-1].end})
    if missed < FEWEST_MISSED or (1 - need) ** patients > CHANCE_OF_NO_NEED:
        return None
    label = MEASUREMENTS[concept].label
    text = f"{label} has stopped arriving: none in the unit for {len(silent)} h, when {missed:.0f} were expected"
    return Fault(concept, "silent", now, text + _likely_cause(concept, stays, before[-1].end))


def _likely_cause(concept: str, stays: Sequence[StaySummary], since: float) -> str:
    """Return a clause on the entries that have arrived unusable in a concept's place, if any have."""
    latest = (stay.doubted[concept] for stay in stays if concept in stay.doubted)
    for reason, patients in Counter(reason for reason, time in latest if time > since - DAY).most_common(1):
        return f"; {patients} of the patients have entries that may be it, unused: {doubt_wording.describe(reason)}"
    return ""


def _usual_pause(arrivals: Sequence[int]) -> float:
    """Return the median of each day's longest pause, in hours.

    Labs come in rounds, so pauses are normal. The median is not thrown by an earlier outage.
    """
    waits = list(accumulate(arrivals, lambda waited, count: 0 if count else waited + 1, initial=0))[1:]
    return median(max(waits[start : start + 24]) for start in range(0, len(waits), 24))


def _change_of_unit(concept: str, stays: Sequence[StaySummary], now: float) -> Fault | None:
    latest = _latest(concept, stays, now)
    suspects = sum(it.value is None or it.leapt_at > now - LATEST for it in latest)
    if suspects < FEWEST_LEAPS or (usual := _usual(concept, stays, now)) is None:
        return None
    about = MEASUREMENTS[concept]
    values = [it.value for it in latest if it.value is not None]
    set_aside = len(latest) - len(values)
    factor = median(values) / usual.middle if values else 1
    # A run of very ill patients is far from the usual too, but their values did not all leap there.
    leaps = sum(it.leapt_at > now - LATEST and (it.leap > 1) == (factor > 1) for it in latest)
    shifted = 0
    # A score, or a quantity with a sign, has no other unit to be multiplied into.
    if about.range[0] >= 0 and not about.answers and is_leap(factor) and leaps + set_aside >= FEWEST_LEAPS:
        shifted = sum(it > usual.high if factor > 1 else it < usual.low for it in values)
    # Both count together, since a wrong unit takes some values out of the plausible range and leaves others in.
    if _binomial_tail(set_aside + shifted, len(latest), max(TAIL, usual.set_aside)) > CHANCE_OF_ODD:
        return None
    if shifted > set_aside:
        sign = f"values are about {float(f'{factor:.2g}'):g} times the usual"
    else:
        sign = "values are being set aside, as implausible or in an unknown unit"
    return Fault(concept, "unit", now, f"{about.label} may have changed unit: across the unit, {sign}", usual)


def _latest(concept: str, stays: Sequence[StaySummary], now: float) -> list[Feed]:
    """Return this concept's feed for each of the patients who most recently had a value."""
    here = sorted((it for it in stays if it.last_at > now - LATEST), key=lambda it: it.last_at)
    feeds = {it.patient: it.feeds[concept] for it in here if concept in it.feeds}.values()
    heard = [(it.arrived_at, it) for it in feeds if it.arrived_at and it.arrived_at > now - LATEST and it.value != 0]
    heard.sort(key=lambda it: -it[0])
    return [it for number, (at, it) in enumerate(heard) if number < PATIENTS_JUDGED or at > now - HOUR]


def _usual(concept: str, stays: Sequence[StaySummary], now: float) -> Usual | None:
    feeds = [it.feeds[concept] for it in stays if concept in it.feeds and it.first_at < now - LATEST - DAY]
    ranges = [(it.low, it.high) for it in feeds if it.low and it.high]
    if len(ranges) < FEWEST_USUAL:
        return None
    lows, highs = (quantiles(it, n=round(1 / TAIL), method="inclusive") for it in zip(*ranges, strict=True))
    middle = median(math.sqrt(low * high) for low, high in ranges)
    return Usual(lows[0], middle, highs[-1], sum(it.any_set_aside for it in feeds) / len(feeds))


def _is_usual(value: float, usual: Usual) -> bool:
    return usual.low <= value <= usual.high or not is_leap(value / usual.middle)


def _binomial_tail(count: int, patients: int, chance: float) -> float:
    """Return the chance of `count` or more among `patients`, or 1 if that is no more than expected."""
    if count <= patients * chance:
        return 1
    from scipy.special import bdtrc  # slow to import, and most processes never come here

    return float(bdtrc(count - 1, patients, chance))
