"""Alerts: one active for each patient, and one for each operational fault."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, bindparam, select, update

from app.chart.time import to_datetime
from app.store.tables import alerts, patients

Status = Literal["open", "acknowledged", "overridden", "snoozed"]
Ending = Literal["superseded", "resolved", "withdrawn", "left"]

_ACTIVE = select(alerts).where(alerts.c.slot == bindparam("slot"))


class AlertRecord(Struct, frozen=True, kw_only=True):
    id: str
    patient_id: str | None  # null for an operational alert
    source: str | None
    place: str | None
    topic: str  # these three are as it was raised
    indicator: str
    summary: str
    raised_at: datetime
    level: int  # now, since a patient may improve: 1 risk, up to 5 shock; 0 operational
    status: Status
    status_at: datetime | None
    reason: str | None
    snoozed_until: datetime | None
    closed_at: datetime | None
    closed_as: Ending | None


def slot_of(patient_key: int) -> str:
    return f"patient:{patient_key}"


def active(connection: Connection, slot: str) -> Row[Any] | None:
    return connection.execute(_ACTIVE, {"slot": slot}).first()


def find(connection: Connection, id: str | None) -> Row[Any] | None:
    return connection.execute(select(alerts).where(alerts.c.id == id)).first()


def change(connection: Connection, id: str, **values: Any) -> None:
    connection.execute(update(alerts).where(alerts.c.id == id).values(**values))


def snoozes_over(connection: Connection, now: float) -> list[Row[Any]]:
    over = (alerts.c.slot.is_not(None), alerts.c.status == "snoozed", alerts.c.snoozed_until <= now)
    return list(connection.execute(select(alerts).where(*over)))


def record(connection: Connection, id: str) -> AlertRecord | None:
    return next(iter(_records(connection, [alerts.c.id == id], 1)), None)


def listed(
    connection: Connection,
    *,
    closed_too: bool = False,
    patient: tuple[str, str] | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[AlertRecord]:
    """Newest first. `before` is the last alert of the previous page."""
    chosen: list[ColumnElement[bool]] = [] if closed_too else [alerts.c.slot.is_not(None)]
    if patient is not None:
        chosen += [patients.c.source == patient[0], patients.c.id == patient[1]]
    if before is not None:
        last = alerts.alias()
        edge = select(last.c.raised_at).where(last.c.id == before).scalar_subquery()
        chosen.append((alerts.c.raised_at < edge) | ((alerts.c.raised_at == edge) & (alerts.c.id < before)))
    return _records(connection, chosen, limit)


def _records(connection: Connection, chosen: list[ColumnElement[bool]], limit: int | None) -> list[AlertRecord]:
    query = select(alerts, patients.c.id.label("patient_id"), patients.c.source, patients.c.place).outerjoin(patients)
    rows = connection.execute(query.where(*chosen).order_by(alerts.c.raised_at.desc(), alerts.c.id.desc()).limit(limit))
    return [
        AlertRecord(**{name: _field(name, row[name]) for name in AlertRecord.__struct_fields__})
        for row in rows.mappings()
    ]


def _field(name: str, value: Any) -> Any:
    return to_datetime(value) if value is not None and name.endswith(("_at", "_until")) else value
