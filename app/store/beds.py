"""The stored census: who is in a bed, and the state of their polling."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from app.cards.brief import Brief
from app.store import patients as patient_store
from app.store.tables import patients


class Occupant(NamedTuple):
    """A patient on the stored census."""

    key: int
    source: str
    patient_id: str
    unit: str | None
    place: str | None
    missing_since: float | None


class BedRow(NamedTuple):
    """An occupied bed, with what the board shows of its patient."""

    source: str
    patient_id: str
    unit: str | None
    place: str | None
    entered_at: float
    missing_since: float | None
    read_at: float | None
    assessed_at: float | None
    error: str | None
    name: str | None
    record_number: str | None
    brief: Brief | None


class Claim(NamedTuple):
    """A patient whom this process has claimed for a cycle, with the results of their last poll."""

    key: int
    id: str
    cycle: float
    read_at: float | None
    whole_read_at: float | None
    assessed_at: float | None
    digest: str | None
    error: str | None
    unit: str | None


_ON_CENSUS = patients.c.entered_at.is_not(None)
_OCCUPANTS = (
    select(*patients.c["key", "source", "id", "unit", "place", "missing_since"]).where(_ON_CENSUS).order_by("key")
)
_BEDS = select(
    *patients.c["source", "id", "unit", "place", "entered_at", "missing_since", "read_at", "assessed_at", "error"],
    *patients.c["name", "record_number"],
    patient_store.BRIEF,
).where(_ON_CENSUS)
_NEVER_POLLED = patient_store.PatientUpdate(
    read_at=None, whole_read_at=None, assessed_at=None, brief=None, error=None, poll_lag=None
)


def occupied(connection: Connection, source: str | None = None) -> list[Occupant]:
    """Return the patients on the census, of one source or of all, in the order that they must be locked in."""
    query = _OCCUPANTS if source is None else _OCCUPANTS.where(patients.c.source == source)
    return list(map(Occupant._make, connection.execute(query)))


def listed(connection: Connection) -> list[BedRow]:
    """Return every occupied bed."""
    return list(map(BedRow._make, connection.execute(_BEDS).all()))


def of_patient(connection: Connection, source: str, patient_id: str) -> BedRow | None:
    """Return a patient's bed, if they are on the census."""
    row = connection.execute(_BEDS.where(patients.c.source == source, patients.c.id == patient_id)).first()
    return BedRow._make(row) if row else None


def admit(
    connection: Connection, source: str, patient_id: str, unit: str | None, place: str | None, now: float
) -> None:
    """Put a patient on the census, to be polled afresh."""
    key = patient_store.register(connection, source, patient_id, now).key
    patient_store.change(connection, key, **_NEVER_POLLED | {"entered_at": now, "unit": unit, "place": place})


def discharge(connection: Connection, key: int, now: float) -> None:
    """Take a patient off the census."""
    connection.execute(update(patients).where(patients.c.key == key, _ON_CENSUS).values(last_unit=patients.c.unit))
    patient_store.change(connection, key, entered_at=None, missing_since=None, unit=None, place=None, seen_at=now)


def claim(connection: Connection, keys: Collection[int], cycle: float, or_back_by: float) -> list[Claim]:
    """Claim those of these patients whom nobody has yet polled in this cycle.

    A claim that lies more than `or_back_by` seconds ahead was made before the clock stepped back, and does not count.
    """
    unpolled = (patients.c.cycle < cycle) | (patients.c.cycle > cycle + or_back_by)
    unclaimed = select(patients.c.key).where(patients.c.key.in_(keys), unpolled, _ON_CENSUS)
    claiming = update(patients).where(patients.c.key.in_(unclaimed.order_by(patients.c.key).with_for_update()))
    return list(
        map(Claim._make, connection.execute(claiming.values(cycle=cycle).returning(*patients.c[Claim._fields])))
    )


def longest_poll_lag(connection: Connection) -> float:
    """Return the seconds from a cycle's start to the end of its last poll."""
    return connection.scalar(select(func.max(patients.c.poll_lag)).where(_ON_CENSUS)) or 0
