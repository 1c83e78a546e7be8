"""Alerts, with the assessments, cards and feedback that go with them.

An active alert holds a unique *slot*: its patient's, or its topic if it is about the service itself. So the database
allows one active alert for each patient and for each operational fault.
"""

from datetime import datetime
from typing import Any, Literal, NamedTuple, Required, TypedDict, Unpack
from uuid import uuid4

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, insert, select, update

from app.alerts.needs import Need
from app.alerts.state import Status as Status
from app.assessment.assessment import Assessment
from app.chart.time import to_datetime
from app.store import answers, paging
from app.store.answers import Answer
from app.store.database import for_each_dialect, upsert
from app.store.paging import PageRecord
from app.store.tables import alerts, assessments, cards, feedback, patients
from cds_hooks import Card

Ending = Literal["superseded", "resolved", "withdrawn", "left"]


class AlertRow(NamedTuple):
    """An alert as it is stored. Times are seconds since 1970 UTC."""

    id: str
    patient: int | None
    assessment: int | None
    slot: str | None
    topic: str
    need: str | None
    unit: str | None
    indicator: str
    summary: str
    raised_at: float
    level: int
    last_met: float
    score: int
    hypoperfusion: bool
    status: Status
    status_at: float | None
    reason: str | None
    snoozed_until: float | None
    replaces: str | None
    closed_at: float | None
    closed_as: Ending | None
    withheld: bool


class ShownCard(NamedTuple):
    """A card that was shown: its alert, its viewer and its patient."""

    uuid: str
    alert: str | None
    shown_to: str | None
    patient: int


class SeverityColumns(TypedDict):
    """How ill the patient was, as an alert's or a card's row records it."""

    score: int
    hypoperfusion: bool


class StatusUpdate(TypedDict, total=False):
    """The columns of an alert that an answer changes."""

    status: Status
    status_at: float | None
    reason: str | None
    snoozed_until: float | None


class NewAlert(StatusUpdate, total=False):
    """The columns that are given when an alert is raised."""

    topic: Required[str]
    indicator: Required[str]
    summary: Required[str]
    level: Required[int]
    patient: int | None
    assessment: int | None
    unit: str | None
    need: str | None
    score: int
    hypoperfusion: bool
    replaces: str | None
    withheld: bool


class NewFeedback(TypedDict):
    """An EHR's feedback on one card, as it is stored."""

    digest: str
    patient: int | None
    card: str
    outcome: str
    time: float
    received_at: float
    reason: str | None
    comment: str | None
    suggestions: list[str]


_ROWS = select(*alerts.c[AlertRow._fields])
# Built once, since building a statement takes longer than running it.
_ACTIVE = _ROWS.where(alerts.c.slot == bindparam("slot"))
_FIND = _ROWS.where(alerts.c.id == bindparam("alert"))
_CHANGE = update(alerts).where(alerts.c.id == bindparam("alert"))
_OPEN = for_each_dialect(
    lambda insert: insert(alerts).on_conflict_do_nothing(index_elements=["slot"]).returning(alerts.c.id)
)
_STORE_ASSESSMENT = insert(assessments).returning(assessments.c.id)
_STORE_CARD = insert(cards)
_RECORD_COLUMNS = (
    *(column for column in alerts.c if column.name != "id"),
    patients.c.id.label("patient_id"),
    patients.c.unit.label("unit_now"),
    *patients.c["source", "place"],
)


class AlertRecord(Struct, frozen=True, kw_only=True):
    """An alert as REST and the webhook give it."""

    id: str
    patient_id: str | None = None  # null for an operational alert
    source: str | None = None
    unit: str | None = None
    place: str | None = None
    topic: str  # topic, need, indicator and summary are as they were when it was raised
    need: Need | None = None
    indicator: str
    summary: str
    raised_at: datetime
    level: int  # the present level, from 1 (risk) to 5 (shock); 0 for an operational alert
    status: Status
    status_at: datetime | None = None
    reason: str | None = None
    snoozed_until: datetime | None = None
    closed_at: datetime | None = None
    closed_as: Ending | None = None
    withheld: bool = False  # by silent mode: nobody has been told of it
    answers: list[Answer] = []  # oldest first
    pages: list[PageRecord] = []


def slot_of(patient_key: int) -> str:
    """Return the slot that a patient's active alert holds."""
    return f"patient:{patient_key}"


def active(connection: Connection, slot: str) -> AlertRow | None:
    """Return the alert that holds this slot."""
    return _typed(connection.execute(_ACTIVE, {"slot": slot}).first())


def find(connection: Connection, id: str | None) -> AlertRow | None:
    """Return this alert, active or closed."""
    return _typed(connection.execute(_FIND, {"alert": id}).first())


def lock(connection: Connection, id: str | None) -> AlertRow | None:
    """Return this alert, locked. Lock its patient first, as everyone does, so that nobody deadlocks."""
    return _typed(connection.execute(_FIND.with_for_update(), {"alert": id}).first())


def change(connection: Connection, id: str, **values: Unpack[StatusUpdate]) -> None:
    """Set an alert's status."""
    connection.execute(_CHANGE, {"alert": id, **values})


def open_in(connection: Connection, slot: str, now: float, **values: Unpack[NewAlert]) -> str | None:
    """Store a new alert and return its id, or None if another process has just filled the slot."""
    row = {"id": str(uuid4()), "slot": slot, "raised_at": now, "last_met": now, "status": "open"}
    return connection.execute(
        _OPEN[connection.dialect.name], {**row, "score": 0, "hypoperfusion": False, **values}
    ).scalar()


def keep_active(connection: Connection, id: str, slot: str, level: int, now: float) -> None:
    """Record that an alert's criteria are still met. A closed one becomes active again."""
    values = {"slot": slot, "level": level, "last_met": now, "closed_at": None, "closed_as": None}
    connection.execute(_CHANGE, {"alert": id, **values})


def close(connection: Connection, id: str, ending: Ending, now: float) -> bool:
    """Close an alert. Returns False if it was closed already."""
    closing = update(alerts).where(alerts.c.id == id, alerts.c.slot.is_not(None))
    return bool(connection.execute(closing.values(slot=None, closed_at=now, closed_as=ending)).rowcount)


def severity_columns(assessment: Assessment) -> SeverityColumns:
    """Return how ill the patient is, as an alert's or a card's row records it."""
    score = assessment.score.total if assessment.score else None
    return {"score": score or 0, "hypoperfusion": assessment.hypoperfusion}


def store_assessment(connection: Connection, patient_key: int, assessment: Assessment) -> int:
    """Store an assessment and return its id."""
    body = msgspec.json.encode(assessment).decode()
    row = {"patient": patient_key, "time": assessment.time.timestamp(), "body": body}
    return connection.execute(_STORE_ASSESSMENT, row).scalar_one()


def assessment_that_raised(connection: Connection, alert_id: str) -> str:
    """Return, as JSON, the assessment that raised a patient's alert."""
    return connection.execute(select(assessments.c.body).join(alerts).where(alerts.c.id == alert_id)).scalar_one()


def store_card(
    connection: Connection, card: Card, assessment: Assessment, stored_as: int, alert: str | None, user: str | None
) -> None:
    """Store a card as it was shown, with the stored assessment and the alert that it was for."""
    row = {"uuid": card.uuid, "assessment": stored_as, "alert": alert, "shown_to": user}
    connection.execute(_STORE_CARD, {**row, **severity_columns(assessment), "body": msgspec.json.encode(card).decode()})


def shown_card(connection: Connection, uuid: str) -> ShownCard | None:
    """Return a stored card's uuid, alert, user and patient."""
    query: Select[Any] = select(*cards.c["uuid", "alert", "shown_to"], assessments.c.patient).select_from(
        cards.join(assessments)
    )
    row = connection.execute(query.where(cards.c.uuid == uuid)).first()
    return ShownCard._make(row) if row else None


def store_feedback(connection: Connection, **row: Unpack[NewFeedback]) -> bool:
    """Store an EHR's feedback on a card. Returns False if it had been sent before."""
    storing = upsert(connection, feedback).values(row).on_conflict_do_nothing()
    return connection.execute(storing.returning(feedback.c.digest)).first() is not None


def snoozes_over(connection: Connection, now: float) -> list[AlertRow]:
    """Return the active alerts whose snooze has run out."""
    over = (alerts.c.slot.is_not(None), alerts.c.status == "snoozed", alerts.c.snoozed_until <= now)
    return list(map(AlertRow._make, connection.execute(_ROWS.where(*over))))


def record(connection: Connection, id: str) -> AlertRecord | None:
    """Return this alert as REST and the webhook give it."""
    return next(iter(_records(connection, [alerts.c.id == id], 1)), None)


def listed(
    connection: Connection,
    *,
    closed_too: bool = False,
    patient: tuple[str, str] | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[AlertRecord]:
    """Return alerts, newest first. `before` is the last alert of the previous page."""
    chosen: list[ColumnElement[bool]] = [] if closed_too else [alerts.c.slot.is_not(None)]
    if patient is not None:
        source, patient_id = patient
        chosen += [patients.c.source == source, patients.c.id == patient_id]
    if before is not None:
        last = alerts.alias()
        edge = select(last.c.raised_at).where(last.c.id == before).scalar_subquery()
        chosen.append((alerts.c.raised_at < edge) | ((alerts.c.raised_at == edge) & (alerts.c.id < before)))
    return _records(connection, chosen, limit)


def operational(connection: Connection) -> list[AlertRecord]:
    """Return the active alerts about the service itself, newest first."""
    return _records(connection, [alerts.c.slot.is_not(None), alerts.c.patient.is_(None)], None)


def _records(connection: Connection, chosen: list[ColumnElement[bool]], limit: int | None) -> list[AlertRecord]:
    ids = select(alerts.c.id).outerjoin(patients).where(*chosen)
    ids = ids.order_by(alerts.c.raised_at.desc(), alerts.c.id.desc()).limit(limit)
    rows = connection.execute(ids.add_columns(*_RECORD_COLUMNS)).all()
    if not rows:
        return []
    answered, paged = answers.by_alert(connection, ids), paging.by_alert(connection, ids)
    return [
        AlertRecord(
            id=row.id,
            patient_id=row.patient_id,
            source=row.source,
            unit=row.unit_now or row.unit,
            place=row.place,
            topic=row.topic,
            need=Need(row.need) if row.need else None,
            indicator=row.indicator,
            summary=row.summary,
            raised_at=to_datetime(row.raised_at),
            level=row.level,
            status=row.status,
            status_at=_optional_datetime(row.status_at),
            reason=row.reason,
            snoozed_until=_optional_datetime(row.snoozed_until),
            closed_at=_optional_datetime(row.closed_at),
            closed_as=row.closed_as,
            withheld=row.withheld,
            answers=answered.get(row.id, []),
            pages=paged.get(row.id, []),
        )
        for row in rows
    ]


def _optional_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else to_datetime(seconds)


def _typed(row: Row[Any] | None) -> AlertRow | None:
    return AlertRow._make(row) if row else None
