"""The patients that the store knows."""

from collections.abc import Collection
from typing import NamedTuple, TypedDict, Unpack

import msgspec
from sqlalchemy import Connection, Text, TypeDecorator, bindparam, cast, func, select, update

from app.cards.brief import Brief
from app.errors import ConflictError
from app.store.database import for_each_dialect
from app.store.tables import patients


class PatientRow(NamedTuple):
    """The columns of a patient that the alert ledger needs."""

    key: int
    entered_at: float | None  # None unless they are on the census
    unit: str | None
    assessed_at: float | None
    stored_at: float | None
    brief: Brief | None
    alert_state: str | None


class PatientUpdate(TypedDict, total=False):
    """New values for some of a patient's columns, which app/store/tables.py describes."""

    seen_at: float
    entered_at: float | None
    missing_since: float | None
    unit: str | None
    last_unit: str | None
    place: str | None
    name: str | None
    record_number: str | None
    poll_lag: float | None
    read_at: float | None
    whole_read_at: float | None
    digest: str | None
    error: str | None
    assessed_at: float | None
    brief: None  # to clear it; `save_brief` sets it
    alert_state: str | None


class _BriefJson(TypeDecorator[Brief]):
    """Decodes a stored brief straight from its text. Going through dictionaries would dominate listing a large unit."""

    impl, cache_ok = Text, True
    _decoder = msgspec.json.Decoder(Brief)

    def process_result_value(self, value: str | None, dialect: object) -> Brief | None:
        return self._decoder.decode(value) if value else None


BRIEF = cast(patients.c.brief, _BriefJson)
_COLUMNS = (*patients.c["key", "entered_at", "unit", "assessed_at", "stored_at"], BRIEF, patients.c.alert_state)
# Built once: these run for every bed in every cycle.
_FIND = select(*_COLUMNS).where(patients.c.source == bindparam("source"), patients.c.id == bindparam("id"))
_LOCK = select(*_COLUMNS).where(patients.c.key == bindparam("patient")).with_for_update()
_UPDATE = update(patients).where(patients.c.key == bindparam("patient"))
_UPDATE_IF_UNREAD = _UPDATE.where(
    patients.c.entered_at.is_not(None), func.coalesce(patients.c.read_at, 0) == bindparam("last_read")
)
_REGISTER = for_each_dialect(
    lambda insert: (
        insert(patients)
        .on_conflict_do_update(index_elements=["source", "id"], set_={"seen_at": bindparam("now")})
        .returning(*_COLUMNS)
    )
)


def find(connection: Connection, source: str, id: str) -> PatientRow | None:
    """Return a patient, if the store knows them."""
    row = connection.execute(_FIND, {"source": source, "id": id}).first()
    return PatientRow._make(row) if row else None


def register(connection: Connection, source: str, id: str, now: float) -> PatientRow:
    """Lock and return a patient, adding them if they are new."""
    row = {"source": source, "id": id, "seen_at": now, "now": now}
    return PatientRow._make(connection.execute(_REGISTER[connection.dialect.name], row).one())


def lock(connection: Connection, key: int) -> PatientRow | None:
    """Lock and return a patient. Whoever changes their alerts does this first."""
    row = connection.execute(_LOCK, {"patient": key}).first()
    return PatientRow._make(row) if row else None


def change(connection: Connection, key: int, **values: Unpack[PatientUpdate]) -> None:
    """Set these columns of a patient."""
    connection.execute(_UPDATE, {"patient": key, **values})


def save_brief(connection: Connection, key: int, brief: Brief, *, assessed_at: float, stored_at: float | None) -> None:
    """Store the summary of a patient's latest assessment. `stored_at` is when one was last stored in full."""
    values = {"brief": msgspec.to_builtins(brief), "assessed_at": assessed_at, "stored_at": stored_at}
    connection.execute(_UPDATE, {"patient": key, **values})


def change_if_last_read_at(connection: Connection, key: int, read_at: float | None, values: PatientUpdate) -> bool:
    """Update and lock a patient's row. Returns False if they left the census or another poll has read them since."""
    return bool(connection.execute(_UPDATE_IF_UNREAD, {"patient": key, "last_read": read_at or 0, **values}).rowcount)


def sources_of(connection: Connection, id: str) -> list[str]:
    """Return the sources that have a patient with this id."""
    return list(connection.scalars(select(patients.c.source).where(patients.c.id == id)))


def choose_source(sources: Collection[str], named: str | None) -> str | None:
    """Return the named source, or the only one. Raises ConflictError if several use the id and none is named."""
    chosen = sorted(source for source in sources if named is None or source.rstrip("/") == named.rstrip("/"))
    if len(chosen) > 1:
        raise ConflictError(f"Patients of several sources have that id. Name the source, one of: {', '.join(chosen)}")
    return chosen[0] if chosen else None
