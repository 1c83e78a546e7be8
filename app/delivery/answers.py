"""What people do about alerts: acknowledging, snoozing, overriding, and changing their mind. All of it is kept."""

from hashlib import sha256

import msgspec
from sqlalchemy import Connection

from app.alerts.state import COMFORT_CARE, CONFIRM_INFECTION, NOT_MY_PATIENT, OVERRIDE_REASONS, Status, answered
from app.cards.phrases import ago
from app.chart.time import HOUR, to_datetime
from app.delivery.ledger import Ledger
from app.errors import ConflictError, NotFoundError
from app.store import alert_state, alerts, answers, patients
from app.store.alerts import AlertRecord
from app.store.answers import Action, Answer
from cds_hooks import Feedback

LONGEST_COMMENT = 1000  # characters
STATUS_AFTER: dict[Action, Status] = {
    "acknowledge": "acknowledged",
    "snooze": "snoozed",
    "override": "overridden",
    "reopen": "open",
}
PAST_TENSE = {"acknowledge": "acknowledged", "snooze": "snoozed", "override": "overridden", "reopen": "reopened"}
_WHY_CLOSED = {
    "superseded": "That alert has been replaced by a newer one, which needs an answer of its own.",
    "resolved": "That alert is closed: it has resolved.",
    "withdrawn": "That alert is closed: the data that raised it was corrected.",
    "left": "That alert is closed: the patient has left.",
}


def answer_alert(ledger: Ledger, alert_id: str, answer: Answer, *, seen: int | None = None) -> AlertRecord:
    """Answer an active alert, and return it as it then is.

    `seen` is how many answers the alert had when the person looked at it. If someone has answered since, nothing
    changes and a ConflictError says who did.
    """
    with ledger.database.transaction() as connection:
        alert, record = _locked(connection, alert_id), alerts.record(connection, alert_id)
        if alert is None or record is None:
            raise NotFoundError("There is no such alert.")
        if alert.closed_as:
            raise ConflictError(_WHY_CLOSED[alert.closed_as])
        unseen = [] if seen is None else list(filter(takes_effect, record.answers[seen:]))
        if unseen and _is_a_repeat(answer, unseen[-1]):
            return record
        if unseen:
            raise ConflictError(_conflict_message(unseen[-1], answer))
        if answer.reason in (COMFORT_CARE, CONFIRM_INFECTION) and alert.patient is None:
            raise ConflictError("That answer is about a patient, and an operational alert has none.")
        if _is_comfort_care(alert) and answer.action != "reopen" and answer.reason != COMFORT_CARE:
            raise ConflictError("That alert is silenced for comfort care. Reopen it to reverse that.")
        answers.append(connection, alert_id, answer)
        _apply(connection, alert, answer)
        record = alerts.record(connection, alert_id)
    assert record
    return record


def takes_effect(answer: Answer) -> bool:
    """Return False for an answer that is recorded but leaves the alert as it was."""
    return answer.reason != NOT_MY_PATIENT


def take_feedback(ledger: Ledger, batch: list[Feedback], now: float) -> None:
    """Store each piece of CDS Hooks feedback once, even about an unknown card, and apply it as an answer."""
    for feedback in batch:
        with ledger.database.transaction() as connection:
            _take_one(connection, feedback, now)


def _take_one(connection: Connection, feedback: Feedback, now: float) -> None:
    card = alerts.shown_card(connection, feedback.card.lower())
    alert = _locked(connection, card.alert) if card else None  # the card's own alert, never a later and graver one
    reason = feedback.reason.reason.code if feedback.reason.reason else None
    is_new = alerts.store_feedback(
        connection,
        digest=sha256(msgspec.json.encode(feedback)).hexdigest(),
        patient=card and card.patient,
        card=card.uuid if card else feedback.card,
        outcome=feedback.outcome,
        time=feedback.outcome_timestamp.timestamp(),
        received_at=now,
        reason=reason,
        comment=feedback.reason.user_comment,
        suggestions=[suggestion.id for suggestion in feedback.accepted_suggestions],
    )
    if not (is_new and card and alert):
        return
    answer = Answer(
        action="acknowledge" if feedback.outcome == "accepted" else "override",
        by=card.shown_to,
        actor=card.shown_to,
        at=to_datetime(now),
        reason=reason,
        comment=feedback.reason.user_comment,
    )
    answers.append(connection, alert.id, answer)
    # Feedback gets no reply that could say someone else has answered, so an accepted order does not undo an override.
    would_undo = _is_comfort_care(alert) or (alert.status == "overridden" and answer.action == "acknowledge")
    if alert.slot and not would_undo:
        _apply(connection, alert, answer)


def end_snoozes(ledger: Ledger, now: float) -> None:
    """Open each alert whose snooze has run out, and send its reminder."""
    with ledger.database.reading() as connection:
        over = [alert.id for alert in alerts.snoozes_over(connection, now)]
    for alert_id in over:
        with ledger.database.transaction() as connection:
            alert = _locked(connection, alert_id)
            if alert and alert.slot and alert.status == "snoozed" and (alert.snoozed_until or 0) <= now:
                alerts.change(connection, alert_id, status="open", status_at=now, snoozed_until=None)
                ledger.announce(connection, alert_id, "reminder", now)


def _apply(connection: Connection, alert: alerts.AlertRow, answer: Answer) -> None:
    """Update the alert's row and its patient's alert state with an answer."""
    if not takes_effect(answer):
        return
    # A card can offer "confirm infection" only as an override, but it agrees with the alert.
    status = "acknowledged" if answer.reason == CONFIRM_INFECTION else STATUS_AFTER[answer.action]
    now, until = answer.at.timestamp(), answer.until.timestamp() if answer.until else None
    if alert.patient and (patient := patients.lock(connection, alert.patient)):
        before = alert_state.of(connection, patient)
        state = answered(before, status, now, reason=answer.reason, until=until)
        alert_state.save(connection, patient.key, state)
        if state.judgements != before.judgements:  # with no digest, the next poll assesses even an unchanged chart
            patients.change(connection, patient.key, digest=None)
    alerts.change(connection, alert.id, status=status, status_at=now, reason=answer.reason, snoozed_until=until)


def _is_a_repeat(answer: Answer, last: Answer) -> bool:
    """Return True for a double tap, or a form that was sent twice."""
    return (answer.actor, answer.action, answer.reason) == (last.actor, last.action, last.reason)


def _conflict_message(theirs: Answer, refused: Answer) -> str:
    when = ago((refused.at - theirs.at).total_seconds() / HOUR)
    why = f" ({OVERRIDE_REASONS.get(theirs.reason, theirs.reason)})" if theirs.reason else ""
    what = f"{PAST_TENSE[theirs.action]} by {theirs.by or 'someone else'} {when}{why}"
    return f"That alert was {what}, so your answer was not recorded. Look again before you answer."


def _locked(connection: Connection, alert_id: str | None) -> alerts.AlertRow | None:
    """Lock an alert and return it. Its patient is locked first, as the poller does, so the two cannot deadlock."""
    if (alert := alerts.find(connection, alert_id)) and alert.patient:
        patients.lock(connection, alert.patient)
    return alerts.lock(connection, alert_id)


def _is_comfort_care(alert: alerts.AlertRow) -> bool:
    return alert.status == "overridden" and alert.reason == COMFORT_CARE
