"""Whether the database can be read and written."""

import asyncio
import math
import time

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.store import watermarks
from app.store.database import Database
from app.store.tables import metadata

SILENT = "it does not answer"
ANSWER_WITHIN = 3.0  # seconds
WRITE_EVERY = 1.0  # seconds at most, since anyone may ask /ready


class Health:
    """Tries the database. A small trial can pass where real work fails, so damage that any statement met counts too."""

    def __init__(self, database: Database, remember_for: float) -> None:
        self._database, self._remember_for = database, remember_for
        self._trial: asyncio.Future[str | None] | None = None
        self._written_at = -math.inf

    async def fault(self) -> str | None:
        """Return what is wrong, as a clause, or None. Callers who come together share one trial."""
        if self._trial is None or self._trial.done():
            self._trial = asyncio.get_running_loop().run_in_executor(None, self._try)
        trial = self._trial
        await asyncio.wait([trial], timeout=ANSWER_WITHIN)
        damage = self._database.damage
        return damage.what if damage else trial.result() if trial.done() else SILENT

    def _try(self) -> str | None:
        database = self._database
        try:
            with database.reading() as connection:
                for table in metadata.tables.values():
                    connection.execute(select(*table.primary_key, [*table.c][-1].is_(None)).limit(1)).all()
            if time.monotonic() - self._written_at >= WRITE_EVERY:
                with database.transaction() as connection:
                    watermarks.add(connection, watermarks.HEALTH_CHECKS, 1)
                self._written_at = time.monotonic()
            self._forget_old_damage()
        except SQLAlchemyError:
            return SILENT
        return None

    def _forget_old_damage(self) -> None:
        """Let go of damage that has not been met lately. A corrupt SQLite file must first be shown to be whole."""
        database, damage = self._database, self._database.damage
        if damage is None or time.monotonic() - damage.seen_at < self._remember_for:
            return
        if damage.is_corruption and not database.is_postgresql:
            with database.reading() as connection:
                if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                    database.damage = damage._replace(seen_at=time.monotonic())
        if database.damage is damage:
            database.damage = None
