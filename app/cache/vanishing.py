"""Distinguishes a retraction from an EHR that silently stops returning part of a chart."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from app.cache.classification import classify, written_time_of
from app.cache.packing import Resources
from app.sources.fhir import resources as fhir
from app.terminology.lookup import Terminology

FEWEST_TIMES_IN_BULK = 3  # distinct times; a smaller loss that leaves some of its kind counts as a retraction


class Losses(NamedTuple):
    """What was in a chart, is not now, and may not have been retracted."""

    in_bulk: Resources
    last_of_a_kind: Resources  # an empty search and one deletion look alike, so it must be read by its id

    def __bool__(self) -> bool:
        return bool(self.in_bulk or self.last_of_a_kind)


def find_losses(before: Resources, after: Resources, terminology: Terminology) -> Losses:
    """Return what was lost between two fetches of the same period of a chart.

    A kind is a resource type or a class of Observation. A loss is in bulk if it is all of a kind, or most of the
    times of a kind or of one code. A resource is not lost if another with its code and time has taken its place.
    """
    found = Losses({}, {})
    gone = {key: before[key] for key in before.keys() - after.keys() if key[0] is not fhir.MedicationResource}
    if gone:
        present = set(map(_identity, after.values()))
        gone = {key: resource for key, resource in gone.items() if _identity(resource) not in present}
    if not gone:
        return found
    members: dict[object, Resources] = defaultdict(dict)
    for key, resource in before.items():
        for group in _groups(resource, terminology):
            members[group][key] = resource
    for group in {group for resource in gone.values() for group in _groups(resource, terminology)}:
        lost = {key: resource for key, resource in members[group].items() if key in gone}
        times_lost = _count_times(lost)
        if len(lost) == len(members[group]) and not isinstance(group, bytes):
            (found.in_bulk if len(lost) > 1 else found.last_of_a_kind).update(lost)
        elif times_lost >= FEWEST_TIMES_IN_BULK and 2 * times_lost > _count_times(members[group]):
            found.in_bulk.update(lost)
    return found


def still_missing(vanished: Resources, after: Resources, terminology: Terminology) -> Resources:
    """Return what vanished earlier and is still a doubt. Once most of a kind is back, the rest were retracted."""
    in_bulk, last_of_a_kind = find_losses(vanished, after, terminology)
    return in_bulk | last_of_a_kind


def _groups(resource: Any, terminology: Terminology) -> Iterator[object]:
    if type(resource) is fhir.Observation:
        yield classify(resource, terminology)
        yield bytes(resource.code_json)
    elif type(resource) is not fhir.Unreadable:
        yield type(resource)


def _identity(resource: Any) -> object:
    if type(resource) is fhir.Observation:
        return bytes(resource.code_json), written_time_of(resource)
    drug = getattr(resource, "medication_codeable_concept", None) or getattr(resource, "medication_reference", None)
    return type(resource), drug or getattr(resource, "code", None), written_time_of(resource) or resource.id


def _count_times(resources: Resources) -> int:
    return len({written_time_of(resource) or key for key, resource in resources.items()})
