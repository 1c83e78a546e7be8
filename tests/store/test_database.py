"""A closed database holds no connection, as the PostgreSQL server counts them."""

import gc

import psycopg
import pytest
from sqlalchemy import text

from app.errors import StoreError
from app.store.database import Database, database_url
from tests.support.fleet import eventually

OTHER_CLIENTS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid != pg_backend_pid()
"""


@pytest.fixture
def url(postgresql, tmp_path):
    """An empty database. The garbage collector is off meanwhile, since it would close what the code left open."""
    gc.disable()
    yield database_url(postgresql.new_database(), tmp_path)
    gc.enable()


def assert_no_connection_left(url):
    """Fail unless every other client hangs up, which the server takes a moment to see."""
    with psycopg.connect(str(url.set(drivername="postgresql")), autocommit=True) as connection:
        eventually(lambda: connection.execute(OTHER_CLIENTS).fetchone()[0] == 0, within=5)


def test_a_write_under_way_at_closing_is_committed_and_then_hangs_up(url):
    database = Database(url)
    with database.transaction() as connection:
        connection.execute(text("CREATE TABLE written AS SELECT 1 AS value"))
        database.close()
    assert_no_connection_left(url)
    with database.reading() as connection:
        assert connection.scalar(text("SELECT value FROM written")) == 1


def test_a_read_that_begins_after_closing_hangs_up(url):
    database = Database(url)
    database.close()
    with database.reading() as connection:
        connection.execute(text("SELECT 1"))
    assert_no_connection_left(url)


def test_refusing_a_database_from_a_newer_release_hangs_up(url):
    database = Database(url)
    with database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    database.close()
    with pytest.raises(StoreError, match="newer"):
        Database(url)
    assert_no_connection_left(url)
