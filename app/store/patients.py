"""The patients that the store knows."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Text, TypeDecorator, bindparam, cast, func, select, update

from app.cards.brief import Brief
from app.errors import ConflictError
from app.store.database import for_each_dialect
from app.store.tables import patients


class PatientRow(NamedTuple):
    """A patient as the alert ledger needs them."""

    key: int
    entered_at: float | None  # None unless they are on the census
    unit: str | None
    assessed_at: float | None
    stored_at: float | None
    brief: Brief | None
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
    """Return a patient, added if need be, and locked."""
    row = {"source": source, "id": id, "seen_at": now, "now": now}
    return PatientRow._make(connection.execute(_REGISTER[connection.dialect.name], row).one())


def lock(connection: Connection, key: int) -> PatientRow | None:
    """Lock and return a patient. Whoever changes their alerts does this first."""
    row = connection.execute(_LOCK, {"patient": key}).first()
    return PatientRow._make(row) if row else None


def change(connection: Connection, key: int, **values: Any) -> None:
    """Set these columns of a patient."""
    connection.execute(_UPDATE, {"patient": key, **values})


def save_brief(connection: Connection, key: int, brief: Brief, *, assessed_at: float, stored_at: float | None) -> None:
    """Store the summary of a patient's latest assessment. `stored_at` is when one was last stored in full."""
    values = {"brief": msgspec.to_builtins(brief), "assessed_at": assessed_at, "stored_at": stored_at}
    connection.execute(_UPDATE, {"patient": key, **values})


def change_if_last_read_at(connection: Connection, key: int, read_at: float | None, values: Mapping[str, Any]) -> bool:
    """Change and lock the row of a patient on the census, unless another poll has since read them. True if it did."""
    return bool(connection.execute(_UPDATE_IF_UNREAD, {"patient": key, "last_read": read_at or 0, **values}).rowcount)


def sources_of(connection: Connection, id: str) -> list[str]:
    """Return the sources that have a patient with this id."""
    return list(connection.scalars(select(patients.c.source).where(patients.c.id == id)))


def the_source(sources: Collection[str], named: str | None) -> str | None:
    """Return which of the sources that use one id is meant. Two EHRs' patients are never taken together."""
    chosen = sorted(it for it in sources if named is None or it.rstrip("/") == named.rstrip("/"))
    if len(chosen) > 1:
        raise ConflictError(f"Patients of several sources have that id. Name the source, one of: {', '.join(chosen)}")
    return chosen[0] if chosen else None
