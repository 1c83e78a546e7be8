"""Watermarks and counters: single numbers that every process must agree on."""

from sqlalchemy import Connection, select

from app.store.database import upsert
from app.store.tables import watermarks

CENSUS_CYCLE = "census_cycle"
CENSUS_READ_AT = "census_read_at"
CENSUS_EXPECTED_FROM = "census_expected_from"
FHIR_ERRORS = "fhir_errors"
POLLS = "polls"
HEALTH_CHECKS = "health_checks"
CLEANED_AT = "cleaned_hour"


def read(connection: Connection) -> dict[str, float]:
    """Return every watermark, by name."""
    return {row.name: row.value for row in connection.execute(select(watermarks))}


def advance(connection: Connection, name: str, value: float, *, or_back_by: float | None = None) -> bool:
    """Raise a watermark. Of all the processes that raise it to one value, exactly one gets True.

    A watermark that lies more than `or_back_by` above the value was set before the clock stepped back, and is lowered.
    """
    outdated = watermarks.c.value < value
    if or_back_by is not None:
        outdated |= watermarks.c.value > value + or_back_by
    insert = upsert(connection, watermarks).values(name=name, value=value)
    setting = insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}, where=outdated)
    return connection.execute(setting.returning(watermarks.c.name)).first() is not None


def add(connection: Connection, name: str, amount: float) -> None:
    """Add to a counter, which starts at 0."""
    insert = upsert(connection, watermarks).values(name=name, value=amount)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["name"], set_={"value": watermarks.c.value + amount})
    )
