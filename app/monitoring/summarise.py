"""Folds one hour's stored assessments into the running summary of each stay."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain

import msgspec
from sqlalchemy import Connection

from app.alerts.policy import Topic
from app.chart.time import DAY, HOUR
from app.logs import log_crash
from app.monitoring.stays import SEPSIS, SHOCK, MonitoredAssessment, StaySummary
from app.store import monitoring as store

_LABEL_OF_TOPIC: dict[str, str] = {
    Topic.SEPTIC_SHOCK: SHOCK,
    Topic.SEPSIS_ON_VASOPRESSORS: SEPSIS,
    Topic.SEPSIS: SEPSIS,
}


class HourCounts(msgspec.Struct):
    """Counts of patients across the whole unit, for one hour."""

    end: float
    patients: int  # whose chart was read in full
    arrivals: dict[str, int]  # by concept, how many of them had a new entry
    charted: dict[str, int]  # by concept, how many had one in the last day


def summarise_hour(
    connection: Connection, end: float, at_fault: Collection[str]
) -> tuple[dict[store.StayKey, StaySummary], HourCounts]:
    """Return the stay summaries that changed in the hour up to `end`, and the hour's counts. Nothing is written."""
    stays: dict[store.StayKey, StaySummary] = {}
    arrivals: dict[store.StayKey, set[str]] = defaultdict(set)
    for row in store.polled_assessments(connection, end - HOUR, end):
        try:
            assessment = msgspec.json.decode(row.body, type=MonitoredAssessment)
        except msgspec.DecodeError as error:  # one unreadable row must not end all monitoring
            log_crash(error)
            continue
        if assessment.admitted_at is None:
            continue
        key = (row.patient, assessment.encounter_id or assessment.admitted_at.isoformat())
        if key not in stays:
            stays[key] = _stored_summary(connection, key) or StaySummary(row.patient, assessment.time.timestamp())
        arrived = stays[key].update(assessment, at_fault)
        if not assessment.read_failed:
            arrivals[key] |= arrived

    for alert in store.withdrawn_alerts(connection, end - HOUR, end):
        for stay in stays.values():
            if stay.patient == alert.patient and alert.topic in _LABEL_OF_TOPIC:
                stay.withdraw(_LABEL_OF_TOPIC[alert.topic], alert.raised_at)

    charted = Counter(
        concept
        for key in arrivals
        for concept, feed in stays[key].feeds.items()
        if feed.arrived_at and feed.arrived_at > end - DAY
    )
    return stays, HourCounts(end, len(arrivals), Counter(chain.from_iterable(arrivals.values())), charted)


def _stored_summary(connection: Connection, key: store.StayKey) -> StaySummary | None:
    stored = store.stay(connection, key)
    return msgspec.json.decode(stored, type=StaySummary) if stored else None
