"""What to ask a FHIR server for: a whole record, an admission, or what may have changed lately."""

import math
from itertools import pairwise

from app.chart.time import DAY, HOUR, YEAR, iso
from app.sources.fhir.client import Query
from app.terminology.catalog import BEDSIDE, CARE, CHRONIC_LABS, MEASUREMENTS
from app.terminology.lookup import Terminology

Search = tuple[str, Query]

# A second page costs HAPI more than several searches do, so bedside charting is asked for in slices.
SLICE = 2 * DAY
MAX_SLICES = 16
# How far back each poll reads again. A result is filed under when it was drawn, so a late one lands in the past.
RECENT_BEDSIDE = 3 * HOUR
RECENT_DOSES = DAY
RECENT_RESULTS = 3 * DAY

_BEDSIDE = frozenset([*BEDSIDE, "panel"])
_RESULTS = frozenset([*MEASUREMENTS, "gas_site", *(it.name for it in CARE.values() if it.role == "culture")]) - _BEDSIDE


def whole_record(terminology: Terminology) -> list[Search]:
    observations = [_observations(terminology, concepts) for concepts in (_BEDSIDE, _RESULTS)]
    return [*observations, *_care(None, None), ("Condition", [])]


def admission(terminology: Terminology, since: float, at: float) -> list[Search]:
    count = min(math.ceil((at - since) / SLICE), MAX_SLICES)
    edges: list[float | None] = [since + (at - since) * step / count for step in range(count)]
    return [
        *(_observations(terminology, _BEDSIDE, start, end) for start, end in pairwise([*edges, None])),
        _observations(terminology, _RESULTS, since),
        _observations(terminology, frozenset(CHRONIC_LABS), since - YEAR, since),
        ("MedicationRequest", [("status", "active"), *_with_medications("MedicationRequest")]),
        *_care(since, since),
    ]


def recent(terminology: Terminology, at: float) -> list[Search]:
    return [
        ("Patient", []),
        ("Encounter", []),
        _observations(terminology, _BEDSIDE, at - RECENT_BEDSIDE),
        _observations(terminology, _RESULTS, at - RECENT_RESULTS),
        *_care(at - RECENT_DOSES, at - RECENT_RESULTS),
    ]


def _observations(
    terminology: Terminology, concepts: frozenset[str], start: float | None = None, end: float | None = None
) -> Search:
    before = [] if end is None else [("date", f"lt{iso(end)}")]
    return "Observation", [("code", terminology.search_value(concepts)), *_from("date", start), *before]


def _care(doses_from: float | None, orders_from: float | None) -> list[Search]:
    doses, orders = "MedicationAdministration", "MedicationRequest"
    return [
        (doses, [*_from("effective-time", doses_from), *_with_medications(doses)]),
        (orders, [*_from("authoredon", orders_from), *_with_medications(orders)]),
        ("Procedure", _from("date", orders_from)),
        ("ServiceRequest", []),
        ("Specimen", _from("collected", orders_from)),
    ]


def _from(parameter: str, start: float | None) -> Query:
    return [] if start is None else [(parameter, f"ge{iso(start)}")]


def _with_medications(kind: str) -> Query:
    return [("_include", f"{kind}:medication"), ("_include:iterate", "Medication:ingredient")]
