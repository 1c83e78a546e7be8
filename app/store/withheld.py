"""The alerts and cards that silent mode kept from clinicians."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from app.store.tables import alerts, cards, patients


class WithheldAlert(NamedTuple):
    """An active alert that nobody has been told of."""

    id: str
    patient_key: int
    unit: str | None


def current_alerts(connection: Connection, met_since: float) -> list[WithheldAlert]:
    """Return the withheld alerts of patients on the census, and of others whose criteria were met since that time."""
    is_current = patients.c.entered_at.is_not(None) | (alerts.c.last_met >= met_since)
    query = select(alerts.c.id, patients.c.key, func.coalesce(patients.c.unit, alerts.c.unit)).join(patients)
    query = query.where(alerts.c.slot.is_not(None), alerts.c.withheld, is_current)
    return list(map(WithheldAlert._make, connection.execute(query.order_by(alerts.c.level.desc()))))


def release_alert(connection: Connection, alert_id: str) -> bool:
    """Stop withholding an active alert. Of all the processes that try, exactly one gets True."""
    chosen = alerts.c.id == alert_id, alerts.c.withheld, alerts.c.slot.is_not(None)
    return bool(connection.execute(update(alerts).where(*chosen).values(withheld=False)).rowcount)


def mark_card(connection: Connection, uuid: str | None) -> None:
    """Record that a stored card was never shown."""
    connection.execute(update(cards).where(cards.c.uuid == uuid).values(withheld=True))
