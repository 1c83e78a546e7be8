"""What replicas must agree on about callers: who is signed in, and which one-time tokens are spent.

Only digests are kept, so that a copy of the database lets nobody in.
"""

from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import JSON, Column, Connection, Double, Table, delete, insert, select

from app.store.database import upsert
from app.store.tables import Text, metadata

KEPT_PAST_EXPIRY = 600.0  # seconds; replicas' clocks differ

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("display_name", Text),
    Column("roles", JSON, nullable=False),
    Column("source", Text),
    Column("patient_id", Text),
    Column("expires_at", Double, nullable=False),
)

spent_tokens = Table(
    "spent_tokens", metadata, Column("digest", Text, primary_key=True), Column("expires_at", Double, nullable=False)
)


class Session(NamedTuple):
    """Who a browser's cookie stands for, and until when."""

    name: str
    display_name: str | None
    roles: list[Any]
    source: str | None  # with patient_id: the patient of a SMART launch
    patient_id: str | None
    expires_at: float


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def begin(connection: Connection, secret: str, session: Session) -> None:
    """Store a new session."""
    connection.execute(insert(sessions), {"digest": _digest(secret), **session._asdict()})


def find(connection: Connection, secret: str, now: float) -> Session | None:
    """Return the session with this secret, unless it has expired."""
    live = sessions.c.digest == _digest(secret), sessions.c.expires_at > now
    row = connection.execute(select(*sessions.c[Session._fields]).where(*live)).first()
    return Session._make(row) if row else None


def end(connection: Connection, secret: str) -> None:
    """End the session with this secret, if there is one."""
    connection.execute(delete(sessions).where(sessions.c.digest == _digest(secret)))


def end_those_about(connection: Connection, source: str, patient_id: str) -> None:
    """End the sessions that were launched from this patient's chart."""
    connection.execute(delete(sessions).where(sessions.c.source == source, sessions.c.patient_id == patient_id))


def spend(connection: Connection, token_id: str, expires_at: float) -> bool:
    """Record a one-time token's use. Of all the processes that are shown it, exactly one gets True."""
    first = upsert(connection, spent_tokens).on_conflict_do_nothing().returning(spent_tokens.c.digest)
    return connection.execute(first, {"digest": _digest(token_id), "expires_at": expires_at}).first() is not None


def is_spent(connection: Connection, token_id: str) -> bool:
    """Return True if a use of this one-time token is on record."""
    return (
        connection.scalar(select(spent_tokens.c.digest).where(spent_tokens.c.digest == _digest(token_id))) is not None
    )


def forget_expired(connection: Connection, now: float) -> None:
    """Delete the sessions and spent tokens that no replica could still accept."""
    for table in (sessions, spent_tokens):
        connection.execute(delete(table).where(table.c.expires_at < now - KEPT_PAST_EXPIRY))
