"""Checks whether the database can be read and written."""

import asyncio
import math
import time

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.store import watermarks
from app.store.database import Database
from app.store.tables import metadata

NOT_ANSWERING = "it does not answer"
ANSWER_WITHIN = 3.0  # seconds
WRITE_EVERY = 1.0  # seconds at most, since anyone may ask /ready


class DatabaseHealth:
    """Probes the database. A probe can pass where real work fails, so damage that any statement met counts too."""

    def __init__(self, database: Database, remember_for: float) -> None:
        self._database, self._remember_for = database, remember_for
        self._running_probe: asyncio.Future[str | None] | None = None
        self._written_at = -math.inf

    async def fault(self) -> str | None:
        """Return what is wrong, as a clause, or None. Concurrent callers share one probe."""
        if self._running_probe is None or self._running_probe.done():
            self._running_probe = asyncio.get_running_loop().run_in_executor(None, self._probe)
        probe = self._running_probe
        await asyncio.wait([probe], timeout=ANSWER_WITHIN)
        if damage := self._database.damage:
            return damage.description
        return probe.result() if probe.done() else NOT_ANSWERING

    def _probe(self) -> str | None:
        database = self._database
        try:
            with database.reading() as connection:
                for table in metadata.tables.values():
                    *_, last_column = table.c  # using it makes the database read a row, and not only an index
                    connection.execute(select(*table.primary_key, last_column.is_(None)).limit(1)).all()
            if time.monotonic() - self._written_at >= WRITE_EVERY:
                with database.transaction() as connection:
                    watermarks.add(connection, watermarks.HEALTH_CHECKS, 1)
                self._written_at = time.monotonic()
            self._forget_old_damage()
        except SQLAlchemyError:
            return NOT_ANSWERING
        return None

    def _forget_old_damage(self) -> None:
        """Forget damage that has not been met lately. A corrupt SQLite file must first pass an integrity check."""
        database, damage = self._database, self._database.damage
        if damage is None or time.monotonic() - damage.seen_at < self._remember_for:
            return
        if damage.is_corruption and not database.is_postgresql:
            with database.reading() as connection:
                if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                    database.damage = damage._replace(seen_at=time.monotonic())
        if database.damage is damage:
            database.damage = None
