"""The tables of model and feed monitoring, and its queries of the other tables. Each covers a bounded period."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Double, ForeignKey, Table, delete, exists, func, insert, select

from app.chart.time import DAY
from app.store.database import upsert
from app.store.tables import Text, alerts, assessments, cards, feedback, metadata

StayKey = tuple[int, str]  # the patient's key, and the encounter
_WITHDRAWN_WITHIN = 30 * DAY

watched_stays = Table(
    "watched_stays",
    metadata,
    Column("patient", ForeignKey("patients.key", ondelete="CASCADE"), primary_key=True),
    Column("stay", Text, primary_key=True),
    Column("last_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)

# These two hold only counts and figures for the whole unit.
watched_hours = Table(
    "watched_hours", metadata, Column("time", Double, primary_key=True), Column("body", Text, nullable=False)
)
findings = Table("findings", metadata, Column("name", Text, primary_key=True), Column("body", Text, nullable=False))


class StoredAssessment(NamedTuple):
    """An assessment's JSON, with its patient's key."""

    patient: int
    body: str


class WithdrawnAlert(NamedTuple):
    """An alert that was withdrawn, with the time at which it had been raised."""

    patient: int
    topic: str
    raised_at: float


class RaisedAlert(NamedTuple):
    """An alert, with what clinicians did about it."""

    patient: int
    topic: str
    status: str
    reason: str | None
    feedback_reason: str | None  # of the latest override of any of its cards; "" if that gave none


def first_assessment_from(connection: Connection, time: float) -> float | None:
    """Return when the first assessment at or after this time was made."""
    return connection.scalar(select(func.min(assessments.c.time)).where(assessments.c.time >= time))


def polled_assessments(connection: Connection, start: float, end: float) -> list[StoredAssessment]:
    """Return the poller's assessments. A hook's is stored only with a card, so those would favour the sick."""
    for_a_card = exists().where(cards.c.assessment == assessments.c.id)
    query = select(*assessments.c["patient", "body"]).where(assessments.c.time >= start, assessments.c.time < end)
    rows = connection.execute(query.where(~for_a_card).order_by(*assessments.c["time", "id"]))
    return list(map(StoredAssessment._make, rows))


def withdrawn_alerts(connection: Connection, start: float, end: float) -> list[WithdrawnAlert]:
    """Return the alerts that were withdrawn in this time."""
    withdrawn = (alerts.c.closed_as == "withdrawn", alerts.c.closed_at >= start, alerts.c.closed_at < end)
    query = select(*alerts.c[WithdrawnAlert._fields]).where(alerts.c.raised_at > start - _WITHDRAWN_WITHIN)
    return list(map(WithdrawnAlert._make, connection.execute(query.where(*withdrawn))))


def alerts_since(connection: Connection, time: float) -> list[RaisedAlert]:
    """Return the alerts about patients that were raised since this time, except those that silent mode withheld."""
    reason = select(func.coalesce(feedback.c.reason, "")).join(cards, cards.c.uuid == feedback.c.card)
    reason = reason.where(cards.c.alert == alerts.c.id, feedback.c.outcome == "overridden")
    latest = reason.order_by(feedback.c.time.desc()).limit(1).scalar_subquery()
    columns: list[Any] = [*alerts.c["patient", "topic", "status", "reason"], latest]
    query = select(*columns).where(alerts.c.raised_at >= time, alerts.c.patient.is_not(None), ~alerts.c.withheld)
    return list(map(RaisedAlert._make, connection.execute(query)))


def stay(connection: Connection, key: StayKey) -> str | None:
    """Return one stay's summary, as JSON."""
    table, (patient, encounter) = watched_stays, key
    return connection.scalar(select(table.c.body).where(table.c.patient == patient, table.c.stay == encounter))


def stays(connection: Connection) -> Iterable[str]:
    """Return every stay's summary, as JSON."""
    return connection.scalars(select(watched_stays.c.body))


def save_stays(connection: Connection, stays: Sequence[tuple[StayKey, float, str]]) -> None:
    """Store stays, each given as its key, its latest time and its JSON.

    This fails if a patient has been purged meanwhile, and the hour is then done again without them.
    """
    if stays:
        new = upsert(connection, watched_stays)
        changed = {"last_at": new.excluded.last_at, "body": new.excluded.body}
        # In the order that the poller locks patients in.
        rows = [
            {"patient": patient, "stay": encounter, "last_at": last_at, "body": body}
            for (patient, encounter), last_at, body in sorted(stays)
        ]
        connection.execute(new.on_conflict_do_update(index_elements=["patient", "stay"], set_=changed), rows)


def hours(connection: Connection) -> Iterable[str]:
    """Return the unit's counts for each hour, oldest first, as JSON."""
    return connection.scalars(select(watched_hours.c.body).order_by(watched_hours.c.time))


def save_hour(connection: Connection, time: float, body: str) -> None:
    """Store the unit's counts for the hour that ends at this time."""
    connection.execute(insert(watched_hours).values(time=time, body=body))


def finding(connection: Connection, name: str) -> str | None:
    """Return a stored finding, as JSON."""
    return connection.scalar(select(findings.c.body).where(findings.c.name == name))


def save_finding(connection: Connection, name: str, body: str) -> None:
    """Store a finding in place of the last of that name."""
    new = upsert(connection, findings).values(name=name, body=body)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"body": body}))


def forget(connection: Connection, *, stays_before: float, hours_before: float) -> None:
    """Delete the stays and hours that are older than these times."""
    connection.execute(delete(watched_stays).where(watched_stays.c.last_at < stays_before))
    connection.execute(delete(watched_hours).where(watched_hours.c.time < hours_before))
