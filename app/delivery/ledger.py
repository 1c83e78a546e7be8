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

Fit = Callable[[Card], Card]  # to the EHR that asked
PolicyFor = Callable[[str | None], Policy]  # a unit


class PatientAlerts(NamedTuple):
    """Where a patient's alerts stand. With no arguments: a stranger's, or anyone's while the database is away."""

    state: AlertState = NO_ALERTS
    may_close: bool = True
    unit: str | None = None


class Ledger:
    """The record of every patient's alerts, and of the service's own."""

    def __init__(
        self,
        database: Database,
        channels: tuple[Channel, ...],
        policy_for: PolicyFor,
        is_silent: Callable[[str | None], bool],  # of a unit
    ) -> None:
        self.database, self.channels, self.policy_for, self.is_silent = database, channels, policy_for, is_silent

    @property
    def demo(self) -> bool:
        """Return True if the patients are simulated."""
        return self.policy_for(None).demo

    def record_poll(
        self, connection: Connection, patient: patients.PatientRow, assessment: Assessment, reassess: Reassess
    ) -> None:
        """Take in a poll's assessment. The caller holds the patient's lock."""
        entry, state = self._take_in(connection, patient, assessment, reassess, may_close=True)
        now, before = entry.now, patient.brief
        hours_on = int(now // HOUR - (patient.assessed_at or now) // HOUR)
        brief = brief_of(entry.assessment, before, hours_on, state, self.policy_for(patient.unit))
        if before is None or before.state != brief.state or (patient.stored_at or 0) // HOUR != now // HOUR:
            entry.stored()
        stored_at = now if entry.id else patient.stored_at
        patients.save_brief(connection, patient.key, brief, assessed_at=now, stored_at=stored_at)

    def patient_alerts(self, connection: Connection, source: str, patient_id: str) -> PatientAlerts:
        """Read all that a hook's card needs from the store."""
        patient = patients.find(connection, source, patient_id)
        if patient is None:
            return PatientAlerts()
        return PatientAlerts(alert_state.of(connection, patient), _a_hook_may_close(patient), patient.unit)

    def card(self, standing: PatientAlerts, assessment: Assessment, reassess: Reassess, fit: Fit) -> Card | None:
        """Return the card for a hook, without touching the store."""
        policy = self.policy_for(standing.unit)
        reviewed = review(standing.state, assessment, reassess, policy, may_close=standing.may_close)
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
        """Take in a hook's assessment, and store the card that it showed or withheld. A well stranger leaves no trace.

        `unit` is where the chart puts a patient whom the census has not placed.
        """
        if card is None and patients.find(connection, source, assessment.patient_id) is None:
            return
        patient = patients.register(connection, source, assessment.patient_id, assessment.time.timestamp())
        may_close = _a_hook_may_close(patient)
        entry, state = self._take_in(connection, patient, assessment, reassess, may_close=may_close, unit=unit)
        if card:
            alerts.store_card(
                connection, card, entry.assessment, entry.stored(), state.active.id if state.active else None, user
            )
            if self.is_silent(entry.unit):
                withheld.mark_card(connection, card.uuid)

    def close_on_leaving(self, connection: Connection, patient_key: int, now: float) -> None:
        """Close the alert of a patient who has left. It stands again, as answered, if they return in this admission."""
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

    def announce(self, connection: Connection, id: str, event: AlertEvent, now: float) -> None:
        """Queue this event's message on each channel, unless silent mode withholds it."""
        if self.channels and (alert := alerts.record(connection, id)) and not self._withholds(alert, event):
            for channel in self.channels:
                _enqueue(connection, channel, alert, event, now)

    def _withholds(self, alert: alerts.AlertRecord, event: AlertEvent) -> bool:
        """Return True to say nothing. Whoever heard of an alert before silent mode began still hears of its end."""
        return alert.withheld or (event == "reminder" and alert.patient_id is not None and self.is_silent(alert.unit))

    def _take_in(
        self,
        connection: Connection,
        patient: patients.PatientRow,
        assessment: Assessment,
        reassess: Reassess,
        *,
        may_close: bool,
        unit: str | None = None,
    ) -> tuple["_Entry", AlertState]:
        before = alert_state.of(connection, patient)
        reviewed = review(before, assessment, reassess, self.policy_for(patient.unit), may_close=may_close)
        entry, state = _Entry(connection, patient.key, patient.unit or unit, reviewed.assessment), reviewed.state
        if before.active or state.active:
            state = self._store(entry, before, reviewed)
        if state != before:
            alert_state.save(connection, patient.key, state)
        return entry, state

    def _store(self, entry: "_Entry", before: AlertState, reviewed: Review) -> AlertState:
        """Make the alerts' rows follow the review. Returns its state, with the id of any new alert."""
        connection, now, state = entry.connection, entry.now, reviewed.state
        row = alerts.find(connection, before.active.id) if before.active else None
        if row and reviewed.left:
            self.close(connection, row, "left", now)
            row = None
        for change, after, message in reviewed.transitions:
            if row and change in _ENDINGS:
                self.close(connection, row, _ENDINGS[change], now)
            if message and after.active:
                raised = self._raise(entry, message, replaces=row.id if row else None)
                return replace(state, last_alert=replace(after.active, id=raised))
            row = alerts.find(connection, after.active.id) if after.active else None
        if row and state.active and state is not before:
            alerts.keep_active(connection, row.id, alerts.slot_of(entry.patient), state.active.level, now)
            # An alert keeps the words that it was raised with, so it is sent again only if they are true again.
            is_back = row.closed_as in ("left", "resolved") and state.told.get(state.active.need) == now
            if is_back and row.status == "open":
                self.announce(connection, row.id, "reminder", now)
        return state

    def _raise(self, entry: "_Entry", message: Message, replaces: str | None) -> str | None:
        return self._open(
            entry.connection,
            alerts.slot_of(entry.patient),
            entry.now,
            patient=entry.patient,
            assessment=entry.stored(),
            unit=entry.unit,
            topic=message.topic.value,
            need=message.needs[0].value,
            indicator=message.indicator,
            summary=summary(entry.assessment, message),
            level=message.level,
            replaces=replaces,
            withheld=self.is_silent(entry.unit),
            **alerts.severity_columns(entry.assessment),
        )

    def _open(self, connection: Connection, slot: str, now: float, **values: Any) -> str | None:
        if id := alerts.open_in(connection, slot, now, **values):
            self.announce(connection, id, "raised", now)
        return id


_ENDINGS: dict[Change, alerts.Ending] = {
    Change.RAISE: "superseded",
    Change.RESOLVE: "resolved",
    Change.WITHDRAW: "withdrawn",
}


class _Entry:
    """An assessment that is stored once, and only if something needs it."""

    def __init__(self, connection: Connection, patient: int, unit: str | None, assessment: Assessment) -> None:
        self.connection, self.patient, self.unit, self.assessment = connection, patient, unit, assessment
        self.now = assessment.time.timestamp()
        self.id: int | None = None

    def stored(self) -> int:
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
