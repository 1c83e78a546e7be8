"""The census as REST and the board show it. Staleness is computed on each request, so a dead poller shows."""

from datetime import datetime

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from app.alerts.policy import Topic
from app.alerts.state import COMFORT_CARE
from app.cards.brief import Brief
from app.chart.time import HOUR, to_datetime
from app.settings import Settings
from app.store import alerts, beds, watermarks

_SILENCED = "Comfort care: sepsis alerts are silenced until it is reversed"


class Bed(Brief, frozen=True, kw_only=True):
    """One watched patient: who and where they are, and their latest assessment in brief."""

    source: str
    patient_id: str
    name: str | None
    record_number: str | None
    unit: str | None
    place: str | None
    entered_at: datetime
    missing_since: datetime | None = None  # while the bed is held for a patient whom the EHR's census lacks
    assessed_at: datetime | None
    data_age_seconds: float  # since the chart was last read in full, or since entering if it never was
    stale: bool
    vitals_overdue: bool  # none have been charted for longer than `vitals_due_hours`
    error: str | None
    alert: alerts.AlertRecord | None


class CensusStatus(msgspec.Struct, frozen=True):
    """The watched patients, and how fresh the list is."""

    origin: str  # locations, list or roster
    read_at: datetime | None
    stale: bool
    patients: list[Bed]  # sickest first


def origin_of(settings: Settings) -> str:
    """Return where the census comes from: locations, list or roster."""
    return "locations" if settings.watched_locations else "list" if settings.watched_lists else "roster"


def census_status(connection: Connection, settings: Settings, now: float) -> CensusStatus:
    """Return every bed, sickest first, and whether the census is stale."""
    active = {(alert.source, alert.patient_id): alert for alert in alerts.listed(connection)}
    occupied = [_bed(row, active.get((row.source, row.patient_id)), settings, now) for row in beds.listed(connection)]
    occupied.sort(key=_rank)

    origin, stored_watermarks = origin_of(settings), watermarks.read(connection)
    read_at = stored_watermarks.get(watermarks.CENSUS_READ_AT)
    if origin == "roster":
        stale = bool(occupied) and read_at is not None and now - read_at > settings.roster_stale_hours * HOUR
    else:
        stale = _age(read_at or stored_watermarks.get(watermarks.CENSUS_EXPECTED_FROM, now), now) > settings.stale_after
    return CensusStatus(origin, to_datetime(read_at) if read_at else None, stale, occupied)


def bed_of(
    connection: Connection, source: str, id: str, alert: alerts.AlertRecord | None, settings: Settings, now: float
) -> Bed | None:
    """Return one patient's bed, if they are on the census."""
    row = beds.of_patient(connection, source, id)
    return _bed(row, alert, settings, now) if row else None


def _age(moment: float, now: float) -> float:
    """Return the seconds since a moment. One that lies ahead predates a step back of the clock, and is not fresh."""
    return abs(now - moment)


def _bed(row: beds.BedRow, alert: alerts.AlertRecord | None, settings: Settings, now: float) -> Bed:
    age = _age(row.read_at or row.entered_at, now)
    stale, brief = age > settings.stale_after_in(row.unit), row.brief
    # A stale assessment that found illness is still shown. One that found none must not reassure.
    if brief is None or (stale and not brief.level):
        brief = Brief(state="cannot-assess")
    brief = _with_comfort_care(alert, brief)
    vitals_due = (settings.unit(row.unit).vitals_due_hours or settings.vitals_due_hours) * HOUR
    vitals_overdue = brief.vitals_at is not None and now - brief.vitals_at.timestamp() > vitals_due
    return Bed(
        source=row.source,
        patient_id=row.patient_id,
        name=row.name,
        record_number=row.record_number,
        unit=row.unit,
        place=row.place,
        entered_at=to_datetime(row.entered_at),
        missing_since=to_datetime(row.missing_since) if row.missing_since else None,
        assessed_at=to_datetime(row.assessed_at) if row.assessed_at else None,
        data_age_seconds=round(age, 1),
        stale=stale,
        vitals_overdue=vitals_overdue and not brief.deceased,
        error=row.error,
        alert=alert,
        **msgspec.structs.asdict(brief),
    )


def _with_comfort_care(alert: alerts.AlertRecord | None, brief: Brief) -> Brief:
    """Apply a comfort-care override, or its reversal, to the brief without waiting for the next poll."""
    if alert and alert.status == "overridden" and alert.reason == COMFORT_CARE and not brief.deceased:
        return replace(brief, topic=Topic.COMFORT_CARE.value, level=0, indicator="info", summary=_SILENCED, bundle=None)
    if alert and brief.topic == Topic.COMFORT_CARE:
        return replace(brief, topic=alert.topic, level=alert.level, indicator=alert.indicator, summary=alert.summary)
    return brief


def _rank(bed: Bed) -> tuple[object, ...]:
    """Return a sort key: by level, then unassessed beds, interrupting cards and any card, then by score."""
    is_assessed = bed.state != "cannot-assess" and not bed.vitals_overdue
    interrupts = bed.indicator in ("critical", "warning")
    return -bed.level, is_assessed, not interrupts, bed.indicator is None, -(bed.score or 0), bed.patient_id
