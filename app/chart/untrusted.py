"""Turns events that were read but cannot be trusted into doubts."""

import math
from collections.abc import Iterator
from dataclasses import replace

from app.chart import doubts
from app.chart.chart import Chart
from app.chart.doubts import Doubt, Reason
from app.chart.time import FOREVER, HOUR, MINUTE
from app.terminology.catalog import INOTROPES, MEASUREMENTS, VASOPRESSORS

CLOCK_TOLERANCE = 15 * MINUTE  # a nurse may chart the hour's values a little before it
WIDEST_ZONE_GAP = 26 * HOUR  # anything further ahead is a mistyped date, not a wrong clock or zone

_WRONG_CLOCK = "some entries are dated in the future, so the EHR's clock or ours is wrong"
_NAMES = list(MEASUREMENTS)


def as_doubts(chart: Chart, reason: Reason, detail: str = "") -> list[Doubt]:
    """Return a doubt for each event and doubt of a chart that is malformed, or may be another patient's."""
    found = [*_events(chart, reason, -FOREVER), *chart.doubts]
    found += [Doubt(reason, (doubts.ENCOUNTER,), encounter.start, encounter.end) for encounter in chart.encounters]
    for diagnosis in chart.diagnoses:
        if math.isinf(diagnosis.known) and "sepsis" in diagnosis.groups:
            found.append(Doubt(reason, (doubts.INFECTION,)))
    return [doubt._replace(reason=reason, detail=detail) for doubt in found]


def with_future_doubts(chart: Chart, now: float) -> Chart:
    """Return a chart that has just been read, with a doubt for whatever it says has already happened after `now`.

    No assessment looks ahead, so an EHR whose clock or zone is ahead of ours would otherwise hide its newest entries.
    An entry that is further ahead than any zone could explain has a mistyped date, and may be from any time.
    """
    ahead = list(_events(chart, Reason.FUTURE_TIME, now + CLOCK_TOLERANCE))
    ahead += [
        Doubt(Reason.FUTURE_TIME, (doubts.ENCOUNTER,), encounter.start)
        for encounter in chart.encounters
        if encounter.start > now + CLOCK_TOLERANCE
    ]
    if not ahead:
        return chart
    found = [Doubt(Reason.FUTURE_TIME, doubt.concepts) for doubt in ahead if doubt.start > now + WIDEST_ZONE_GAP]
    if skewed := {name for doubt in ahead if doubt.start <= now + WIDEST_ZONE_GAP for name in doubt.concepts}:
        found.append(Doubt(Reason.FUTURE_TIME, tuple(sorted(skewed)), now - HOUR, now, detail=_WRONG_CLOCK))
    return replace(chart, doubts=[*chart.doubts, *found])


def ends_soon_after(chart: Chart, at: float) -> float | None:
    """Return the time of the chart's last measurement, if a clock that is ahead could explain its being after `at`.

    Assessing a past moment of a stay that is still going on looks the same. Nothing in a chart tells the two apart.
    """
    last = float(chart.measurements.time.max(initial=-FOREVER))
    discharged = bool(chart.encounters) and all(encounter.end < FOREVER for encounter in chart.encounters)
    return last if not discharged and at + CLOCK_TOLERANCE < last <= at + WIDEST_ZONE_GAP else None


def _events(chart: Chart, reason: Reason, after: float) -> Iterator[Doubt]:
    """Yield a doubt for each event that happened, or was reported, after a time."""
    later = chart.measurements.known > after
    for concept, time, known, _ in zip(*(column[later].tolist() for column in chart.measurements), strict=True):
        yield Doubt(reason, (_NAMES[concept],), time, time, known)
    for treatment in chart.treatments:
        if treatment.start > after:
            vasoactive = treatment.concept in VASOPRESSORS or treatment.concept in INOTROPES
            concepts: tuple[str, ...] = (doubts.VASOPRESSOR if vasoactive else treatment.concept,)
            yield Doubt(reason, concepts, treatment.start, treatment.end)
    for drug in chart.antibiotics:
        if drug.known > after:
            concepts = (doubts.ANTIBIOTIC, doubts.INFECTION) if drug.reason == "treatment" else (doubts.ANTIBIOTIC,)
            yield Doubt(reason, concepts, drug.time, drug.until, drug.known)
    for culture in chart.cultures:
        if culture.known > after:
            yield Doubt(reason, (doubts.CULTURE,), culture.time, culture.time, culture.known)
    for diagnosis in chart.diagnoses:
        if after < diagnosis.known < FOREVER and "sepsis" in diagnosis.groups:
            yield Doubt(reason, (doubts.INFECTION,), diagnosis.known, diagnosis.known)
