"""A patient's state in the alert life cycle, which is kept on their row."""

import msgspec
from sqlalchemy import Connection

from app.alerts.lifecycle import NO_ALERTS
from app.alerts.needs import TESTS, Need, Severity
from app.alerts.state import ActiveAlert, AlertState, answered
from app.store import alerts, patients

_DECODER = msgspec.json.Decoder(AlertState)
# Release 0.1.0 stored only an alert's level. These are the needs that each level covered, the main one first.
_COVERED_AT_LEVEL = {
    1: [Need.RISK],
    2: [Need.HIGH_LACTATE],
    3: [Need.ANTIBIOTICS, *TESTS, Need.RISK],
    4: [Need.VASOPRESSORS, Need.ANTIBIOTICS, *TESTS],
    5: [Need.SHOCK, Need.VASOPRESSORS, Need.HIGH_LACTATE],
}


def of(connection: Connection, patient: patients.PatientRow) -> AlertState:
    """Return the patient's state, which is empty if retention has deleted their last alert."""
    if patient.alert_state is None:
        active = alerts.active(connection, alerts.slot_of(patient.key))
        return _state_from_alert(active) if active else NO_ALERTS
    state = _DECODER.decode(patient.alert_state)
    return NO_ALERTS if state.last_alert and alerts.find(connection, state.last_alert.id) is None else state


def save(connection: Connection, patient_key: int, state: AlertState) -> None:
    """Store the patient's state. The caller holds their lock."""
    patients.change(connection, patient_key, alert_state=msgspec.json.encode(state).decode())


def _state_from_alert(alert: alerts.AlertRow) -> AlertState:
    """Return the state of a patient whose alert was raised before states were stored."""
    needs = _COVERED_AT_LEVEL[alert.level] + ([Need.HIGH_LACTATE] if alert.hypoperfusion else [])
    severity = Severity(alert.last_met, alert.score, None, None, None)
    active = ActiveAlert(need=needs[0], level=alert.level, raised_at=alert.raised_at, severity=severity, id=alert.id)
    state = AlertState(last_alert=active, notified=dict.fromkeys(needs, alert.last_met), updated_at=alert.last_met)
    answered_at = alert.status_at or alert.raised_at
    return answered(state, alert.status, answered_at, reason=alert.reason, until=alert.snoozed_until)
