"""The append-only history of what people did about alerts."""

from collections import defaultdict
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection, Select, insert, select

from app.chart.time import to_datetime
from app.store.tables import answers

Action = Literal["acknowledge", "snooze", "override", "reopen"]


class Answer(Struct, frozen=True, kw_only=True):
    """One answer to an alert."""

    action: Action
    by: str | None  # their name; null if the EHR, or an earlier release, did not record one
    at: datetime
    reason: str | None = None
    comment: str | None = None
    until: datetime | None = None  # of a snooze
    actor: str | None = None  # as the audit trail knows them


def append(connection: Connection, alert_id: str, answer: Answer) -> None:
    """Add an answer to an alert's history."""
    row = {name: getattr(answer, name) for name in Answer.__struct_fields__}
    times = {"at": answer.at.timestamp(), "until": answer.until and answer.until.timestamp()}
    connection.execute(insert(answers), row | times | {"alert": alert_id})


def by_alert(connection: Connection, alert_ids: Select[Any]) -> dict[str, list[Answer]]:
    """Return the answers to the alerts that the query chooses, oldest first."""
    history = defaultdict(list)
    for row in connection.execute(select(answers).where(answers.c.alert.in_(alert_ids)).order_by(answers.c.number)):
        history[row.alert].append(
            Answer(
                action=row.action,
                by=row.by,
                at=to_datetime(row.at),
                reason=row.reason,
                comment=row.comment,
                until=to_datetime(row.until) if row.until else None,
                actor=row.actor,
            )
        )
    return history
