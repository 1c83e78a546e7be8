"""Works out which unit and bed a Location stands for."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from app.settings import Settings
from app.sources.fhir import resources as fhir

WARD = "wa"  # a code of Location.physicalType


class Placement(NamedTuple):
    """Where a patient is, as far as the census says."""

    unit: str | None = None
    place: str | None = None


class Node(NamedTuple):
    """A Location in the tree beneath those that are watched."""

    name: str
    parent: str | None  # its reference; None at the top
    is_ward: bool = False

    @classmethod
    def of(cls, location: fhir.Location, parent: str | None) -> "Node":
        """Return a Location's node."""
        kinds = location.physical_type.coding if location.physical_type else ()
        return cls(location.name or str(location.id), parent, any(kind.code == WARD for kind in kinds))


class LocationTree:
    """Names the unit and bed of each Location.

    A bed's unit is the nearest Location above it that `[units.NAME]` claims; or else the nearest that is a ward or is
    itself in `census_locations`.
    """

    def __init__(self, nodes: Mapping[str, Node], settings: Settings) -> None:
        self.nodes, self._settings = nodes, settings
        self._watched = set(map(reference_to, settings.watched_locations))
        self._claimed = {reference: name for reference in nodes if (name := self._claimed_by(reference))}
        self._unit_of = {reference: self._unit_location(reference) for reference in nodes}
        self._units_by_name = Counter(nodes[reference].name for reference in set(self._unit_of.values()))
        self._beds_by_name = Counter((self.unit(reference), node.name) for reference, node in nodes.items())

    def unit(self, reference: str) -> str:
        """Return the name of a Location's unit. Two units with one name each gain their id."""
        location = self._unit_of[reference]
        name = self.nodes[location].name
        return self._claimed.get(location) or (name if self._units_by_name[name] == 1 else f"{name} ({_id(location)})")

    def placement(self, reference: str, display: str | None) -> Placement:
        """Return where a patient at this Location is. A bed that shares its name within the unit gains its room's."""
        node, unit = self.nodes[reference], self.unit(reference)
        place = display or node.name
        if place == node.name and node.parent and self._beds_by_name[unit, node.name] > 1:
            place = f"{self.nodes[node.parent].name}, {place}"
        return Placement(unit, place)

    def depth(self, reference: str) -> int:
        """Return how far down the tree a Location is."""
        return len(self._lineage(reference))

    def unclaimed_settings(self) -> list[str]:
        """Return the names in `[units.NAME]` that are no Location's unit."""
        return sorted(self._settings.units.keys() - set(map(self.unit, self.nodes)))

    def _claimed_by(self, reference: str) -> str | None:
        for name, unit in self._settings.units.items():
            if reference in map(reference_to, unit.census_locations):
                return name
        by_name = self._settings.configured_unit(self.nodes[reference].name)
        return by_name or self._settings.configured_unit(_id(reference))

    def _unit_location(self, reference: str) -> str:
        lineage = self._lineage(reference)
        claimed = [location for location in lineage if location in self._claimed]
        natural = [location for location in lineage if self.nodes[location].is_ward or location in self._watched]
        return [*claimed, *natural, lineage[-1]][0]

    def _lineage(self, reference: str) -> list[str]:
        """Return the Location and those that it is part of, nearest first."""
        lineage = [reference]
        while (parent := self.nodes[lineage[-1]].parent) and parent not in lineage:
            lineage.append(parent)
        return lineage


def reference_to(location_id: str) -> str:
    """Return the reference to a Location whose id a setting gives."""
    return f"Location/{_id(location_id)}"


def _id(reference: str) -> str:
    return reference.removeprefix("Location/")
