"""Procrastinate's tables, through which workers share the beds."""

import procrastinate
from sqlalchemy import text

from app.store.database import Database

_LIVE_WORKERS = text("SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - interval '30 seconds'")
# A queued task says only "poll these patients now", so one that a dead worker held is not worth running again.
_DROP_ORPHANS = text("DELETE FROM procrastinate_jobs WHERE status = 'doing' AND worker_id IS NULL")


def install(database: Database) -> None:
    """Create the queue's tables, unless they are there."""
    with database.changing_schema() as connection:
        if connection.scalar(text("SELECT to_regclass('procrastinate_jobs')")) is None:
            driver = connection.connection.driver_connection
            assert driver
            driver.execute(procrastinate.schema.SchemaManager.get_schema())


def tidy_and_count_workers(database: Database) -> int:
    """Drop the tasks of dead workers, and return how many are alive."""
    with database.transaction() as connection:
        connection.execute(_DROP_ORPHANS)
        return connection.execute(_LIVE_WORKERS).scalar_one()
