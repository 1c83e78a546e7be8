"""Works out which parts of a chart a CDS Hooks prefetch covers.

It goes by content, not by key, since at some sites analysts type the keys by hand.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import parse_qs

from msgspec import Raw

from app.chart.time import DAY
from app.errors import InputError
from app.sources.fhir import resources as fhir
from app.sources.fhir.limits import MAX_ENTRIES, LimitError, too_many_entries
from app.sources.fhir.profiles import Profile
from app.sources.fhir.read.decoding import decode, entries_in
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.search.parts import EXTRA_PARTS, PARTS, merged_ids, without_warnings
from app.sources.fhir.search.searches import includes
from app.terminology.lookup import Terminology

# The search parameters that leave out none of a patient's resources. Any other is taken to be a filter.
_NOT_FILTERS = {"patient", "subject", "_count", "_sort", "_total", "_format", "_pretty", "_include", "_revinclude"}
_ESSENTIAL_CATEGORIES = {"vital-signs": "vital signs", "laboratory": "laboratory results"}
PART_NAMES = PARTS | _ESSENTIAL_CATEGORIES  # what a clinician is told is missing
_PAIRING_WINDOW = 3 * DAY  # the longest that a culture waits for its antibiotic
_NULL = Raw(b"null")
_PATIENT = "{{context.patientId}}"


def searchable(types: list[str], profile: Profile) -> list[str]:
    """Return the resource types that this vendor's server can search for."""
    return [resource_type for resource_type in types if resource_type not in profile.lacks]


def templates(key: str, resource_type: str, profile: Profile) -> dict[str, str]:
    """Return the prefetch templates for one type, by key.

    CDS Hooks 2.0 has no relative dates, so they ask for the whole record.
    """
    if resource_type == "Patient":
        return {key: f"Patient/{_PATIENT}"}
    count = [("_count", str(profile.page_size))] if profile.page_size else []
    parameters = [("patient", _PATIENT), *includes(resource_type, profile), *count]
    search = f"{resource_type}?" + "&".join(f"{name}={value}" for name, value in parameters)
    selections = (selection for group in profile.observations.values() for selection in group)
    categories = [selection.category for selection in selections if selection.category]
    if resource_type == "Observation" and set(categories) >= _ESSENTIAL_CATEGORIES.keys():
        return {key + re.sub(r"\W", "", category.title()): f"{search}&category={category}" for category in categories}
    return {key: search}


class _SelfLink(NamedTuple):
    """The search that a Bundle says that it is the result of."""

    searched: str  # the last segment of the path: a resource type, an operation, or "" if there is no link
    parameters: dict[str, list[str]]


@dataclass
class Prefetched:
    """A prefetch's resources, and which resource types it covered, covered only in part, or failed to get."""

    records: Records = field(default_factory=Records)
    covered: set[str] = field(default_factory=set)
    filtered: set[str] = field(default_factory=set)  # covered by a search that asked for less than we would
    failed: set[str] = field(default_factory=set)
    unfinished: list[tuple[str | None, fhir.Bundle]] = field(default_factory=list)  # pages with a `next` link, by type
    unnamed_empties: int = 0  # empty results whose resource type is unknown
    unnamed_failures: int = 0  # failed queries whose resource type is unknown
    categories: set[str] = field(default_factory=set)  # of the Observation searches; "" for one that named none
    entries: int = 0
    merged: bool = False  # the patient has other ids, for which no prefetch can ask

    def add_text(self, text: Raw, key_type: str | None) -> None:
        """Parse and add one prefetch value. One that is not FHIR counts as a failed query."""
        try:
            if text == _NULL:
                self.add(None, key_type)
            elif resource := decode(text):
                self.add(resource, key_type)
        except LimitError:
            raise
        except InputError:
            self._add_failure(key_type)

    def add(self, value: fhir.AnyResource | None, key_type: str | None) -> None:
        """Add one prefetch value, None being a JSON null. `key_type` is the type asked for, if the key is ours."""
        if _is_an_outcome(value):
            self._add_failure(key_type)
            return
        types = {key_type} if key_type else set()
        if isinstance(value, fhir.Bundle):
            types = self._add_bundle(value, key_type)
        elif value is not None:
            self.records.add(value)
            self.merged |= _is_merged([value])
            types |= {type(value).__name__} & PARTS.keys()
            self.filtered |= types - {"Patient"}  # one resource is not all of its type
        self.covered |= types
        if not types and (value is None or _is_empty(value)):
            self.unnamed_empties += 1

    def _add_bundle(self, bundle: fhir.Bundle, key_type: str | None) -> set[str]:
        """Add a Bundle, and return the resource types that it covers."""
        classes = {type(entry.resource) for entry in bundle.entry}
        self.entries += entries_in(bundle) if fhir.Bundle in classes else len(bundle.entry)
        if self.entries > MAX_ENTRIES:
            raise too_many_entries()
        searched, parameters = _self_link(bundle)
        types = _types_covered(bundle, classes, searched, key_type) | ({key_type} if key_type else set())
        self.records.add_page(without_warnings(bundle) if types and types <= set(EXTRA_PARTS) else bundle)

        if "Patient" in types and _is_merged(entry.resource for entry in bundle.entry):
            self.merged = True
        if types == {"Observation"} and not (parameters or key_type) and (category := _shared_category(bundle)):
            parameters = {"category": [category]}
        if _has_a_filter(parameters, types):
            self.filtered |= types
        if "Observation" in types:
            tokens = ",".join(parameters.get("category", ())).split(",")
            self.categories |= {token.rpartition("|")[2] for token in tokens}
        if any(link.relation == "next" for link in bundle.link):
            self.unfinished.append((min(types, default=None), bundle))
        return types

    def _add_failure(self, key_type: str | None) -> None:
        if key_type:
            self.failed.add(key_type)
        else:
            self.unnamed_failures += 1

    def to_fetch(self, wanted: list[str], patient_id: str, terminology: Terminology, now: float) -> list[str]:
        """Return the types to ask a server for: all that the prefetch may not hold in full.

        A prefetch that lacks only the `EXTRA_PARTS` counts as complete, so that it does not have to wait for a server,
        unless a report or a dispense could be the other half of a suspected infection.
        """
        if self.unnamed_failures or self.merged:
            return wanted
        complete = self.covered - self.filtered - self.failed
        missing = [resource_type for resource_type in wanted if resource_type not in complete]
        only_extras = missing and set(missing) <= set(EXTRA_PARTS)
        if only_extras and not _has_half_a_suspected_infection(self.records.of(patient_id), terminology, now):
            return []
        return missing

    def lacking(self, wanted: list[str], patient_id: str) -> list[str]:
        """Return the types and Observation categories that are missing, when there is no server to ask.

        Categories count, or vital signs alone would pass for a patient with normal results. Empty results of unknown
        type are taken to explain what is absent, if there are enough of them.
        """
        wanted = [resource_type for resource_type in wanted if resource_type not in EXTRA_PARTS]
        if vendor := self.records.of(patient_id).vendor():
            wanted = searchable(wanted, vendor)
        absent = [resource_type for resource_type in wanted if resource_type not in self.covered | self.failed]
        if self.categories and "" not in self.categories:
            absent += [category for category in _ESSENTIAL_CATEGORIES if category not in self.categories]
        unexplained = absent if self.unnamed_empties < len(absent) else []
        return [part for part in (*wanted, *_ESSENTIAL_CATEGORIES) if part in self.failed or part in unexplained]


def _has_half_a_suspected_infection(record: PatientRecord, terminology: Terminology, now: float) -> bool:
    """Return True if there is a recent antimicrobial and no culture, or the reverse. Observations are left unread."""
    orders = {cls: resources for cls, resources in record.resources.items() if cls is not fhir.Observation}
    chart = read_chart(replace(record, resources=orders), terminology)
    since = now - _PAIRING_WINDOW
    has_culture = any(culture.time >= since for culture in chart.cultures)
    has_antimicrobial = any(use.until >= since for use in chart.antibiotics)
    return has_culture != has_antimicrobial


def _shared_category(bundle: fhir.Bundle) -> str | None:
    """Return the category that all of a Bundle's Observations share, which its search likely asked for."""
    for category in (*_ESSENTIAL_CATEGORIES, "survey", "LDA"):
        quoted = f'"{category}"'.encode()
        observations = (entry.resource for entry in bundle.entry if isinstance(entry.resource, fhir.Observation))
        if all(quoted in bytes(observation.category) for observation in observations):
            return category
    return None


def _is_merged(resources: Iterable[fhir.AnyResource | None]) -> bool:
    return bool(merged_ids(resource for resource in resources if type(resource) is fhir.Patient))


def _is_an_outcome(value: fhir.AnyResource | None) -> bool:
    """Return True for an OperationOutcome, which a client sends in place of a failed query's result."""
    return isinstance(value, fhir.OperationOutcome) or (
        isinstance(value, fhir.Unreadable) and value.kind == "OperationOutcome"
    )


def _is_empty(value: fhir.AnyResource) -> bool:
    """Return True for a Bundle with no results. Epic puts an OperationOutcome in an empty one."""
    if not isinstance(value, fhir.Bundle):
        return False
    return all(type(entry.resource) is fhir.OperationOutcome for entry in value.entry)


def _self_link(bundle: fhir.Bundle) -> _SelfLink:
    path, _, query = (bundle.link_to("self") or "").partition("?")
    return _SelfLink(path.removesuffix("/_search").rpartition("/")[2], parse_qs(query))


def _has_a_filter(parameters: Iterable[str], types: set[str]) -> bool:
    """Return True if a search for these types, with these parameters, may leave out some of a patient's resources."""
    filters = {parameter.partition(":")[0] for parameter in parameters} - _NOT_FILTERS
    return bool(filters - {"_id"} if types == {"Patient"} else filters)


def _types_covered(bundle: fhir.Bundle, classes: Iterable[type], searched: str, key_type: str | None) -> set[str]:
    """Return the parts of a chart that a Bundle covers, from what was searched or else from its resources' classes."""
    # A server need not mark what `_include` brought, and that is never all of its type.
    if searched in PARTS:
        return {searched}
    if key_type == "Observation" and not searched:
        return {key_type}

    def has_a_match(cls: type) -> bool:
        searches = (entry.search for entry in bundle.entry if type(entry.resource) is cls)
        return any(not search or search.mode in (None, "match") for search in searches)

    types = {cls.__name__ for cls in classes if has_a_match(cls)} & PARTS.keys()
    if types == {"Observation", "DiagnosticReport"}:  # reports, with their results included
        return {"DiagnosticReport"}
    if "Observation" in types and len(types) > 1:
        # This is a whole record, as from $everything: what it does not hold does not exist.
        return types | (PARTS.keys() - {"Patient"})
    return types
