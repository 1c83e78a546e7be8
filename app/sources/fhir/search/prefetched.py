"""Works out which parts of a chart a CDS Hooks prefetch covers.

It goes by content, not by key, since at some sites analysts type the keys by hand.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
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
_ESSENTIAL = {"vital-signs": "vital signs", "laboratory": "laboratory results"}
PART_NAMES = PARTS | _ESSENTIAL
_LATELY = 3 * DAY  # the longest that a culture waits for its antibiotic
_NULL = Raw(b"null")
_PATIENT = "{{context.patientId}}"


def searchable(kinds: list[str], profile: Profile) -> list[str]:
    """Return the resource types that this vendor's server can search for."""
    return [it for it in kinds if it not in profile.lacks]


def templates(key: str, kind: str, profile: Profile) -> dict[str, str]:
    """Return the prefetch templates for one type, by key.

    CDS Hooks 2.0 has no relative dates, so they ask for the whole record.
    """
    if kind == "Patient":
        return {key: f"Patient/{_PATIENT}"}
    count = [("_count", str(profile.page_size))] if profile.page_size else []
    query = "&".join(map("=".join, [("patient", _PATIENT), *includes(kind, profile), *count]))
    named = [it.category for group in profile.observations.values() for it in group if it.category]
    if kind == "Observation" and set(named) >= _ESSENTIAL.keys():
        return {key + re.sub(r"\W", "", it.title()): f"{kind}?{query}&category={it}" for it in named}
    return {key: f"{kind}?{query}"}


@dataclass
class Prefetched:
    """A prefetch's resources, and which resource types it answered, narrowed or failed."""

    records: Records = field(default_factory=Records)
    covered: set[str] = field(default_factory=set)
    narrowed: set[str] = field(default_factory=set)  # covered by a search that asked for less than we would
    failed: set[str] = field(default_factory=set)
    unfinished: list[tuple[str | None, fhir.Bundle]] = field(default_factory=list)
    unnamed_empties: int = 0  # empty answers whose resource type cannot be told
    unnamed_failures: int = 0
    categories: set[str] = field(default_factory=set)  # of the Observation searches; "" for one that named none
    entries: int = 0
    merged: bool = False  # the patient has other ids, for which no prefetch can ask

    def add_text(self, text: Raw, kind: str | None) -> None:
        """Parse and add one prefetch value. One that is not FHIR counts as a failed query."""
        try:
            if text == _NULL:
                self.add(None, kind)
            elif resource := decode(text):
                self.add(resource, kind)
        except LimitError:
            raise
        except InputError:
            self._add_failure(kind)

    def add(self, value: fhir.AnyResource | None, kind: str | None) -> None:
        """Add one prefetch value, None being a JSON null. `kind` is the type asked for, if the key is ours."""
        if _is_an_outcome(value):
            self._add_failure(kind)
            return
        kinds = {kind} if kind else set()
        if isinstance(value, fhir.Bundle):
            types = {type(entry.resource) for entry in value.entry}
            self.entries += entries_in(value) if fhir.Bundle in types else len(value.entry)
            if self.entries > MAX_ENTRIES:
                raise too_many_entries()
            kinds |= _kinds_in(value, types, kind)
            self.records.add_page(without_warnings(value) if kinds and kinds <= set(EXTRA_PARTS) else value)
            self.merged |= "Patient" in kinds and _is_merged(*(it.resource for it in value.entry))
            asked = parse_qs(_self_link(value)[1])
            if not (asked or kind) and kinds == {"Observation"} and (shared := _shared_category(value)):
                asked = {"category": [shared]}
            if _has_a_filter(asked, kinds):
                self.narrowed |= kinds
            if "Observation" in kinds:
                self.categories |= {it.rpartition("|")[2] for it in ",".join(asked.get("category", ())).split(",")}
            if any(link.relation == "next" for link in value.link):
                self.unfinished.append((min(kinds, default=None), value))
        elif value is not None:
            self.records.add(value)
            self.merged |= _is_merged(value)
            kinds |= {type(value).__name__} & PARTS.keys()
            self.narrowed |= kinds - {"Patient"}
        self.covered |= kinds
        self.unnamed_empties += not kinds and (value is None or _is_empty(value))

    def _add_failure(self, kind: str | None) -> None:
        if kind:
            self.failed.add(kind)
        else:
            self.unnamed_failures += 1

    def to_fetch(self, wanted: list[str], patient_id: str, terminology: Terminology, now: float) -> list[str]:
        """Return the types to ask a server for: all that are in doubt.

        A prefetch that lacks only the `EXTRA_PARTS` is taken as whole, so that it does not have to wait for a server,
        unless a report or a dispense could be the other half of a suspected infection.
        """
        if self.unnamed_failures or self.merged:
            return wanted
        missing = [kind for kind in wanted if kind not in self.covered - self.narrowed - self.failed]
        only_extras = missing and set(missing) <= set(EXTRA_PARTS)
        return [] if only_extras and not _has_half_a_pair(self.records.of(patient_id), terminology, now) else missing

    def lacking(self, wanted: list[str], patient_id: str) -> list[str]:
        """Return the types and Observation categories that are missing, when there is no server to ask.

        Categories count, or vital signs alone would pass for a patient with normal results. Unlabelled empty answers
        are taken to explain what is absent, if there are enough of them.
        """
        wanted = [kind for kind in wanted if kind not in EXTRA_PARTS]
        if vendor := self.records.of(patient_id).vendor():
            wanted = searchable(wanted, vendor)
        absent = [kind for kind in wanted if kind not in self.covered | self.failed]
        if self.categories and "" not in self.categories:
            absent += [it for it in _ESSENTIAL if it not in self.categories]
        unexplained = absent if self.unnamed_empties < len(absent) else []
        return [it for it in (*wanted, *_ESSENTIAL) if it in self.failed or it in unexplained]


def _has_half_a_pair(record: PatientRecord, terminology: Terminology, now: float) -> bool:
    """Return True if lately there is an antimicrobial and no culture, or the reverse. Observations are left unread."""
    orders = {kind: resources for kind, resources in record.resources.items() if kind is not fhir.Observation}
    chart, since = read_chart(replace(record, resources=orders), terminology), now - _LATELY
    cultured = any(culture.time >= since for culture in chart.cultures)
    return cultured != any(use.until >= since for use in chart.antibiotics)


def _shared_category(bundle: fhir.Bundle) -> str | None:
    """Return the category that all of a Bundle's Observations share, which its search likely asked for."""
    for name in (*_ESSENTIAL, "survey", "LDA"):
        observations = (it.resource for it in bundle.entry if isinstance(it.resource, fhir.Observation))
        if all(f'"{name}"'.encode() in bytes(it.category) for it in observations):
            return name
    return None


def _is_merged(*resources: fhir.AnyResource | None) -> bool:
    return bool(merged_ids(it for it in resources if type(it) is fhir.Patient))


def _is_an_outcome(value: fhir.AnyResource | None) -> bool:
    """Return True for an OperationOutcome, which a client sends in place of a failed query's answer."""
    return isinstance(value, fhir.OperationOutcome) or (
        isinstance(value, fhir.Unreadable) and value.kind == "OperationOutcome"
    )


def _is_empty(value: fhir.AnyResource) -> bool:
    """Return True for a Bundle with no results. Epic puts an OperationOutcome in an empty one."""
    return isinstance(value, fhir.Bundle) and all(type(it.resource) is fhir.OperationOutcome for it in value.entry)


def _self_link(bundle: fhir.Bundle) -> tuple[str, str]:
    """Return the type that was searched, and the query string."""
    path, _, query = (bundle.link_to("self") or "").partition("?")
    return path.removesuffix("/_search").rpartition("/")[2], query


def _has_a_filter(parameters: Iterable[str], kinds: set[str]) -> bool:
    """Return True if a search for these types, with these parameters, may leave out some of a patient's resources."""
    filters = {parameter.partition(":")[0] for parameter in parameters} - _NOT_FILTERS
    return bool(filters - {"_id"} if kinds == {"Patient"} else filters)


def _kinds_in(bundle: fhir.Bundle, types: Iterable[type], key_kind: str | None) -> set[str]:
    """Return the parts of a chart that a Bundle answers for, given the types of its resources and of its key."""
    # A server need not mark what `_include` brought, and that is never all of its type.
    searched = _self_link(bundle)[0]
    if searched in PARTS:
        return {searched}
    if key_kind == "Observation" and not searched:
        return {key_kind}

    def matched(kind: type) -> bool:
        own = (it.search for it in bundle.entry if type(it.resource) is kind)
        return any(not search or search.mode in (None, "match") for search in own)

    kinds = {kind.__name__ for kind in types if matched(kind)} & PARTS.keys()
    if kinds == {"Observation", "DiagnosticReport"}:  # reports, with their results included
        return {"DiagnosticReport"}
    if "Observation" in kinds and len(kinds) > 1:
        # No search of one type but a whole record, as from $everything: what it does not hold does not exist.
        return kinds | (PARTS.keys() - {"Patient"})
    return kinds
