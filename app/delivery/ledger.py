"""Alerts and cards as they are stored. Each change and the messages that it causes are one transaction."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from app.alerts.lifecycle import NO_ALERTS, Change
from app.alerts.live import Reassess, Review, review
from app.alerts.policy import Message, Policy
from app.alerts.state import AlertState
from app.assessment.assessment import Assessment
from app.cards.brief import brief_of
from app.cards.card import card_for
from app.cards.summary import summary
from app.chart.time import HOUR
from app.delivery.channels.channel import AlertEvent, Channel
from app.logs import log, log_crash
from app.store import alert_state, alerts, outbox, patients, withheld
from app.store.database import Database
from cds_hooks import Card

FitCard = Callable[[Card], Card]  # adapts a card to the EHR that asked for it
PolicyFor = Callable[[str | None], Policy]  # takes a unit's name


class PatientAlerts(NamedTuple):
    """A patient's alert state and unit. The defaults are for a patient who is not stored, and for a database outage."""

    state: AlertState = NO_ALERTS
    may_close: bool = True  # whether a hook may end their alert
    unit: str | None = None


class Ledger:
    """The record of every patient's alerts, and of the service's own."""

    def __init__(
        self,
        database: Database,
        channels: tuple[Channel, ...],
        policy_for: PolicyFor,
        is_silent: Callable[[str | None], bool],  # takes a unit's name
    ) -> None:
        self.database, self.channels = database, channels
        self.policy_for, self.is_silent = policy_for, is_silent

    @property
    def demo(self) -> bool:
        """Return True if the patients are simulated."""
        return self.policy_for(None).demo

    def record_poll(
        self, connection: Connection, patient: patients.PatientRow, assessment: Assessment, reassess: Reassess
    ) -> None:
        """Update a patient's alerts and board summary from a poll's assessment. The caller holds their lock."""
        pending, state = self._apply_policy(connection, patient, assessment, reassess, may_close=True)
        now, before = pending.now, patient.brief
        hours_passed = int(now // HOUR - (patient.assessed_at or now) // HOUR)
        brief = brief_of(pending.assessment, before, hours_passed, state, self.policy_for(patient.unit))
        is_first_this_hour = (patient.stored_at or 0) // HOUR != now // HOUR
        if before is None or before.state != brief.state or is_first_this_hour:
            pending.store()
        stored_at = now if pending.id else patient.stored_at
        patients.save_brief(connection, patient.key, brief, assessed_at=now, stored_at=stored_at)

    def patient_alerts(self, connection: Connection, source: str, patient_id: str) -> PatientAlerts:
        """Return what a patient's card and page need from the store."""
        patient = patients.find(connection, source, patient_id)
        if patient is None:
            return PatientAlerts()
        return PatientAlerts(alert_state.of(connection, patient), _a_hook_may_close(patient), patient.unit)

    def card(self, stored: PatientAlerts, assessment: Assessment, reassess: Reassess, fit: FitCard) -> Card | None:
        """Return the card for a hook, without touching the store. A card with a link leaves the small print out."""
        policy = self.policy_for(stored.unit)
        reviewed = review(stored.state, assessment, reassess, policy, may_close=stored.may_close)
        card = card_for(reviewed.assessment, reviewed.state, policy)
        if card and (card := fit(card)).links:
            shorter = card_for(reviewed.assessment, reviewed.state, policy, linked=True)
            return replace(card, detail=shorter and shorter.detail)
        return card

    def record_shown(
        self,
        connection: Connection,
        source: str,
        assessment: Assessment,
        reassess: Reassess,
        user: str | None,
        card: Card | None,
        unit: str | None,
    ) -> None:
        """Update a patient's alerts from a hook or a page, and store the card that was shown or withheld.

        Nothing is stored about an unknown patient who got no card. `unit` is where the chart puts a patient
        whom the census has not placed.
        """
        if card is None and patients.find(connection, source, assessment.patient_id) is None:
            return
        patient = patients.register(connection, source, assessment.patient_id, assessment.time.timestamp())
        may_close = _a_hook_may_close(patient)
        pending, state = self._apply_policy(connection, patient, assessment, reassess, may_close=may_close, unit=unit)
        if card:
            alert_id = state.active.id if state.active else None
            alerts.store_card(connection, card, pending.assessment, pending.store(), alert_id, user)
            if self.is_silent(pending.unit):
                withheld.mark_card(connection, card.uuid)

    def close_on_leaving(self, connection: Connection, patient_key: int, now: float) -> None:
        """Close the alert of a patient who has left. If they return in this admission, it resumes as answered."""
        if active := alerts.active(connection, alerts.slot_of(patient_key)):
            patient = patients.lock(connection, patient_key)
            assert patient
            alert_state.save(connection, patient_key, alert_state.of(connection, patient))
            self.close(connection, active, "left", now)

    def close(self, connection: Connection, alert: alerts.AlertRow, ending: alerts.Ending, now: float) -> None:
        """Close an alert. A second process closing the same one changes nothing and sends nothing."""
        if alerts.close(connection, alert.id, ending, now) and ending != "superseded":
            self.announce(connection, alert.id, "withdrawn" if ending == "withdrawn" else "closed", now)

    def set_fault(self, connection: Connection, topic: str, fault: str | None, now: float) -> None:
        """Raise the alert for a fault of the service itself, or with None clear it."""
        active = alerts.active(connection, topic)
        if fault and not active:
            self._open(connection, topic, now, topic=topic, indicator="warning", summary=fault, level=0)
        elif active and not fault:
            self.close(connection, active, "resolved", now)

    def announce(self, connection: Connection, alert_id: str, event: AlertEvent, now: float) -> None:
        """Queue this event's message on each channel, unless silent mode withholds it."""
        if self.channels and (alert := alerts.record(connection, alert_id)) and not self._withholds(alert, event):
            for channel in self.channels:
                _enqueue(connection, channel, alert, event, now)

    def _withholds(self, alert: alerts.AlertRecord, event: AlertEvent) -> bool:
        """Return True if silent mode withholds this event. An alert that was announced still has its end announced."""
        return alert.withheld or (event == "reminder" and alert.patient_id is not None and self.is_silent(alert.unit))

    def _apply_policy(
        self,
        connection: Connection,
        patient: patients.PatientRow,
        assessment: Assessment,
        reassess: Reassess,
        *,
        may_close: bool,
        unit: str | None = None,
    ) -> tuple["_PendingAssessment", AlertState]:
        """Run the alert policy on an assessment, and store what changed."""
        before = alert_state.of(connection, patient)
        reviewed = review(before, assessment, reassess, self.policy_for(patient.unit), may_close=may_close)
        pending = _PendingAssessment(connection, patient.key, patient.unit or unit, reviewed.assessment)
        state = reviewed.state
        if before.active or state.active:
            state = self._store_transitions(pending, before, reviewed)
        if state != before:
            alert_state.save(connection, patient.key, state)
        return pending, state

    def _store_transitions(self, pending: "_PendingAssessment", before: AlertState, reviewed: Review) -> AlertState:
        """Close, raise or keep the patient's alert as the review decided. Return its state, with any new alert's id."""
        connection, now, state = pending.connection, pending.now, reviewed.state
        row = alerts.find(connection, before.active.id) if before.active else None
        if row and reviewed.left:
            self.close(connection, row, "left", now)
            row = None
        for change, after, message in reviewed.transitions:
            if row and change in _ENDINGS:
                self.close(connection, row, _ENDINGS[change], now)
            if message and after.active:
                raised = self._raise(pending, message, replaces=row.id if row else None)
                return replace(state, last_alert=replace(after.active, id=raised))
            row = alerts.find(connection, after.active.id) if after.active else None
        if row and state.active and state is not before:
            alerts.keep_active(connection, row.id, alerts.slot_of(pending.patient), state.active.level, now)
            # An alert keeps the words that it was raised with, so it is sent again only if they are true again.
            is_back = row.closed_as in ("left", "resolved") and state.notified.get(state.active.need) == now
            if is_back and row.status == "open":
                self.announce(connection, row.id, "reminder", now)
        return state

    def _raise(self, pending: "_PendingAssessment", message: Message, replaces: str | None) -> str | None:
        return self._open(
            pending.connection,
            alerts.slot_of(pending.patient),
            pending.now,
            patient=pending.patient,
            assessment=pending.store(),
            unit=pending.unit,
            topic=message.topic.value,
            need=message.needs[0].value,
            indicator=message.indicator,
            summary=summary(pending.assessment, message),
            level=message.level,
            replaces=replaces,
            withheld=self.is_silent(pending.unit),
            **alerts.severity_columns(pending.assessment),
        )

    def _open(self, connection: Connection, slot: str, now: float, **values: Any) -> str | None:
        """Raise and announce an alert, and return its id. Return None if another process has just raised one."""
        if alert_id := alerts.open_in(connection, slot, now, **values):
            self.announce(connection, alert_id, "raised", now)
        return alert_id


_ENDINGS: dict[Change, alerts.Ending] = {
    Change.RAISE: "superseded",
    Change.RESOLVE: "resolved",
    Change.WITHDRAW: "withdrawn",
}


class _PendingAssessment:
    """An assessment that is stored at most once, and only if something needs its id."""

    def __init__(self, connection: Connection, patient: int, unit: str | None, assessment: Assessment) -> None:
        self.connection, self.patient, self.unit, self.assessment = connection, patient, unit, assessment
        self.now = assessment.time.timestamp()
        self.id: int | None = None

    def store(self) -> int:
        """Store the assessment unless that has been done, and return its id."""
        if self.id is None:
            self.id = alerts.store_assessment(self.connection, self.patient, self.assessment)
        return self.id


def _enqueue(
    connection: Connection, channel: Channel, alert: alerts.AlertRecord, event: AlertEvent, now: float
) -> None:
    """Queue one channel's messages. A bug in it must not undo the alert, or keep it from the other channels."""
    try:
        with connection.begin_nested():
            for message in channel.messages(connection, alert, event, now):
                outbox.enqueue(connection, message.id, alert.id, channel.name, message.body, now)
    except SQLAlchemyError:
        raise
    except Exception as error:
        log_crash(error)
        log.error("message dropped", channel=channel.name, cause="the channel could not write it")


def _a_hook_may_close(patient: patients.PatientRow) -> bool:
    """Return True unless the patient is polled.

    A hook may see less than the poller does, so for a polled patient it can raise an alert but not end one.
    """
    return patient.entered_at is None
