"""Who was paged about an alert, and whether the page was sent."""

from collections import defaultdict
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, Select, func, select, update

from app.chart.time import to_datetime
from app.store.database import upsert
from app.store.tables import alerts, pages, patients

Kind = Literal["alert", "reminder", "escalation"]


class PageRecord(Struct, frozen=True, kw_only=True):
    """One page to one recipient."""

    recipient: str
    kind: Kind
    queued_at: datetime
    sent_at: datetime | None  # when the recipient's gateway took it
    dropped_at: datetime | None  # it was no longer needed by the time that it could be sent


class Unanswered(NamedTuple):
    """An active alert that nobody has answered, about the service or a patient on the census."""

    id: str
    level: int
    unit: str | None
    is_operational: bool
    since: float  # when it was raised, or last became open again


class Pending(NamedTuple):
    """A page that has been neither sent nor dropped, with the status of its alert."""

    queued_at: float
    alert_status: str
    alert_closed_at: float | None


_UNANSWERED = (
    select(
        alerts.c.id,
        alerts.c.level,
        patients.c.unit,
        alerts.c.patient.is_(None),
        func.coalesce(alerts.c.status_at, alerts.c.raised_at),
    )
    .outerjoin(patients)
    .where(alerts.c.slot.is_not(None), alerts.c.status == "open", ~alerts.c.withheld)
    .where(alerts.c.patient.is_(None) | patients.c.entered_at.is_not(None))
)


def unanswered(connection: Connection, alert_id: str | None = None) -> list[Unanswered]:
    """Return the alerts that someone may have to be paged about: all of them, or this one if it is one."""
    query = _UNANSWERED if alert_id is None else _UNANSWERED.where(alerts.c.id == alert_id)
    return list(map(Unanswered._make, connection.execute(query)))


def ids_of_active_alerts(connection: Connection) -> set[str]:
    """Return the ids of the pages that have been queued about alerts that are still active."""
    return set(connection.scalars(select(pages.c.id).join(alerts).where(alerts.c.slot.is_not(None))))


def claim(connection: Connection, page_id: str, alert_id: str, recipient: str, kind: Kind, now: float) -> bool:
    """Record a page. Of all the processes that try to record one id, exactly one gets True."""
    row = {"id": page_id, "alert": alert_id, "recipient": recipient, "kind": kind, "queued_at": now}
    first = upsert(connection, pages).on_conflict_do_nothing().returning(pages.c.id)
    return connection.execute(first, row).first() is not None


def pending(connection: Connection, page_id: str) -> Pending | None:
    """Return a page that is still to be sent, or None if it has been sent, dropped or purged."""
    query = select(pages.c.queued_at, alerts.c.status, alerts.c.closed_at).select_from(pages.join(alerts))
    unsettled = pages.c.id == page_id, pages.c.sent_at.is_(None), pages.c.dropped_at.is_(None)
    row = connection.execute(query.where(*unsettled)).first()
    return Pending._make(row) if row else None


def settle(connection: Connection, page_id: str, now: float, *, sent: bool) -> None:
    """Record that a page was sent, or else dropped."""
    connection.execute(update(pages).where(pages.c.id == page_id).values({"sent_at" if sent else "dropped_at": now}))


def by_alert(connection: Connection, alert_ids: Select[Any]) -> dict[str, list[PageRecord]]:
    """Return the pages about the alerts that the query chooses, oldest first."""
    query = select(pages).where(pages.c.alert.in_(alert_ids)).order_by(pages.c.queued_at, pages.c.recipient)
    found = defaultdict(list)
    for row in connection.execute(query):
        found[row.alert].append(
            PageRecord(
                recipient=row.recipient,
                kind=row.kind,
                queued_at=to_datetime(row.queued_at),
                sent_at=to_datetime(row.sent_at) if row.sent_at else None,
                dropped_at=to_datetime(row.dropped_at) if row.dropped_at else None,
            )
        )
    return found
