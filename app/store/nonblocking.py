"""The database for a caller who cannot wait for it: reads that give up early, and writes that catch up later."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import stamina
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from app.errors import StoreUnreachableError
from app.logs import log, log_crash
from app.store.database import Database

T = TypeVar("T")
Write = Callable[[Connection], object]

# How long to wait for each, as a multiple of the caller's deadline.
POSTGRESQL_READ_WAIT, SQLITE_READ_WAIT, WRITE_WAIT = 0.3, 4, 0.1
RETRY_AFTER = 0.5  # seconds
FLUSH_WITHIN = 5.0
MOST_BYTES_QUEUED = 256 * 2**20
SMALLEST_ENTRY = 2**13  # bytes
_SLICES = 5


class _QueuedWrites(NamedTuple):
    writes: Sequence[Write]
    size: int
    done: Future[bool]


class NonBlockingDatabase:
    """Reads with a short time-out, and writes through a queue that a background thread commits in order.

    While a read or a write is overdue, later ones are not waited for at all.
    """

    def __init__(self, database: Database, deadline: float) -> None:
        self.database, self._deadline = database, deadline
        # No lock holds up a read of SQLite, so a slow one means that this process is busy, and is worth waiting for.
        self._read_within = deadline * (POSTGRESQL_READ_WAIT if database.is_postgresql else SQLITE_READ_WAIT)
        self._overdue_reads: set[asyncio.Future[Any]] = set()
        self._overdue_write: Future[bool] | None = None
        self._queue: deque[_QueuedWrites] = deque()
        self._bytes_queued = 0
        self._writing = False
        self._lock = threading.Lock()

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Return what the query finds. Raises StoreUnreachableError if it fails, or takes more than a moment."""

        def run() -> T:
            with self.database.reading() as connection:
                return query(connection)

        if not self._overdue_reads:
            reading = asyncio.get_running_loop().run_in_executor(None, run)
            reading.add_done_callback(self._end_read)
            if not await _ends_within(reading, self._read_within):
                self._overdue_reads.add(reading)
            elif not isinstance(reading.exception(), SQLAlchemyError):
                return reading.result()
        raise StoreUnreachableError("The database did not answer in time.")

    def _end_read(self, reading: asyncio.Future[Any]) -> None:
        self._overdue_reads.discard(reading)
        if not reading.cancelled() and (error := reading.exception()):
            log_crash(error)

    def queue(self, writes: Sequence[Write], bytes_held: int = 0) -> Future[bool]:
        """Queue writes to be committed together when the database allows. The future is False if they never are.

        `bytes_held` is about how much memory they keep in use meanwhile.
        """
        entry = _QueuedWrites(writes, max(bytes_held, SMALLEST_ENTRY), Future())
        entry.done.set_running_or_notify_cancel()  # so that a caller who stops waiting does not cancel it
        with self._lock:
            if self._queue and self._bytes_queued + entry.size > MOST_BYTES_QUEUED:
                log.error("a record was dropped: too many are waiting for the database")
                entry.done.set_result(False)
                return entry.done
            self._queue.append(entry)
            self._bytes_queued += entry.size
            if not self._writing:
                self._writing = True
                threading.Thread(target=self._write_all, name="writer", daemon=True).start()
        return entry.done

    async def wait_briefly_for(self, written: Future[bool]) -> bool:
        """Return True if queued writes are committed within a moment, as they are while the database is well."""
        if self._overdue_write and not self._overdue_write.done():
            return False
        if await _ends_within(asyncio.wrap_future(written), WRITE_WAIT * self._deadline):
            return written.result()
        self._overdue_write = written
        return False

    async def flush(self) -> None:
        """Wait a few seconds at most for what has been queued so far."""
        with self._lock:
            last = self._queue[-1].done if self._queue else None
        if last:
            await _ends_within(asyncio.wrap_future(last), FLUSH_WITHIN)

    def _write_all(self) -> None:
        while True:
            entry = self._queue[0]
            committed = self._commit(entry.writes)
            if not committed and len(entry.writes) > 1:  # one that cannot be written must not cost the others
                for write in entry.writes:
                    self._commit([write])
            with self._lock:
                self._bytes_queued -= self._queue.popleft().size
                more = self._writing = bool(self._queue)
            entry.done.set_result(committed)
            if not more:
                return

    def _commit(self, writes: Sequence[Write]) -> bool:
        """Commit the writes, retrying while the database is unavailable. Returns False if they cannot be written."""
        attempts = stamina.retry_context(
            on=(OperationalError, PoolTimeoutError), attempts=None, timeout=None, wait_max=RETRY_AFTER
        )
        try:
            for attempt in attempts:
                if self.database.closed:
                    return False
                if attempt.num == 2:
                    log.warning("records are waiting for the database")
                with attempt, self.database.transaction() as connection:
                    for write in writes:
                        write(connection)
        except Exception as error:
            log_crash(error)
            return False
        return True


async def _ends_within(work: asyncio.Future[Any], seconds: float) -> bool:
    """Return True if the work ends in time. Waiting in slices stops a pause of this process from using all of it."""
    for _ in range(_SLICES):
        if (await asyncio.wait([work], timeout=seconds / _SLICES))[0]:
            return True
    return False
