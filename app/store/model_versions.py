"""The model registry's tables: versions and their log, which the database keeps append-only."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Double,
    ForeignKeyConstraint,
    LargeBinary,
    Table,
    insert,
    select,
)

from app.chart.time import to_datetime
from app.predictors.card import Grade
from app.store import audit, watermarks
from app.store.tables import Serial, Text, metadata

Action = Literal["added", "promoted", "overridden", "refused", "rolled-back"]

versions = Table(
    "model_versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("grade", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("data_digest", Text),
    Column("settings", JSON, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("archive", LargeBinary, nullable=False),
)

# What is live follows from this log alone, so the two cannot disagree.
events = Table(
    "model_events",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text),
    Column("verdict", JSON(none_as_null=True)),
    ForeignKeyConstraint(["name", "version"], ["model_versions.name", "model_versions.version"]),
)


class Version(Struct, frozen=True):
    """One trained version of a model: its evidence grade, its data and its settings."""

    name: str
    version: str
    grade: Grade
    data: str
    data_digest: str | None
    settings: dict[str, Any]
    seed: int
    sha256: str  # of the archive of its files


class LogEntry(Struct, frozen=True):
    """One action on a model version: who took it, when and why."""

    time: datetime
    name: str
    version: str
    action: Action
    actor: str
    reason: str | None
    verdict: dict[str, Any] | None  # the gate's


def lock(connection: Connection) -> None:
    """Take the lock that whoever writes to the log must hold."""
    watermarks.add(connection, "registry_writes", 1)


def add(connection: Connection, version: Version, archive: bytes) -> None:
    """Store a version with its files."""
    connection.execute(insert(versions), asdict(version) | {"archive": archive})


def described(connection: Connection, name: str) -> dict[str, Version]:
    """Return a model's versions, by version."""
    rows = connection.execute(select(*versions.c[Version.__struct_fields__]).where(versions.c.name == name))
    return {row.version: Version(*row) for row in rows}


def archive(connection: Connection, name: str, version: str) -> tuple[bytes, str] | None:
    """Return a version's files, with the digest that they should have."""
    chosen = (versions.c.name == name) & (versions.c.version == version)
    row = connection.execute(select(versions.c.archive, versions.c.sha256).where(chosen)).first()
    return (row.archive, row.sha256) if row else None


def record(
    connection: Connection,
    *,
    time: float,
    name: str,
    version: str,
    action: Action,
    actor: str,
    reason: str | None,
    verdict: dict[str, Any] | None,
) -> None:
    """Append an entry to the model's log, and to the audit trail."""
    entry = {"time": time, "name": name, "version": version, "action": action, "actor": actor}
    connection.execute(insert(events), entry | {"reason": reason, "verdict": verdict})
    audit.record(connection, time, actor, action, model=f"{name}/{version}")


def log(connection: Connection, name: str) -> list[LogEntry]:
    """Return a model's log, oldest first."""
    query = select(*events.c[LogEntry.__struct_fields__]).where(events.c.name == name).order_by(events.c.number)
    return [LogEntry(to_datetime(time), *rest) for time, *rest in connection.execute(query)]


class LoggedAction(NamedTuple):
    """The part of a log entry that decides which version is live."""

    name: str
    version: str
    action: str


def actions(connection: Connection) -> list[LoggedAction]:
    """Return the log of every model in brief, oldest first."""
    query = select(*events.c[LoggedAction._fields]).order_by(events.c.number)
    return list(map(LoggedAction._make, connection.execute(query)))
