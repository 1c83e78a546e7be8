"""Reads a patient's or an alert's history: its assessments, the cards shown, and the feedback on them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Raw, Struct
from sqlalchemy import ColumnElement, Connection, select

from app.chart.time import to_datetime
from app.store.tables import assessments, cards, feedback, patients

MOST_FOR_AN_ALERT = 1000


class CardFeedback(Struct, frozen=True):
    """What a clinician did with a card, as the EHR reported it."""

    outcome: str
    time: datetime
    reason: str | None
    comment: str | None
    suggestions: list[str]


class CardShown(Struct, frozen=True):
    """A card as it was sent, with any feedback on it."""

    card: Raw
    shown_to: str | None
    alert: str | None
    feedback: list[CardFeedback]
    withheld: bool  # by silent mode, so it was not shown after all


class HistoryEntry(Struct, frozen=True):
    """An assessment exactly as it was made, whatever has been corrected or upgraded since."""

    id: int
    source: str
    assessment: Raw
    cards: list[CardShown]


def of_patient(connection: Connection, source: str, id: str, before: int | None, limit: int) -> list[HistoryEntry]:
    """Return a patient's stored assessments, newest first. `before` is the last id of the previous page."""
    chosen = [patients.c.source == source, patients.c.id == id]
    if before:
        chosen.append(assessments.c.id < before)
    return _entries(connection, chosen, limit)


def of_alert(connection: Connection, id: str, assessment: int | None) -> list[HistoryEntry]:
    """Return the assessment that raised an alert, and those whose cards were shown for it."""
    shown = assessments.c.id.in_(select(cards.c.assessment).where(cards.c.alert == id))
    return _entries(connection, [(assessments.c.id == assessment) | shown], MOST_FOR_AN_ALERT)


def _entries(connection: Connection, chosen: Sequence[ColumnElement[bool]], limit: int) -> list[HistoryEntry]:
    query = select(assessments, patients.c.source).join(patients).where(*chosen)
    found = connection.execute(query.order_by(assessments.c.id.desc()).limit(limit)).all()
    card_rows = connection.execute(select(cards).where(cards.c.assessment.in_([row.id for row in found]))).all()
    responses: dict[str, list[CardFeedback]] = defaultdict(list)
    given = select(feedback).where(feedback.c.card.in_([row.uuid for row in card_rows])).order_by(feedback.c.time)
    for row in connection.execute(given):
        responses[row.card].append(
            CardFeedback(row.outcome, to_datetime(row.time), row.reason, row.comment, row.suggestions)
        )
    shown: dict[int, list[CardShown]] = defaultdict(list)
    for card in card_rows:
        shown[card.assessment].append(
            CardShown(Raw(card.body), card.shown_to, card.alert, responses[card.uuid], card.withheld)
        )
    return [HistoryEntry(row.id, row.source, Raw(row.body), shown[row.id]) for row in found]
