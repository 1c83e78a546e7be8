"""Finds a resource's time and an Observation's class, as far as the stored copy needs them."""

from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, day_or_instant, meanings
from app.terminology.concepts import Measurement
from app.terminology.lookup import Terminology

# What a monitor charts by the minute. Each reading means the same whatever else the chart holds.
_MONITORED = frozenset({"heart_rate", "respiratory_rate", "spo2", "temperature", "sbp", "dbp", "map", "panel"})
_TIME_FIELDS = ("effective_date_time", "effective_instant", "authored_on", "performed_date_time", "when_handed_over")
_PERIOD_FIELDS = ("effective_period", "performed_period")


class ObservationClass(Enum):
    """The classes of Observation, each of which an EHR may serve from a different feed."""

    VITAL_SIGN = auto()
    OTHER_BEDSIDE = auto()
    RESULT = auto()
    UNUSED = auto()


def classify(observation: fhir.Observation, terminology: Terminology) -> ObservationClass:
    """Return an Observation's class, by its code."""
    return _classify_code(bytes(observation.code_json), terminology)


@lru_cache(maxsize=8192)
def _classify_code(code_json: bytes, terminology: Terminology) -> ObservationClass:
    concepts = [meaning.concept for meaning in meanings(fhir.parsed_code(code_json), terminology)]
    if not concepts:
        return ObservationClass.UNUSED
    if all(concept.name in _MONITORED for concept in concepts):
        return ObservationClass.VITAL_SIGN
    at_the_bedside = any(isinstance(concept, Measurement) and not concept.laboratory for concept in concepts)
    return ObservationClass.OTHER_BEDSIDE if at_the_bedside else ObservationClass.RESULT


def written_time_of(resource: Any) -> str | None:
    """Return a resource's clinical time as it is written, if it has one."""
    for name in _TIME_FIELDS:
        if written := getattr(resource, name, None):
            return written
    for name in _PERIOD_FIELDS:
        if period := getattr(resource, name, None):
            return period.start
    collection = getattr(resource, "collection", None)
    return collection.collected_date_time if collection else None


def time_of(resource: Any) -> float | None:
    """Return a resource's clinical time, in seconds since 1970 UTC, if it can be read."""
    with suppress(UnusableError):
        return day_or_instant(written_time_of(resource))
    return None
