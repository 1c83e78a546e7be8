"""Reads the data types that every resource shares: times, references, statuses and coded names."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from app.chart.doubts import Reason
from app.chart.time import DAY, FOREVER, HOUR
from app.sources.fhir.resources import Clinical, CodeableConcept, Period, Quantity, Reference
from app.terminology.lookup import Meaning, Terminology

Span = tuple[float, float]  # the earliest and the latest that a time can be

_EARLIEST_ZONE, _LATEST_ZONE = -14 * HOUR, 12 * HOUR  # what a wall-clock time may be, against the same time in UTC
_LONG_AGO, _NEVER = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1800, 9000))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).date()
_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")


class UnusableError(Exception):
    """Why part of a resource cannot be used. It never quotes the resource."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


@lru_cache(maxsize=65536)
def instant(text: str | None, zone: tzinfo | None = None) -> float:
    """Parse a time that has an hour and a zone, its own or the site's, or raise UnusableError.

    Guessing a zone, or the hour of a date, could make a stale value look fresh.
    """
    if not text:
        raise UnusableError(Reason.NO_TIME)
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UnusableError(Reason.UNREADABLE_TIME) from None
    if moment.tzinfo is None:
        if zone is None or ":" not in text:
            raise UnusableError(Reason.NO_TIME_ZONE)
        moment = moment.replace(tzinfo=zone)
    if moment.year <= 1900 or moment.date() == _EPOCH:  # how databases write a time that was never set
        raise UnusableError(Reason.NO_TIME)
    return min(moment.timestamp(), _NEVER)  # the year 9999 is a placeholder too, and overflows


def day_or_instant(text: str | None, zone: tzinfo | None = None) -> float:
    """Return a time for which the day is close enough: a date, or a part of one, is taken at its start."""
    if text and (date := _DATE.fullmatch(text.strip())):
        try:
            return datetime(int(date[1]), int(date[2] or 1), int(date[3] or 1), tzinfo=zone or UTC).timestamp()
        except ValueError:
            raise UnusableError(Reason.UNREADABLE_TIME) from None
    return instant(text, zone)


def latest_moment(text: str | None, zone: tzinfo | None = None) -> float:
    """Return the last moment that a time can mean. Nobody is dead or discharged while it could still be that day."""
    day_lasts = DAY if zone else DAY + _LATEST_ZONE
    return day_or_instant(text, zone) + (day_lasts if text and ":" not in text else 0)


def start_and_end(moment: str | None, period: Period | None, zone: tzinfo | None = None) -> tuple[float, float | None]:
    """Return the start and any end of an element that may be a dateTime or a Period."""
    if moment or not period:
        return instant(moment, zone), None
    start = instant(period.start or period.end, zone)
    end = instant(period.end, zone) if period.end else None
    if end is not None and end < start:
        raise UnusableError(Reason.REVERSED_PERIOD)
    return start, end


def possible_span(*texts: str | None, zone: tzinfo | None = None) -> Span:
    """Return the earliest and latest moments that these times can mean, however vague; all time if none can be read."""
    bounds: list[float] = []
    for text in filter(None, texts):
        with suppress(UnusableError):
            bounds += [instant(text, zone)]
            continue
        if len(text.strip()) >= len("2027-01-02"):
            with suppress(UnusableError):
                wall_clock = day_or_instant(text, UTC)
                bounds += [wall_clock + _EARLIEST_ZONE, wall_clock + _LATEST_ZONE + (0 if ":" in text else DAY)]
    return (max(min(bounds), _LONG_AGO), min(max(bounds), _NEVER)) if bounds else (-FOREVER, FOREVER)


def ends_of(period: Period | None) -> tuple[str | None, str | None]:
    """Return a period's start and end as they were written."""
    return (period.start, period.end) if period else (None, None)


@lru_cache(maxsize=4096)
def _relative(reference: str) -> str:
    return "/".join(reference.strip().partition("/_history")[0].split("/")[-2:])


def target(reference: Reference | None) -> str:
    """Return Type/id, whether the reference is relative, absolute or versioned; a urn or #id as it is."""
    return _relative(reference.reference) if reference and reference.reference else ""


def number(quantity: Quantity | None) -> float:
    """Return a quantity's value. Some servers quote their numbers."""
    try:
        return float(quantity.value if quantity and quantity.value is not None else "")
    except ValueError:
        raise UnusableError(Reason.NOT_A_NUMBER) from None


def status_of(resource: Clinical) -> str:
    """Return a status in lower case, or "" if there is none."""
    return (resource.status or "").strip().lower()


def codings(concept: CodeableConcept | None) -> tuple[tuple[str, str], ...]:
    """Return each coding that has a code, as (system, code)."""
    if not concept:
        return ()
    return tuple((coding.system or "", str(coding.code)) for coding in concept.coding if coding.code is not None)


def codes_in(*concepts: CodeableConcept | None) -> set[str]:
    """Return the codes alone, in lower case, for an element that FHIR binds to a short list of its own."""
    return {code.strip().lower() for concept in concepts for _, code in codings(concept)}


def meanings(concept: CodeableConcept | None, terminology: Terminology) -> list[Meaning]:
    """Return what a concept's codings mean together, as a list that is empty if that is nothing that we use."""
    meaning = terminology.meaning(codings(concept))
    return [meaning] if meaning and not meaning.irrelevant else []


def names(concept: CodeableConcept | None) -> list[str]:
    """Return a concept's text and the display of each coding."""
    return [name for name in (concept.text, *(coding.display for coding in concept.coding)) if name] if concept else []


@lru_cache(maxsize=4096)
def care(concept: CodeableConcept | None, role: str, terminology: Terminology, *more_names: str) -> str | None:
    """Return the item of care of this role that a concept stands for: by code, or else by name."""
    found = terminology.care(role, codings(concept), (*names(concept), *more_names))
    return found.name if found else None


def code_status(answer: CodeableConcept | None, terminology: Terminology) -> str | None:
    """Return the goal of care in something that is known to be a code status, where "comfort care" is unambiguous."""
    return care(answer, "goal", terminology, *(f"code status {name}" for name in names(answer)))
