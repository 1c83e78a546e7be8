"""What has been done about an alert, in words: who was paged, and who answered."""

from datetime import datetime, timedelta
from typing import NamedTuple

from app.access.caller import Caller
from app.alerts.state import NOT_MY_PATIENT, OVERRIDE_REASONS
from app.cards.phrases import capital
from app.delivery.answers import PAST_TENSE, STATUS_AFTER, takes_effect
from app.store.alerts import AlertRecord
from app.store.answers import Answer
from app.store.paging import PageRecord

UNDO_WITHIN = timedelta(minutes=15)  # on the board; the patient's page can always reopen
NOBODY_NAMED = "an unnamed user"
_SENT = {"alert": "Paged", "reminder": "Reminded", "escalation": "Escalated to"}
_ENDINGS = {
    "superseded": "Replaced by a newer alert",
    "resolved": "Resolved",
    "withdrawn": "Withdrawn: the data was corrected",
    "left": "Closed: the patient left",
}


class HistoryLine(NamedTuple):
    """One line of an alert's history."""

    time: datetime
    text: str
    comment: str | None = None
    until: datetime | None = None


def history_of(alert: AlertRecord) -> list[HistoryLine]:
    """Return an alert's pages, answers and end, oldest first."""
    entries = [HistoryLine(page.sent_at or page.queued_at, _page_words(page)) for page in alert.pages]
    entries += [HistoryLine(answer.at, _answer_words(answer), answer.comment, answer.until) for answer in alert.answers]
    if alert.closed_at and alert.closed_as:
        entries.append(HistoryLine(alert.closed_at, _ENDINGS[alert.closed_as]))
    return sorted(entries, key=lambda entry: entry.time)


def current_answer(alert: AlertRecord) -> Answer | None:
    """Return the answer that gave an alert its status."""
    for answer in reversed(alert.answers):
        has_its_status = answer.reason or STATUS_AFTER[answer.action] == alert.status
        if takes_effect(answer) and answer.reason == alert.reason and has_its_status:
            return answer
    return None


def who_and_why(answer: Answer) -> str:
    """Return who answered and their reason, as in "Ada Okafor: A value is wrong"."""
    return f"{answer.by or capital(NOBODY_NAMED)}{_reason(answer)}"


def latest_event(alert: AlertRecord) -> str:
    """Return the last thing that happened to an alert that is still unanswered, or nothing."""
    entries = history_of(alert)
    return entries[-1].text if entries else ""


def may_undo(answer: Answer, viewer: Caller, now: datetime) -> bool:
    """Return True for the viewer's own recent answer."""
    return answer.actor == viewer.name and now - answer.at <= UNDO_WITHIN


def _answer_words(answer: Answer) -> str:
    who = answer.by or NOBODY_NAMED
    if answer.reason == NOT_MY_PATIENT:
        return f"“Not my patient”, said {who}"
    return f"{capital(PAST_TENSE[answer.action])} by {who}{_reason(answer)}"


def _reason(answer: Answer) -> str:
    return f": {OVERRIDE_REASONS.get(answer.reason, answer.reason)}" if answer.reason else ""


def _page_words(page: PageRecord) -> str:
    if page.sent_at:
        return f"{_SENT[page.kind]} {page.recipient}"
    return f"{'Page not sent to' if page.dropped_at else 'Trying to page'} {page.recipient}"
