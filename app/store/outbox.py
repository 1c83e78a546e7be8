"""The transactional outbox: messages are committed with their alert, and then sent until they arrive."""

from typing import NamedTuple

from sqlalchemy import Connection, exists, func, insert, select, update

from app.store.tables import outbox

LONGEST_POSTPONEMENT = 600.0  # seconds; a message that is due later still was postponed before the clock stepped back


class DueMessage(NamedTuple):
    """A stored message that is due to be sent."""

    number: int
    id: str
    channel: str
    body: str
    attempts: int


def enqueue(connection: Connection, id: str, alert: str, channel: str, body: bytes, now: float) -> None:
    """Add a message that is due at once."""
    values = {"id": id, "alert": alert, "channel": channel, "body": body.decode(), "queued_at": now, "due_at": now}
    connection.execute(insert(outbox).values(values))


def lease(
    connection: Connection, channel: str, now: float, until: float, limit: int, *, in_order: bool = True
) -> list[DueMessage]:
    """Return what is due, and hide it from other senders until then. `in_order` keeps an alert's messages in order."""
    earlier = outbox.alias()
    blocked = exists().where(
        earlier.c.alert == outbox.c.alert,
        earlier.c.channel == channel,
        earlier.c.number < outbox.c.number,
        earlier.c.due_at.is_not(None),
    )
    is_due = (outbox.c.due_at <= now) | (outbox.c.due_at > now + LONGEST_POSTPONEMENT)
    due = select(*outbox.c[DueMessage._fields]).where(outbox.c.channel == channel, is_due)
    due = due.where(~blocked) if in_order else due
    rows = connection.execute(due.order_by(outbox.c.due_at).limit(limit).with_for_update(skip_locked=True))
    if messages := list(map(DueMessage._make, rows)):
        chosen = outbox.c.number.in_([message.number for message in messages])
        connection.execute(update(outbox).where(chosen).values(due_at=until, attempts=outbox.c.attempts + 1))
    return messages


def oldest(connection: Connection, channels: list[str]) -> float | None:
    """Return when the longest-waiting message on these channels was queued."""
    waiting = (outbox.c.due_at.is_not(None), outbox.c.channel.in_(channels))
    return connection.scalar(select(func.min(outbox.c.queued_at)).where(*waiting))


def backlog(connection: Connection) -> tuple[int, float | None]:
    """Return how many messages are waiting, and when the oldest was queued."""
    waiting = select(func.count(), func.min(outbox.c.queued_at)).where(outbox.c.due_at.is_not(None))
    count, queued_at = connection.execute(waiting).one()
    return count, queued_at


def settle(connection: Connection, number: int, retry_at: float | None) -> None:
    """Mark a message as delivered, or as due again at `retry_at`."""
    pending = outbox.c.due_at.is_not(None)
    connection.execute(update(outbox).where(outbox.c.number == number, pending).values(due_at=retry_at))
