"""The administrator's background jobs: training, promotion and reports. Only one runs at a time."""

from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import JSON, Column, Connection, Double, Table, select, update

from app.chart.time import to_datetime
from app.store.database import upsert
from app.store.tables import Text, metadata

JobStatus = Literal["running", "succeeded", "failed", "cancelled"]
MOST_LISTED = 100

jobs = Table(
    "model_jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("slot", Text, unique=True),  # held while running: the database itself refuses a second job
    Column("name", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("version", Text),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
)


class Job(Struct, frozen=True):
    """A background job: what was requested, by whom, and how far it has got."""

    id: str
    name: str
    actor: str
    request: dict[str, Any]
    status: JobStatus
    message: str  # the step it is at, or how it ended
    version: str | None
    started_at: datetime
    seen_at: datetime


class JobUpdate(TypedDict, total=False):
    """The columns that change while a job runs."""

    message: str
    seen_at: float  # its last heartbeat


def open_job(
    connection: Connection,
    now: float,
    *,
    id: str,
    name: str,
    actor: str,
    request: dict[str, Any],
    message: str,
    version: str | None = None,
) -> bool:
    """Store a new running job. Returns False if another is running."""
    row = {"id": id, "name": name, "actor": actor, "request": request, "message": message, "version": version}
    new = upsert(connection, jobs).values(slot="only", status="running", started_at=now, seen_at=now, **row)
    opened = connection.execute(new.on_conflict_do_nothing(index_elements=["slot"]).returning(jobs.c.id))
    return opened.first() is not None


def change_running_job(connection: Connection, id: str, **values: Unpack[JobUpdate]) -> None:
    """Set these columns of a job, if it is still running."""
    connection.execute(update(jobs).where(jobs.c.id == id, jobs.c.status == "running").values(**values))


def cancel_job(connection: Connection, id: str, message: str) -> None:
    """Mark a job as cancelled, if it is still running."""
    cancelled = {"slot": None, "status": "cancelled", "message": message}
    connection.execute(update(jobs).where(jobs.c.id == id, jobs.c.status == "running").values(**cancelled))


def end_job(connection: Connection, id: str, status: JobStatus, message: str, version: str | None) -> None:
    """Record how a job ended, even if it had been marked as failed for want of a heartbeat."""
    ended = {"slot": None, "status": status, "message": message, "version": version}
    connection.execute(update(jobs).where(jobs.c.id == id).values(**ended))


def fail_running_job(connection: Connection, message: str, *, id: str = "", unseen_since: float = 0) -> None:
    """Mark the running job as failed, if it has this id or has had no heartbeat since that time."""
    gone = (jobs.c.status == "running") & ((jobs.c.id == id) | (jobs.c.seen_at < unseen_since))
    connection.execute(update(jobs).where(gone).values(slot=None, status="failed", message=message))


def latest_jobs(connection: Connection, id: str | None = None) -> list[Job]:
    """Return the latest jobs, newest first, or the one with this id."""
    query = select(*jobs.c[Job.__struct_fields__]).order_by(jobs.c.started_at.desc()).limit(MOST_LISTED)
    rows = connection.execute(query.where(jobs.c.id == id) if id else query)
    return [
        replace(Job(*row), started_at=to_datetime(row.started_at), seen_at=to_datetime(row.seen_at)) for row in rows
    ]
