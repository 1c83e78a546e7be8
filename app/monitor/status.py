"""The census as people see it, and whether it can be trusted. Worked out when asked, so a dead poller cannot hide."""

from datetime import datetime

import msgspec
from sqlalchemy import Connection

from app.alerts.ledger import Brief
from app.chart.time import HOUR, to_datetime
from app.settings import Settings
from app.store import alerts, marks, patients


class Bed(msgspec.Struct, frozen=True, kw_only=True):
    patient_id: str
    place: str | None
    entered_at: datetime
    assessed_at: datetime | None
    data_age_seconds: float  # since the chart was last read in full, or since entering if it never was
    stale: bool
    error: str | None
    state: str
    score: int | None = None
    level: int = 0
    indicator: str | None = None
    summary: str | None = None
    risks: dict[str, float | None] = {}
    alert: alerts.AlertRecord | None


class CensusStatus(msgspec.Struct, frozen=True):
    origin: str  # locations, list or roster
    read_at: datetime | None
    stale: bool
    patients: list[Bed]  # sickest first


def origin_of(settings: Settings) -> str:
    return "locations" if settings.census_locations else "list" if settings.census_list else "roster"


def census_status(connection: Connection, settings: Settings, now: float) -> CensusStatus:
    stale_after = max(settings.stale_seconds, 2 * settings.poll_seconds)
    active = {(it.source, it.patient_id): it for it in alerts.listed(connection)}
    beds = []
    for row in patients.census(connection):
        age = max(now - (row.read_at or row.entered_at), 0)
        brief = msgspec.convert(row.brief, Brief | None)
        # Old news of illness still counts. Old news of health does not.
        if brief is None or (age > stale_after and not brief.level):
            known = {"state": "cannot-assess"}
        else:
            known = msgspec.structs.asdict(brief)
        beds.append(
            Bed(
                patient_id=row.id,
                place=row.place,
                entered_at=to_datetime(row.entered_at),
                assessed_at=to_datetime(row.assessed_at) if row.assessed_at else None,
                data_age_seconds=round(age, 1),
                stale=age > stale_after,
                error=row.error,
                alert=active.get((row.source, row.id)),
                **known,  # type: ignore[arg-type]
            )
        )
    beds.sort(key=lambda it: (-it.level, it.state != "cannot-assess", -(it.score or 0), it.patient_id))

    origin, seen = origin_of(settings), marks.read(connection)
    read_at = seen.get(marks.CENSUS_READ_AT)
    if origin == "roster":
        stale = bool(beds) and read_at is not None and now - read_at > settings.roster_stale_hours * HOUR
    else:
        stale = now - (read_at or seen.get(marks.CENSUS_EXPECTED_FROM, now)) > stale_after
    return CensusStatus(origin, to_datetime(read_at) if read_at else None, stale, beds)
