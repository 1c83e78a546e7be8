"""Reads who is in the unit, from Encounters by location or from a FHIR List, and stores it or a pushed roster."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from app.delivery.ledger import Ledger
from app.errors import FhirServerError
from app.polling.units import LocationTree, Node, Placement, reference_to
from app.settings import Settings
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, Query
from app.sources.fhir.read.elements import UnusableError, day_or_instant, latest_moment, status_of, target
from app.sources.fhir.read.outcomes import means_missing_data
from app.store import beds, patients, watermarks

Census = dict[str, Placement]  # by patient id
R = TypeVar("R")

_PRESENT = ("arrived", "triaged", "in-progress", "onleave")
_DEPTH = 4  # below a hospital: building, unit, room, bed
_IDS_PER_SEARCH = 100
_OVERTAKEN_WITHIN = 120.0  # seconds; a stored census that is further ahead than this means that the clock stepped back


class LocationCensusReader:
    """Reads who is in some Locations, or in the rooms and beds that are part of them."""

    def __init__(self, client: FhirClient, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._watched = list(dict.fromkeys(map(reference_to, settings.watched_locations)))
        self._described: dict[str, Node] = {}  # the watched Locations that the server has let us read
        self._known_to_exist: set[str] = set()
        self._unreadable: set[str] = set()  # those that it failed to serve at the last reading
        self.tree = LocationTree({}, settings)  # as last read

    async def read(self, now: float) -> Census:
        """Return the patients who are there now. Servers may ignore a parameter, so all of it is checked again."""
        tree = self.tree = LocationTree(await self._read_tree(), self._settings)
        places: dict[str, list[fhir.Reference]] = defaultdict(list)
        for chunk in _chunks(list(tree.nodes)):
            query = [("location", ",".join(chunk)), ("status", ",".join(_PRESENT))]
            for encounter in await search_all(self._client, "Encounter", query, fhir.Encounter):
                kind, _, patient_id = target(encounter.subject).partition("/")
                if kind == "Patient" and is_current(encounter, now):
                    places[patient_id] += [
                        place for place in current_places(encounter, now) if target(place) in tree.nodes
                    ]
        census: Census = {}
        for patient_id, current in places.items():
            if current:  # an Encounter may name the unit, the room and the bed; of equals, the last is the latest
                bed = max(reversed(current), key=lambda place: tree.depth(target(place)))
                census[patient_id] = tree.placement(target(bed), bed.display)
                self._known_to_exist.update(map(target, current))
        return census

    def unknown_locations(self) -> list[str]:
        """Return the ids of the watched Locations that the server shows no sign of: no patient, bed or resource."""
        excused = self._known_to_exist | self._unreadable
        return [reference.removeprefix("Location/") for reference in self._watched if reference not in excused]

    async def _read_tree(self) -> dict[str, Node]:
        """Return the watched Locations and everything that is part of them, by reference."""
        self._unreadable.clear()
        nodes = dict(zip(self._watched, await asyncio.gather(*map(self._describe, self._watched)), strict=True))
        parents = set(nodes)
        for _ in range(_DEPTH):
            found = [part for chunk in _chunks(sorted(parents)) for part in await self._parts_of(chunk)]
            children = {
                f"Location/{location.id}": Node.of(location, parent)
                for location in found
                if (parent := target(location.part_of)) in parents
            }
            self._known_to_exist.update(str(child.parent) for child in children.values())
            parents = children.keys() - nodes.keys()
            nodes |= children
        return nodes

    async def _describe(self, reference: str) -> Node:
        """Return a watched Location. One that the server will not show is named by its id."""
        location_id = reference.removeprefix("Location/")
        if reference not in self._described:
            try:
                if isinstance(location := await self._client.read("Location", location_id), fhir.Location):
                    self._described[reference] = Node.of(location, parent=None)
                    self._known_to_exist.add(reference)
            except FhirServerError as error:
                if _is_transient(error):
                    if self._settings.units:
                        raise  # a unit must not change its name, and so its recipients, over a transient fault
                    self._unreadable.add(reference)
        return self._described.get(reference) or Node(location_id, parent=None)

    async def _parts_of(self, parents: list[str]) -> list[fhir.Location]:
        try:
            return await search_all(self._client, "Location", [("partof", ",".join(parents))], fhir.Location)
        except FhirServerError as error:
            if error.status not in (400, 404, 405, 501):
                raise
            return []  # a server without this search has no such beds


async def read_list(client: FhirClient, settings: Settings, list_id: str, now: float) -> Census:
    """Read a List by its id, or by `system|value`: Epic's analysts know a patient list by its identifier."""
    if "|" in list_id:
        matches = await search_all(client, "List", [("code", "patients"), ("identifier", list_id)], fhir.List)
        if not matches:
            raise FhirServerError("no List has that identifier", 404)
        found: fhir.AnyResource | None = matches[0] if len(matches) == 1 else None
    else:
        found = await client.read("List", list_id.removeprefix("List/"))
    if not isinstance(found, fhir.List) or found.status not in (None, "current"):
        raise FhirServerError("that is not one current List")
    if found.empty_reason and any(coding.code in ("withheld", "unavailable") for coding in found.empty_reason.coding):
        raise FhirServerError("the List was withheld")
    names = [found.title or str(found.id), str(found.id)]
    unit = settings.watched_lists[list_id] or next(filter(None, map(settings.configured_unit, names)), names[0])
    census: Census = {}
    for item in (entry.item for entry in found.entry if not entry.deleted):
        subject, place = target(item), None
        if subject.startswith("Encounter/"):
            encounter = await _listed_encounter(client, subject.removeprefix("Encounter/"))
            subject = target(encounter.subject)
            place = next((bed.display for bed in reversed(current_places(encounter, now)) if bed.display), None)
        if subject.startswith("Patient/"):
            census[subject.removeprefix("Patient/")] = Placement(unit, place)
    return census


async def _listed_encounter(client: FhirClient, encounter_id: str) -> fhir.Encounter:
    with suppress(FhirServerError):
        if isinstance(encounter := await client.read("Encounter", encounter_id), fhir.Encounter):
            return encounter
    raise FhirServerError("an Encounter on the List was withheld or unreadable")


def apply(ledger: Ledger, source: str, census: Census, now: float, held: Collection[str] = ()) -> None:
    """Admit, move and discharge, to make the stored census this one. The patients in `held` keep their beds."""
    with ledger.database.transaction() as connection:
        # The watermark's row lock also stops two processes doing this at once.
        watermarks.advance(connection, watermarks.CENSUS_READ_AT, now, or_back_by=_OVERTAKEN_WITHIN)
        if watermarks.read(connection)[watermarks.CENSUS_READ_AT] > now:
            return
        staying = set()
        for bed in beds.occupied(connection):
            if bed.source == source and bed.patient_id in census:
                staying.add(bed.patient_id)
                unit, place = census[bed.patient_id]
                if (bed.unit, bed.place) != (unit, place) or bed.missing_since is not None:
                    patients.change(connection, bed.key, unit=unit, place=place, missing_since=None)
            elif bed.source == source and bed.patient_id in held:
                patients.change(connection, bed.key, missing_since=min(bed.missing_since or now, now))
            else:
                ledger.close_on_leaving(connection, bed.key, now)  # first, so that its message can say which bed
                beds.discharge(connection, bed.key, now)
        for patient_id, (unit, place) in census.items():
            if patient_id not in staying:
                beds.admit(connection, source, patient_id, unit, place, now)


async def search_all(client: FhirClient, name: str, query: Query, kind: type[R]) -> list[R]:
    """Return every match of a search, or raise. A partial census would discharge the patients that it lacks."""
    pages: list[fhir.Bundle] = []
    await client.search(name, query, pages)
    found = [entry.resource for page in pages for entry in page.entry]
    unreadable = any(isinstance(resource, fhir.Unreadable) and resource.kind == name for resource in found)
    if unreadable or any(map(means_missing_data, found)):
        raise FhirServerError(f"part of the {name} search was withheld or unreadable")
    return [resource for resource in found if isinstance(resource, kind)]


def is_current(encounter: fhir.Encounter, now: float) -> bool:
    """Return True if the encounter is under way."""
    return status_of(encounter) in _PRESENT and _covers(encounter.period, now)


def current_places(encounter: fhir.Encounter, now: float, status: str = "active") -> list[fhir.Reference]:
    """Return the encounter's locations that have this status now. One with no status is active."""
    return [
        entry.location
        for entry in encounter.location
        if entry.location and (entry.status or "active") == status and _covers(entry.period, now)
    ]


def _is_transient(error: FhirServerError) -> bool:
    """Return True for no response, a rate limit, or a server error other than "not implemented"."""
    return error.status is None or error.status == 429 or (error.status >= 500 and error.status != 501)


def _covers(period: fhir.Period | None, now: float) -> bool:
    """Return False only if the period clearly excludes now: an unreadable time takes nobody off the census."""
    with suppress(UnusableError):
        if period and period.start and day_or_instant(period.start) > now:
            return False
        if period and period.end and latest_moment(period.end) < now:
            return False
    return True


def _chunks(items: list[str]) -> Iterator[list[str]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, _IDS_PER_SEARCH)):
        yield chunk
