"""Messages that were committed with their alert, and are sent afterwards until they arrive."""

from typing import Any

from sqlalchemy import Connection, Row, exists, func, insert, select, update

from app.store.tables import outbox


def enqueue(connection: Connection, id: str, alert: str, channel: str, body: bytes, now: float) -> None:
    values = {"id": id, "alert": alert, "channel": channel, "body": body.decode(), "queued_at": now, "due_at": now}
    connection.execute(insert(outbox).values(values))


def lease(connection: Connection, channel: str, now: float, until: float, limit: int) -> list[Row[Any]]:
    """What is due, hidden from other senders until then. An alert's messages go in order."""
    earlier = outbox.alias()
    blocked = exists().where(
        earlier.c.alert == outbox.c.alert,
        earlier.c.channel == channel,
        earlier.c.number < outbox.c.number,
        earlier.c.due_at.is_not(None),
    )
    due = select(outbox).where(outbox.c.channel == channel, outbox.c.due_at <= now, ~blocked)
    rows = list(connection.execute(due.order_by(outbox.c.due_at).limit(limit).with_for_update(skip_locked=True)))
    if rows:
        chosen = outbox.c.number.in_([it.number for it in rows])
        connection.execute(update(outbox).where(chosen).values(due_at=until, attempts=outbox.c.attempts + 1))
    return rows


def oldest(connection: Connection, channels: list[str]) -> float | None:
    waiting = (outbox.c.due_at.is_not(None), outbox.c.channel.in_(channels))
    return connection.scalar(select(func.min(outbox.c.queued_at)).where(*waiting))


def settle(connection: Connection, number: int, retry_at: float | None) -> None:
    pending = outbox.c.due_at.is_not(None)
    connection.execute(update(outbox).where(outbox.c.number == number, pending).values(due_at=retry_at))
