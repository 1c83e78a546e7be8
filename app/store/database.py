"""Opens and migrates the database, and provides its transactions. Every wait has a deadline, except a migration's."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.pool import ConnectionPoolEntry

from app.errors import ConfigurationError, StoreError, StoreUnreachableError
from app.packaged import packaged
from app.settings import SQLITE_FILE

LONGEST_WAIT = 10.0  # seconds, for a connection, a lock or the answer to one statement
_SCHEMA_LOCK = 0x5E9515  # the key of a PostgreSQL advisory lock; any number that no other program uses
_FULL, _CORRUPT, _UNWRITABLE = "its disk is full", "it is corrupt", "it cannot be read or written"
# Errors that waiting does not cure: by SQLite's result code, and by the start of PostgreSQL's SQLSTATE.
_SQLITE_DAMAGE = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_CORRUPT: _CORRUPT,
    sqlite3.SQLITE_NOTADB: _CORRUPT,
    sqlite3.SQLITE_IOERR: _UNWRITABLE,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
}
_POSTGRESQL_DAMAGE = {"53100": _FULL, "XX": _CORRUPT, "42P01": _CORRUPT, "58": _UNWRITABLE, "25006": _UNWRITABLE}


class Damage(NamedTuple):
    """A fault that a statement ran into, and that waiting will not cure."""

    description: str
    seen_at: float  # by time.monotonic

    @property
    def is_corruption(self) -> bool:
        """Return True if stored data is broken, as opposed to the disk being full or read-only."""
        return self.description == _CORRUPT


def database_url(text: str | None, home: Path) -> URL:
    """Return the URL that the setting means: by default, an SQLite file in the home folder."""
    try:
        url = make_url(text) if text else URL.create("sqlite", database=str(home / SQLITE_FILE))
    except (ArgumentError, ValueError):
        raise ConfigurationError("database_url looks like postgresql://user:password@host/name.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigurationError("database_url must name a PostgreSQL database or an SQLite file.")
    return url


class Database:
    """A migrated database. `damage` is the latest lasting fault that any statement has met."""

    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_postgresql = url.get_backend_name() == "postgresql"
        self.damage: Damage | None = None
        self.closed = False
        self._engine = _postgresql_engine(url) if self.is_postgresql else _sqlite_engine(url)
        # SQLite's own waiting is a poll with growing pauses, in which a busy writer starves the rest.
        self._sqlite_writer = threading.Lock()
        self._migrate()
        event.listen(self._engine, "handle_error", self._note_damage)
        event.listen(self._engine, "checkin", self._hang_up_if_closed)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Yield a connection whose changes are committed together at the end, or not at all."""
        if self.is_postgresql:
            with self._engine.begin() as connection:
                yield connection
            return
        if not self._sqlite_writer.acquire(timeout=LONGEST_WAIT):
            raise OperationalError(None, None, TimeoutError("database is locked"))
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # what SELECT FOR UPDATE does elsewhere
                yield connection
        finally:
            self._sqlite_writer.release()

    def reading(self) -> Connection:
        """Return a connection for reading, to be used in a `with` block."""
        return self._engine.connect()

    @contextmanager
    def changing_schema(self) -> Iterator[Connection]:
        """Yield a transaction with no deadline, to one process at a time, since replicas start together."""
        with self.transaction() as connection:
            if self.is_postgresql:
                from app.store.postgresql import allow_any_time

                allow_any_time(connection)
                connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            yield connection

    def truncate_log(self) -> None:
        """Empty SQLite's log, which after a purge still holds the pages that were deleted."""
        if not self.is_postgresql:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close the idle connections now and the others when their work ends. Background writers give up."""
        self.closed = True
        self._engine.dispose()

    def _hang_up_if_closed(self, _: object, pooled: ConnectionPoolEntry) -> None:
        if self.closed:
            pooled.close()

    def _note_damage(self, context: ExceptionContext) -> None:
        error = context.original_exception
        state = getattr(error, "sqlstate", None) or ""
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits give SQLite's extended code
        in_postgresql = (meaning for prefix, meaning in _POSTGRESQL_DAMAGE.items() if state.startswith(prefix))
        if description := _SQLITE_DAMAGE.get(primary_code) or next(in_postgresql, None):
            self.damage = Damage(description, time.monotonic())

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(packaged("migrations")).replace("%", "%%"))
        try:
            with self.changing_schema() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            self.close()
            raise StoreError(f"The database was written by a newer sepsis-cds, and is untouched: {error}") from None
        except DBAPIError as error:
            self.close()
            unreachable = self.is_postgresql and isinstance(error, OperationalError)
            kind = StoreUnreachableError if unreachable else StoreError
            raise kind(f"Cannot open the database {self.url.set(query={})}: {error.orig}") from None


def for_each_dialect(build: Callable[[Any], Executable]) -> dict[str, Executable]:
    """Build an upsert once for each dialect, by name: building a statement takes longer than running it."""
    return {"postgresql": build(postgresql.insert), "sqlite": build(sqlite.insert)}


def upsert(connection: Connection, table: Table) -> Any:
    """Return an INSERT that has ON CONFLICT."""
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


def _postgresql_engine(url: URL) -> Engine:
    from app.store.postgresql import connect_with_deadline  # psycopg is slow to import

    engine = _engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5})
    event.listen(
        engine, "do_connect", lambda _dialect, _record, _, options: connect_with_deadline(LONGEST_WAIT, options)
    )
    return engine


def _sqlite_engine(url: URL) -> Engine:
    file = Path(str(url.database))
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not file.exists():
        file.touch(mode=0o600)
    engine = _engine(url, connect_args={"timeout": LONGEST_WAIT, "isolation_level": None})
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _engine(url: URL, **options: Any) -> Engine:
    """Return an engine whose errors quote no parameters, which may be a patient's values."""
    return create_engine(url, hide_parameters=True, pool_timeout=LONGEST_WAIT, **options)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
