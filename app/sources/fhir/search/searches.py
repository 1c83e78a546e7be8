"""Says which parts of a chart to fetch (a whole record, an admission, or recent changes), and builds their searches."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, cast
from urllib.parse import quote_plus

from app.chart.time import DAY, HOUR, YEAR, iso
from app.sources.fhir.client.requests import LONGEST_GET, Query, SearchRequest
from app.sources.fhir.profiles import DatedType, Group, Profile, Selection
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
_OPEN_ENDED = 10 * YEAR  # for a server that takes no date range without an end
_BEDSIDE = frozenset([*BEDSIDE, "panel"])
_CULTURES = frozenset(care.name for care in CARE.values() if care.role == "culture")
_RESULTS = frozenset([*MEASUREMENTS, "gas_site", *_CULTURES]) - _BEDSIDE
_CONCEPTS: dict[Group, frozenset[str]] = {
    "bedside": _BEDSIDE,
    "results": _RESULTS,
    "unlisted": _RESULTS,
    "chronic": frozenset(CHRONIC_LABS),
    "devices": frozenset(care.name for care in CARE.values() if care.role == "device"),
}


class DataNeed(NamedTuple):
    """A part of the chart to fetch. Each vendor's profile turns it into different searches."""

    resource_type: str
    group: Group | None = None  # of Observations
    start: float | None = None
    end: float | None = None
    cuts: tuple[float, ...] = ()  # the times at which to slice the range into several searches
    active: bool = False  # only those with the status `active`
    by_category: bool | None = None  # if the group has searches by category: only those, or only the others


def whole_record() -> list[DataNeed]:
    """Return the needs for a patient's whole record, with no date limit."""
    groups: list[Group] = ["bedside", "results", "devices"]
    return [
        *(DataNeed("Observation", group) for group in groups),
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
    types = (
        "MedicationRequest",
        "Procedure",
        "Specimen",
        "DiagnosticReport",
        "MedicationDispense",
        "MedicationStatement",
    )
    orders = (DataNeed(resource_type, start=orders_from) for resource_type in types)
    return [DataNeed("MedicationAdministration", start=doses_from), *orders]


def recent(profile: Profile, at: float) -> list[DataNeed]:
    """Return the needs for one poll: everything that may have changed shortly before `at`."""
    return [
        DataNeed("Patient"),
        DataNeed("Encounter"),
        DataNeed("Observation", "bedside", at - RECENT_BEDSIDE),
        DataNeed("Observation", "results", at - RECENT_RESULTS),
        unlisted_results(at),
        *([recent_devices(at)] if profile.poll_devices else []),
        *treatment(at - RECENT_DOSES, at - RECENT_RESULTS),
        DataNeed("ServiceRequest"),
        DataNeed("Condition"),
    ]


def recent_devices(at: float) -> DataNeed:
    """Return the need for lines and airways that may have changed shortly before `at`."""
    return DataNeed("Observation", "devices", at - RECENT_BEDSIDE)


def unlisted_results(at: float) -> DataNeed:
    """Return the need for results under codes that we do not know, as far back as a doubt about one can matter."""
    return DataNeed("Observation", "unlisted", at - RECENT_RESULTS)


def every_measurement(terminology: Terminology) -> Query:
    """Return the search parameter that selects every vital sign and result with a known code."""
    return [("code", terminology.search_value(_BEDSIDE | _RESULTS))]


def searches_for(need: DataNeed, profile: Profile, terminology: Terminology, patient_id: str) -> list[SearchRequest]:
    """Return the searches that together fetch a need, or an empty list if this vendor has no such search."""
    if need.resource_type in profile.lacks:
        return []
    if need.group:
        queries = _observation_queries(need, need.group, profile, terminology)
    else:
        active = [("status", "active")] if need.active else []
        dates = _dates(need.resource_type, need.start, need.end, profile)
        queries = [[*active, *dates, *includes(need.resource_type, profile)]]
    patient = patient_parameter(need.resource_type, patient_id)
    searches = (SearchRequest(need.resource_type, (patient, *query), profile.page_size) for query in queries)
    return list(dict.fromkeys(searches))


def _observation_queries(need: DataNeed, group: Group, profile: Profile, terminology: Terminology) -> list[Query]:
    """Return the queries for one group of Observations: one for each category, list of codes and slice of time."""
    selections = profile.observations.get(group, () if group == "unlisted" else (Selection(),))
    if need.by_category is not None and any(selection.category for selection in selections):
        selections = tuple(selection for selection in selections if bool(selection.category) == need.by_category)
    queries: list[Query] = []
    for selection in selections:
        filters = _filters(selection, group, profile, terminology)
        cuts = need.cuts if len(filters) == 1 else ()  # several lists of codes split the search enough
        edges = [need.start, *cuts, need.end] if selection.dated else [None, None]
        ranges = [_dates(need.resource_type, start, end, profile) for start, end in pairwise(edges)]
        queries += [[*codes_or_category, *dates] for codes_or_category in filters for dates in ranges]
    return queries


def patient_parameter(resource_type: str, patient_id: str) -> tuple[str, str]:
    """Return the search parameter that selects one patient, with FHIR's special characters in the id escaped."""
    escaped = "".join(f"\\{char}" if char in "\\,|$" else char for char in patient_id)
    return "_id" if resource_type == "Patient" else "patient", escaped


def includes(resource_type: str, profile: Profile) -> Query:
    """Return the `_include` parameters that bring Medications with orders and doses, if the server takes them."""
    return medication_includes(resource_type) if profile.includes and resource_type.startswith("Medication") else []


def medication_includes(resource_type: str) -> Query:
    """Return the `_include` parameters that bring the Medications of this type's resources, and their ingredients."""
    return [("_include", f"{resource_type}:medication"), ("_include:iterate", "Medication:ingredient")]


@lru_cache(maxsize=64)
def _filters(selection: Selection, group: Group, profile: Profile, terminology: Terminology) -> list[Query]:
    """Return a selection's category and code parameters, as several queries if its codes do not fit in one."""
    category = [("category", selection.category)] if selection.category else []
    if not selection.codes:
        return [category]
    concepts = _CONCEPTS[group] - selection.excluded
    tokens = [token for token in terminology.codes_of(concepts) if not token.startswith(profile.unused_systems)]
    tokens = [token.removeprefix(f"{LOINC}|") if profile.bare_loinc else token for token in tokens]
    values = [terminology.search_value(concepts)] if profile.post else _short_lists(tokens)
    return [[*category, ("code", value)] for value in values if value]


def _short_lists(tokens: list[str]) -> Iterator[str]:
    """Join code tokens into comma-separated lists, each short enough for a GET request."""
    listed: list[str] = []
    size = 0
    for token in tokens:
        length = len(quote_plus(token + ","))
        if listed and size + length > _ROOM_FOR_CODES:
            yield ",".join(listed)
            listed, size = [], 0
        listed.append(token)
        size += length
    yield ",".join(listed)


@lru_cache(maxsize=1024)
def _dates(resource_type: str, start: float | None, end: float | None, profile: Profile) -> Query:
    parameter = profile.dates.get(cast(DatedType, resource_type))
    return [] if parameter is None or start is None else date_range(parameter, resource_type, start, end, profile)


def date_range(parameter: str, resource_type: str, start: float, end: float | None, profile: Profile) -> Query:
    """Return the search parameters for a time range, in the form that this vendor accepts."""
    if end is None and profile.closed_ranges:
        end = start + _OPEN_ENDED
    if resource_type in profile.by_day:  # a day is the server's own, which may be either side of UTC's
        bounds = {"ge": _day(start - DAY), "lt": _day(end + 2 * DAY) if end else None}
    else:
        bounds = {"ge": iso(start), "lt": iso(end) if end else None}
    return [(parameter, prefix + bound) for prefix, bound in bounds.items() if bound]


def _day(time: float) -> str:
    return iso(time).partition("T")[0]
