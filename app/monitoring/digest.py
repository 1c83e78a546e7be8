"""Folds one hour's stored assessments into the running summary of each stay."""

from collections import Counter, defaultdict
from collections.abc import Collection

import msgspec
from sqlalchemy import Connection

from app.alerts.policy import Topic
from app.chart.time import DAY, HOUR
from app.logs import log_crash
from app.monitoring.stays import SEPSIS, SHOCK, Seen, StaySummary
from app.store import monitoring as store

_LABEL_OF_TOPIC: dict[str, str] = {
    Topic.SEPTIC_SHOCK: SHOCK,
    Topic.SEPSIS_ON_VASOPRESSORS: SEPSIS,
    Topic.SEPSIS: SEPSIS,
}


class Hour(msgspec.Struct):
    """Counts of patients across the whole unit, for one hour."""

    end: float
    patients: int  # whose chart was read in full
    arrivals: dict[str, int]  # by concept, those with something new
    charted: dict[str, int]  # those with something new in the last day


def digest(
    connection: Connection, end: float, at_fault: Collection[str]
) -> tuple[dict[store.StayKey, StaySummary], Hour]:
    """Return the stay summaries that changed in the hour up to `end`, and the hour's counts. Nothing is written."""
    stays: dict[store.StayKey, StaySummary] = {}
    arrivals: dict[store.StayKey, set[str]] = defaultdict(set)
    for row in store.polled_assessments(connection, end - HOUR, end):
        try:
            seen = msgspec.json.decode(row.body, type=Seen)
        except msgspec.DecodeError as error:  # one unreadable row must not end all monitoring
            log_crash(error)
            continue
        if seen.admitted_at is None:
            continue
        key = (row.patient, seen.encounter_id or seen.admitted_at.isoformat())
        if key not in stays:
            kept = store.stay(connection, key)
            stays[key] = (
                msgspec.json.decode(kept, type=StaySummary) if kept else StaySummary(row.patient, seen.time.timestamp())
            )
        arrived = stays[key].take(seen, at_fault)
        if not seen.read_failed:
            arrivals[key] |= arrived

    for alert in store.withdrawn_alerts(connection, end - HOUR, end):
        for stay in stays.values():
            if stay.patient == alert.patient and alert.topic in _LABEL_OF_TOPIC:
                stay.withdraw(_LABEL_OF_TOPIC[alert.topic], alert.raised_at)

    feeds = (it for key in arrivals for it in stays[key].feeds.items())
    charted = Counter(concept for concept, feed in feeds if feed.arrived_at and feed.arrived_at > end - DAY)
    return stays, Hour(end, len(arrivals), Counter(it for each in arrivals.values() for it in each), charted)
