"""Says which parts of a chart to fetch (a whole record, an admission, or recent changes), and builds their searches."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, cast
from urllib.parse import quote_plus

from app.chart.time import DAY, HOUR, YEAR, iso
from app.sources.fhir.client.requests import LONGEST_GET, Query, SearchRequest
from app.sources.fhir.profiles import Dated, Group, Profile, Selection
from app.terminology.catalog import BEDSIDE, CARE, CHRONIC_LABS, MEASUREMENTS
from app.terminology.lookup import LOINC, Terminology

# A second page costs more than several searches at once do, so bedside charting is asked for in slices.
SLICE = 2 * DAY
MAX_SLICES = 16
# How far back each poll reads again. A result is filed under when it was drawn, so a late one lands in the past.
RECENT_BEDSIDE = 3 * HOUR
RECENT_DOSES = DAY
RECENT_RESULTS = 3 * DAY

_ROOM_FOR_CODES = LONGEST_GET - 300  # the rest is for a long id and two dates
_BEDSIDE = frozenset([*BEDSIDE, "panel"])
_RESULTS = frozenset([*MEASUREMENTS, "gas_site", *(it.name for it in CARE.values() if it.role == "culture")]) - _BEDSIDE
_CONCEPTS: dict[Group, frozenset[str]] = {
    "bedside": _BEDSIDE,
    "results": _RESULTS,
    "unlisted": _RESULTS,
    "chronic": frozenset(CHRONIC_LABS),
    "devices": frozenset(it.name for it in CARE.values() if it.role == "device"),
}


class DataNeed(NamedTuple):
    """A part of the chart to fetch. Each vendor's profile turns it into different searches."""

    kind: str
    group: Group | None = None  # of Observations
    start: float | None = None
    end: float | None = None
    cuts: tuple[float, ...] = ()  # where to slice it
    active: bool = False
    by_category: bool | None = None  # if the group has searches by category: only those, or only the others


def whole_record() -> list[DataNeed]:
    """Return the needs for a patient's whole record, with no date limit."""
    groups: list[Group] = ["bedside", "results", "devices"]
    return [
        *(DataNeed("Observation", it) for it in groups),
        *treatment(None, None),
        DataNeed("Observation", "unlisted"),
        DataNeed("ServiceRequest"),
        DataNeed("Condition"),
    ]


def undated() -> list[DataNeed]:
    """Return the needs that can be fetched before the admission's start is known."""
    return [DataNeed("MedicationRequest", active=True), DataNeed("ServiceRequest"), DataNeed("Condition")]


def measurements(since: float, at: float, bedside_from: float | None = None) -> list[DataNeed]:
    """Return the needs for an admission's vital signs and results."""
    first = since if bedside_from is None else max(since, bedside_from)
    count = min(math.ceil((at - first) / SLICE), MAX_SLICES)
    cuts = tuple(first + (at - first) * step / count for step in range(1, count))
    return [
        DataNeed("Observation", "bedside", first, cuts=cuts),
        DataNeed("Observation", "results", since),
        DataNeed("Observation", "chronic", since - YEAR, since),
    ]


def treatment(doses_from: float | None, orders_from: float | None) -> list[DataNeed]:
    """Return the needs for doses since one time, and for orders, procedures and specimens since another."""
    kinds = ("MedicationRequest", "Procedure", "Specimen", "DiagnosticReport", "MedicationDispense")
    orders = (DataNeed(kind, start=orders_from) for kind in kinds)
    return [DataNeed("MedicationAdministration", start=doses_from), *orders]


def recent(profile: Profile, at: float) -> list[DataNeed]:
    """Return the needs for one poll: everything that may have changed shortly before `at`."""
    return [
        DataNeed("Patient"),
        DataNeed("Encounter"),
        DataNeed("Observation", "bedside", at - RECENT_BEDSIDE),
        DataNeed("Observation", "results", at - RECENT_RESULTS),
        unlisted_results(at),
        *([DataNeed("Observation", "devices", at - RECENT_BEDSIDE)] if profile.poll_devices else []),
        *treatment(at - RECENT_DOSES, at - RECENT_RESULTS),
        DataNeed("ServiceRequest"),
        DataNeed("Condition"),
    ]


def unlisted_results(at: float) -> DataNeed:
    """Return the need for results under codes that we do not know, as far back as a doubt about one can matter."""
    return DataNeed("Observation", "unlisted", at - RECENT_RESULTS)


def every_measurement(terminology: Terminology) -> Query:
    """Return the search parameter that selects every vital sign and result with a known code."""
    return [("code", terminology.search_value(_BEDSIDE | _RESULTS))]


def searches_for(need: DataNeed, profile: Profile, terminology: Terminology, patient_id: str) -> list[SearchRequest]:
    """Return the searches that together fetch a need, or an empty list if this vendor has no such search."""
    if need.kind in profile.lacks:
        return []
    queries: list[Query]
    if need.group is None:
        active = [("status", "active")] if need.active else []
        queries = [[*active, *_dates(need.kind, need.start, need.end, profile), *includes(need.kind, profile)]]
    else:
        queries = []
        selections = profile.observations.get(need.group, () if need.group == "unlisted" else (Selection(),))
        if need.by_category is not None and any(selection.category for selection in selections):
            selections = tuple(it for it in selections if bool(it.category) == need.by_category)
        for selection in selections:
            selectors = _selectors(selection, need.group, profile, terminology)
            edges = [need.start, *(need.cuts if len(selectors) == 1 else ()), need.end]
            spans = list(pairwise(edges if selection.dated else [None, None]))
            queries += [[*it, *_dates(need.kind, start, end, profile)] for it in selectors for start, end in spans]
    patient = patient_parameter(need.kind, patient_id)
    return list(dict.fromkeys(SearchRequest(need.kind, (patient, *it), profile.page_size) for it in queries))


def patient_parameter(kind: str, patient_id: str) -> tuple[str, str]:
    """Return the search parameter that selects one patient, with FHIR's special characters in the id escaped."""
    escaped = "".join(f"\\{char}" if char in "\\,|$" else char for char in patient_id)
    return "_id" if kind == "Patient" else "patient", escaped


def includes(kind: str, profile: Profile) -> Query:
    """Return the `_include` parameters that bring Medications with orders and doses, if the server takes them."""
    if not (profile.includes and kind.startswith("Medication")):
        return []
    return [("_include", f"{kind}:medication"), ("_include:iterate", "Medication:ingredient")]


@lru_cache(maxsize=64)
def _selectors(selection: Selection, group: Group, profile: Profile, terminology: Terminology) -> list[Query]:
    category = [("category", selection.category)] if selection.category else []
    if not selection.codes:
        return [category]
    concepts = _CONCEPTS[group] - selection.but
    tokens = [token for token in terminology.codes_of(concepts) if not token.startswith(profile.unused_systems)]
    tokens = [token.removeprefix(f"{LOINC}|") if profile.bare_loinc else token for token in tokens]
    values = [terminology.search_value(concepts)] if profile.post else _short_lists(tokens)
    return [[*category, ("code", it)] for it in values if it]


def _short_lists(tokens: list[str]) -> Iterator[str]:
    """Join code tokens into comma-separated lists, each short enough for a GET request."""
    listed: list[str] = []
    size = 0
    for token in tokens:
        more = len(quote_plus(token + ","))
        if listed and size + more > _ROOM_FOR_CODES:
            yield ",".join(listed)
            listed, size = [], 0
        listed.append(token)
        size += more
    yield ",".join(listed)


@lru_cache(maxsize=1024)
def _dates(kind: str, start: float | None, end: float | None, profile: Profile) -> Query:
    parameter = profile.dates.get(cast(Dated, kind))
    return [] if parameter is None or start is None else date_range(parameter, kind, start, end, profile)


def date_range(parameter: str, kind: str, start: float, end: float | None, profile: Profile) -> Query:
    """Return the search parameters for a time range, in the form that this vendor accepts."""
    if end is None and profile.closed_ranges:
        end = start + 10 * YEAR
    if kind in profile.by_day:  # a day is the server's own, which may be either side of UTC's
        bounds = ["ge" + iso(start - DAY)[:10], *(["lt" + iso(end + 2 * DAY)[:10]] if end else [])]
    else:
        bounds = ["ge" + iso(start), *(["lt" + iso(end)] if end else [])]
    return [(parameter, bound) for bound in bounds]
