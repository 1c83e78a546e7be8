"""Detects a concept that has stopped arriving, or has begun to arrive in another unit of measure."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from statistics import median, quantiles
from typing import Literal

from msgspec import Struct

from app.chart import doubt_wording
from app.chart.time import DAY, HOUR
from app.monitoring.stays import FeedSummary, StaySummary, is_jump
from app.monitoring.summarise import HourCounts
from app.terminology.catalog import MEASUREMENTS

# Silence
LEARNS_FROM = 14 * DAY
LEARNS_FOR_HOURS = 72  # before any feed can be called silent
PAUSE_FACTOR = 1.5  # a silence must last this many times the usual longest pause of a day,
SHORTEST_SILENCE = 3  # and then this many hours more
FEWEST_MISSED = 24  # real results come in clusters: a small unit does go a dozen short by chance
SILENCE_P_VALUE = 1e-4  # the chance that none of the patients here happens to need the concept
HIGHEST_NEED = 0.9  # even for a concept that everyone has, so that one or two patients never prove a silence
FEWEST_TO_RECOVER = 3

# A change of unit
LATEST = 2 * DAY  # the values that are judged; older ones say what is usual
PATIENTS_JUDGED = 10
FEWEST_USUAL = 10  # earlier patients, to learn the usual range from
TAIL = 0.1  # the share of patients beyond each end of the usual range
UNIT_P_VALUE = 2e-5  # five unusual patients of five, or seven of ten
FEWEST_JUMPS = 4


class UsualRange(Struct, frozen=True):
    """A concept's usual range at this site.

    Nine patients in ten stay above `low` through their first day, and nine in ten below `high`.
    """

    low: float
    middle: float
    high: float
    set_aside: float  # the share who have a value set aside


class DetectedFault(Struct, frozen=True):
    """A feed that has gone silent or changed unit."""

    concept: str
    kind: Literal["silent", "unit"]
    since: float
    text: str
    usual: UsualRange | None = None  # frozen when the fault began, or faulty values would in time become the usual ones

    @property
    def topic(self) -> str:
        """Return the topic of the operational alert that this fault raises."""
        return f"feed{self.kind}:{self.concept}"


def faults(
    earlier: Mapping[str, DetectedFault], hours: Sequence[HourCounts], stays: Sequence[StaySummary], now: float
) -> Iterator[DetectedFault]:
    """Yield the faults that hold after this hour: the `earlier` ones that have not recovered, and new ones."""
    for concept in MEASUREMENTS:
        fault = earlier.get(concept)
        if fault is None or _has_recovered(fault, hours, stays, now):
            fault = _change_of_unit(concept, stays, now) or _silence(concept, hours, stays, now)
        if fault:
            yield fault


def _has_recovered(fault: DetectedFault, hours: Sequence[HourCounts], stays: Sequence[StaySummary], now: float) -> bool:
    if fault.usual is None:
        return sum(hour.arrivals.get(fault.concept, 0) for hour in hours if hour.end > fault.since) >= FEWEST_TO_RECOVER
    latest = _latest(fault.concept, stays, now)
    unusual = [feed for feed in latest if feed.value is None or not _is_usual(feed.value, fault.usual)]
    return len(latest) >= FEWEST_TO_RECOVER and len(unusual) <= len(latest) / 3


def _silence(
    concept: str, hours: Sequence[HourCounts], stays: Sequence[StaySummary], now: float
) -> DetectedFault | None:
    """Return a fault if the concept has been absent for longer than chance explains.

    `hours` holds only hours in which polls succeeded, so an outage of the EHR is never taken for silence.
    """
    arrivals = [hour.arrivals.get(concept, 0) for hour in hours]
    silence_began = max((number + 1 for number, count in enumerate(arrivals) if count), default=0)
    before, silent = hours[:silence_began], hours[silence_began:]
    if len(before) < LEARNS_FOR_HOURS:
        return None
    if len(silent) < PAUSE_FACTOR * _usual_pause(arrivals[:silence_began]) + SHORTEST_SILENCE:
        return None
    patient_hours = sum(hour.patients for hour in before)
    missed = sum(arrivals) / patient_hours * sum(hour.patients for hour in silent)
    share_in_need = min(sum(hour.charted.get(concept, 0) for hour in before) / patient_hours, HIGHEST_NEED)
    patients = len({stay.patient for stay in stays if stay.last_at > before[-1].end})
    if missed < FEWEST_MISSED or (1 - share_in_need) ** patients > SILENCE_P_VALUE:
        return None
    label = MEASUREMENTS[concept].label
    text = f"{label} has stopped arriving: none for any patient in {len(silent)} h, when {missed:.0f} were expected"
    return DetectedFault(concept, "silent", now, text + _likely_cause(concept, stays, before[-1].end))


def _likely_cause(concept: str, stays: Sequence[StaySummary], since: float) -> str:
    """Return a clause on the entries that have arrived unusable in a concept's place, if any have."""
    latest = (stay.doubted[concept] for stay in stays if concept in stay.doubted)
    reasons = Counter(reason for reason, time in latest if time > since - DAY)
    if not reasons:
        return ""
    reason, patients = reasons.most_common(1)[0]
    return f"; {patients} of the patients have unusable entries that may be it: {doubt_wording.describe(reason)}"


def _usual_pause(arrivals: Sequence[int]) -> float:
    """Return the median of each day's longest pause, in hours.

    Labs come in rounds, so pauses are normal. The median is not thrown by an earlier outage.
    """
    waits = list(accumulate(arrivals, lambda waited, count: 0 if count else waited + 1, initial=0))[1:]
    return median(max(waits[start : start + 24]) for start in range(0, len(waits), 24))


def _change_of_unit(concept: str, stays: Sequence[StaySummary], now: float) -> DetectedFault | None:
    """Return a fault if more of the latest values are unusable, or far from the usual range, than chance explains."""
    latest = _latest(concept, stays, now)
    suspects = sum(feed.value is None or feed.jumped_at > now - LATEST for feed in latest)
    if suspects < FEWEST_JUMPS or (usual := _usual_range(concept, stays, now)) is None:
        return None
    measurement = MEASUREMENTS[concept]
    values = [feed.value for feed in latest if feed.value is not None]
    set_aside = len(latest) - len(values)
    factor = median(values) / usual.middle if values else 1
    # A run of very ill patients is far from the usual too, but their values did not all jump there.
    jumps = sum(feed.jumped_at > now - LATEST and (feed.jump > 1) == (factor > 1) for feed in latest)
    # A score, or a quantity with a sign, has no other unit to be multiplied into.
    has_other_units = measurement.range[0] >= 0 and not measurement.answers
    shifted = 0
    if has_other_units and is_jump(factor) and jumps + set_aside >= FEWEST_JUMPS:
        shifted = sum(value > usual.high if factor > 1 else value < usual.low for value in values)
    # Both count together, since a wrong unit takes some values out of the plausible range and leaves others in.
    if _binomial_tail(set_aside + shifted, len(latest), max(TAIL, usual.set_aside)) > UNIT_P_VALUE:
        return None
    if shifted > set_aside:
        evidence = f"values are about {float(f'{factor:.2g}'):g} times the usual"
    else:
        evidence = "values are being set aside, as implausible or in an unknown unit"
    text = f"{measurement.label} may have changed its unit of measure: in most patients, {evidence}"
    return DetectedFault(concept, "unit", now, text, usual)


def _latest(concept: str, stays: Sequence[StaySummary], now: float) -> list[FeedSummary]:
    """Return this concept's feed for the patients who most recently had a value, and all who had one this hour."""
    recent_stays = sorted((stay for stay in stays if stay.last_at > now - LATEST), key=lambda stay: stay.last_at)
    by_patient = {stay.patient: stay.feeds[concept] for stay in recent_stays if concept in stay.feeds}
    arrivals = [
        (feed.arrived_at, feed)
        for feed in by_patient.values()
        if feed.arrived_at and feed.arrived_at > now - LATEST and feed.value != 0  # zero is zero in any unit
    ]
    arrivals.sort(key=itemgetter(0), reverse=True)
    return [feed for number, (time, feed) in enumerate(arrivals) if number < PATIENTS_JUDGED or time > now - HOUR]


def _usual_range(concept: str, stays: Sequence[StaySummary], now: float) -> UsualRange | None:
    """Return the range in the stays whose first day was over before the values now being judged."""
    feeds = [stay.feeds[concept] for stay in stays if concept in stay.feeds and stay.first_at < now - LATEST - DAY]
    ranges = [(feed.low, feed.high) for feed in feeds if feed.low and feed.high]
    if len(ranges) < FEWEST_USUAL:
        return None
    lows, highs = (quantiles(ends, n=round(1 / TAIL), method="inclusive") for ends in zip(*ranges, strict=True))
    middle = median(math.sqrt(low * high) for low, high in ranges)
    return UsualRange(lows[0], middle, highs[-1], sum(feed.any_set_aside for feed in feeds) / len(feeds))


def _is_usual(value: float, usual: UsualRange) -> bool:
    return usual.low <= value <= usual.high or not is_jump(value / usual.middle)


def _binomial_tail(count: int, patients: int, chance: float) -> float:
    """Return the chance of `count` or more among `patients`, or 1 if that is no more than expected."""
    if count <= patients * chance:
        return 1
    from scipy.special import bdtrc  # slow to import, and most processes never come here

    return float(bdtrc(count - 1, patients, chance))
