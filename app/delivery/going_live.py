"""Announcing the alerts that are still active when silent mode ends, or when a patient moves to a unit that is live."""

from sqlalchemy import Connection

from app.alerts.state import COMFORT_CARE, answered
from app.chart.time import HOUR, to_datetime
from app.delivery.ledger import Ledger
from app.store import alert_state, alerts, answers, patients, withheld
from app.store.answers import Answer

SERVICE = "sepsis-cds"  # who the history says reopened an alert
WHY_REOPENED = "It was answered in silent mode, before the patient's clinicians could have been notified."
CURRENT_FOR = 1 * HOUR  # how long a hook's finding is taken to hold, for a patient who is not polled


def announce_withheld_alerts(ledger: Ledger, now: float) -> None:
    """Announce each withheld alert whose unit is no longer silent, once, as if it had just been raised."""
    with ledger.database.reading() as connection:
        current = withheld.current_alerts(connection, now - CURRENT_FOR)
    for alert in current:
        if not ledger.is_silent(alert.unit):
            with ledger.database.transaction() as connection:
                _announce(ledger, connection, alert, now)


def _announce(ledger: Ledger, connection: Connection, due: withheld.WithheldAlert, now: float) -> None:
    patient, alert = patients.lock(connection, due.patient_key), alerts.lock(connection, due.id)
    if patient is None or alert is None or (alert.status == "overridden" and alert.reason == COMFORT_CARE):
        return
    if not withheld.release_alert(connection, alert.id):
        return
    if alert.status != "open":
        reopening = Answer(action="reopen", by=SERVICE, actor=SERVICE, at=to_datetime(now), comment=WHY_REOPENED)
        answers.append(connection, alert.id, reopening)
        alert_state.save(connection, patient.key, answered(alert_state.of(connection, patient), "open", now))
    # Escalation counts from `status_at`, so the first recipient has their usual time to answer.
    alerts.change(connection, alert.id, status="open", status_at=now, reason=None, snoozed_until=None)
    ledger.announce(connection, alert.id, "raised", now)
