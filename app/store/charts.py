"""The stored copy of each polled patient's chart. app/cache/chart_copy.py explains its pieces."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, Table, bindparam, case, delete, select, update

from app.store.database import for_each_dialect
from app.store.tables import chart_parts, charts, patients

LATEST_PART = 0.0  # the `start` of the part that came with the last full read


class Head(NamedTuple):
    """The small, often changing pieces of a copy, with the state of its polling."""

    key: int
    patient_id: str
    read_at: float | None = None  # of the last poll that fetched all that it needed
    whole_read_at: float | None = None  # of the last full read
    error: str | None = None  # why the last poll failed
    recent: bytes = b""
    vanished: bytes | None = None
    revision: str | None = None  # of the body
    days_before: float | None = None  # bedside charting before this is kept by the day
    days_unread: int = 0
    unit: str | None = None


class ChartPart(NamedTuple):
    """Some of a copy's bedside charting. `vitals` is large, and is None unless the part is new."""

    start: float
    read_at: float
    reader: str
    arrays: bytes
    others: bytes
    vitals: bytes | None = None


class ChartBody(NamedTuple):
    """The large pieces of a copy, which change only with its revision."""

    settled: bytes
    parts: Sequence[ChartPart]


class KeptChart(NamedTuple):
    """A patient whose chart has a stored copy."""

    key: int
    source: str
    patient_id: str
    on_census: bool
    unit: str | None  # where the census has them, or last had


_HEADS = select(
    *patients.c["key", "id", "read_at", "whole_read_at", "error"],
    *charts.c["recent", "vanished", "revision", "days_before", "days_unread"],
    patients.c.unit,
).join_from(patients, charts)
# Built once, since building a statement takes longer than running it.
_HEAD = _HEADS.where(patients.c.key == bindparam("key"))
_POLLED_HEAD = _HEADS.where(
    patients.c.source == bindparam("source"),
    patients.c.id == bindparam("id"),
    patients.c.entered_at.is_not(None),
    patients.c.whole_read_at.is_not(None),
)
_SETTLED = select(charts.c.settled).where(charts.c.patient == bindparam("key"))
_PARTS = (
    select(*chart_parts.c["start", "read_at", "reader", "arrays", "others"])
    .where(chart_parts.c.patient == bindparam("key"))
    .order_by("start")
)
_VITALS = select(chart_parts.c.vitals).where(
    chart_parts.c.patient == bindparam("key"), chart_parts.c.start == bindparam("part")
)
_SAVE_RECENT = update(charts).where(charts.c.patient == bindparam("key"))
_DROP_PARTS = delete(chart_parts).where(
    chart_parts.c.patient == bindparam("key"), chart_parts.c.start.not_in(bindparam("kept", expanding=True))
)


def _upsert_row(table: Table) -> dict[str, Executable]:
    """Return, by dialect, a statement that inserts a row or replaces the one with its primary key."""

    def build(insert: Any) -> Executable:
        new = insert(table)
        changed = {column.name: new.excluded[column.name] for column in table.c if not column.primary_key}
        return new.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changed)

    return for_each_dialect(build)


_SAVE_CHART, _SAVE_PART = _upsert_row(charts), _upsert_row(chart_parts)


def head(connection: Connection, key: int) -> Head | None:
    """Return the head of a patient's copy, if they have one."""
    row = connection.execute(_HEAD, {"key": key}).first()
    return Head._make(row) if row else None


def head_if_polled(connection: Connection, source: str, patient_id: str) -> Head | None:
    """Return the head of a patient's copy, if they are on the census and have been read since they entered it."""
    row = connection.execute(_POLLED_HEAD, {"source": source, "id": patient_id}).first()
    return Head._make(row) if row else None


def body(connection: Connection, key: int) -> ChartBody | None:
    """Return the body of a patient's copy, without its parts' `vitals`."""
    settled = connection.scalar(_SETTLED, {"key": key})
    if settled is None:
        return None
    return ChartBody(settled, [ChartPart(*row) for row in connection.execute(_PARTS, {"key": key})])


def vitals(connection: Connection, key: int, start: float) -> bytes | None:
    """Return the FHIR that one part's arrays were made from."""
    return connection.scalar(_VITALS, {"key": key, "part": start})


def save(connection: Connection, new_head: Head, new_body: ChartBody | None) -> None:
    """Store a copy's head and, if it has changed, its body. A part with no `vitals` is one that is stored already."""
    key, pieces = new_head.key, {"recent": new_head.recent, "vanished": new_head.vanished}
    if new_body is None:
        connection.execute(_SAVE_RECENT, {"key": key, **pieces})
        return
    versioning = {
        "revision": new_head.revision,
        "days_before": new_head.days_before,
        "days_unread": new_head.days_unread,
    }
    dialect = connection.dialect.name
    connection.execute(_SAVE_CHART[dialect], {"patient": key, "settled": new_body.settled, **pieces, **versioning})
    connection.execute(_DROP_PARTS, {"key": key, "kept": [part.start for part in new_body.parts]})
    if new_parts := [{"patient": key, **part._asdict()} for part in new_body.parts if part.vitals is not None]:
        connection.execute(_SAVE_PART[dialect], new_parts)


def kept(connection: Connection, source: str | None) -> list[KeptChart]:
    """Return every patient who has a copy, of one source or of all."""
    on_census = patients.c.entered_at.is_not(None)
    unit = case((on_census, patients.c.unit), else_=patients.c.last_unit)
    query = select(*patients.c["key", "source", "id"], on_census, unit).join_from(patients, charts)
    return list(map(KeptChart._make, connection.execute(query.where(patients.c.source == source) if source else query)))


def any_kept(connection: Connection, source: str | None) -> bool:
    """Return True if any patient has a copy, of one source or of all."""
    query = select(patients.c.key).join_from(patients, charts).limit(1)
    return connection.execute(query.where(patients.c.source == source) if source else query).first() is not None
