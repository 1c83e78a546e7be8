"""The audit trail, which the database keeps append-only.

It identifies a patient by a digest. The id is in a second table, so a purge removes it and leaves the trail intact.
"""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Column, Connection, Double, Integer, Table, bindparam, delete, insert, select

from app.chart.time import to_datetime
from app.store.database import for_each_dialect
from app.store.tables import Serial, Text, metadata

trail = Table(
    "audit",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("status", Integer),
    Column("source", Text),
    Column("patient", Text, index=True),
    Column("model", Text),
)

names = Table(
    "audit_names",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
)
_APPEND = insert(trail)
_NAME = for_each_dialect(
    lambda insert: insert(names).on_conflict_do_update(
        index_elements=["patient", "source"], set_={"seen_at": bindparam("now")}
    )
)


class AuditEvent(NamedTuple):
    """A patient whose data a request showed or changed."""

    source: str
    patient_id: str
    named: bool = True  # whether the id may be kept


class AuditEntry(Struct, frozen=True):
    """One line of the audit trail: who did what, when, and about whom."""

    number: int
    time: datetime
    actor: str
    action: str  # a route, a command, or what was done to the model
    status: int | None  # of the response, where there was a request
    source: str | None
    patient_digest: str | None
    patient_id: str | None  # null once purged, and if nothing about them was shown
    model: str | None  # name/version


def _digest(patient_id: str) -> str:
    return sha256(patient_id.encode()).hexdigest()


def record(
    connection: Connection,
    time: float,
    actor: str,
    action: str,
    events: Sequence[AuditEvent] = (),
    *,
    status: int | None = None,
    model: str | None = None,
) -> None:
    """Append an entry for each patient, or one for none."""
    entry = {"time": time, "actor": actor, "action": action, "status": status, "model": model}
    rows = [entry | {"source": event.source, "patient": _digest(event.patient_id)} for event in events]
    connection.execute(_APPEND, rows or entry)
    # Sorted, so that two replicas lock the rows in one order.
    if named := sorted({(event.source, event.patient_id) for event in events if event.named}):
        rows = [
            {"source": source, "patient": _digest(id), "id": id, "seen_at": time, "now": time} for source, id in named
        ]
        connection.execute(_NAME[connection.dialect.name], rows)


def sources_naming(connection: Connection, patient_id: str) -> list[str]:
    """Return the sources under which the trail still has this id."""
    return list(connection.scalars(select(names.c.source).where(names.c.patient == _digest(patient_id))))


def forget_name(connection: Connection, source: str, patient_id: str) -> None:
    """Delete a patient's id, and leave their entries."""
    connection.execute(delete(names).where(names.c.patient == _digest(patient_id), names.c.source == source))


def listed(
    connection: Connection, *, patient_id: str | None, actor: str | None, before: int | None, limit: int
) -> list[AuditEntry]:
    """Return entries, newest first."""
    query = select(trail, names.c.id).outerjoin(
        names, (names.c.patient == trail.c.patient) & (names.c.source == trail.c.source)
    )
    if patient_id is not None:
        query = query.where(trail.c.patient == _digest(patient_id))
    if actor is not None:
        query = query.where(trail.c.actor.startswith(actor, autoescape=True))
    if before is not None:
        query = query.where(trail.c.number < before)
    return [
        AuditEntry(
            row.number,
            to_datetime(row.time),
            row.actor,
            row.action,
            row.status,
            row.source,
            row.patient,
            row.id,
            row.model,
        )
        for row in connection.execute(query.order_by(trail.c.number.desc()).limit(limit))
    ]
