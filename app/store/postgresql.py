"""Deadlines for PostgreSQL. The server's own time-outs cannot help when it is the server that has frozen."""

from typing import Any

import psycopg
from sqlalchemy import Connection

LOCK_SHARE = 0.9  # of the deadline


class _DeadlineConnection(psycopg.Connection[Any]):
    """A connection that hangs up when the server takes too long over one statement."""

    longest_wait: float | None = None
    unlimited_until_commit = False

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or (None if self.unlimited_until_commit else self.longest_wait))
        except psycopg.OperationalError as error:
            if error.sqlstate is None:  # not an answer from the server, so the connection's state is unknown
                self.close()
            raise
        finally:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self.unlimited_until_commit = False


def connect_with_deadline(seconds: float, options: dict[str, Any]) -> psycopg.Connection[Any]:
    """Open a connection that waits at most `seconds` for each answer.

    The server's lock timeout is a little shorter, so that it is not left waiting after we give up.
    """
    connection = _DeadlineConnection.connect(**options)
    connection.longest_wait = seconds
    connection.execute(f"SET lock_timeout = {LOCK_SHARE * seconds * 1000:.0f}")  # in milliseconds
    connection.commit()
    return connection


def allow_any_time(connection: Connection) -> None:
    """Lift the deadlines for the rest of this transaction."""
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
    driver = connection.connection.driver_connection
    assert isinstance(driver, _DeadlineConnection)
    driver.unlimited_until_commit = True
