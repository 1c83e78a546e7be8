"""Results that a later version replaces or retracts, when that version comes under an id of its own."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from itertools import permutations

from app.chart.time import HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import Span, ends_of, possible_span, status_of
from app.sources.fhir.read.values import AWAITED

_Identifiers = tuple[fhir.Identifier, ...]

WITHDRAWN = {"entered-in-error", "cancelled"}
_SAME_DRAW = HOUR  # a correction may put the time right as well
_CORRECTED = {"corrected", "amended"}


def current_versions(
    observations: Sequence[fhir.Observation], zone: tzinfo | None, *, adds_up: bool
) -> list[fhir.Observation]:
    """Return those of one concept's results that nothing has withdrawn or replaced.

    Versions of one result share an identifier and a time. An order's identifier may be on a whole series of results,
    so the times may differ only where just two share it. A correction with no identifier replaces a result of the
    same code and time, unless such results add up, as the volumes from two drains do.
    """
    versions = defaultdict(list)
    for observation in observations:
        for identifier in fhir.parsed(observation.identifier, _Identifiers) or ():
            if identifier.value:
                versions[identifier.system, identifier.value].append(observation)
    replaced: set[int] = set()
    for group in versions.values():
        revised = len(group) == 2 and any(_may_revise(one, other, zone) for one, other in permutations(group))
        for same in [group] if revised else _by_time(group, zone):
            replaced |= _superseded(same, zone, drop_duplicates=adds_up)
    not_withdrawn = [result for result in observations if status_of(result) not in WITHDRAWN]
    if not adds_up and any(status_of(observation) in _CORRECTED for observation in observations):
        unnamed = [result for result in not_withdrawn if bytes(result.identifier) == b"[]"]
        for same in _by_time(unnamed, zone):
            if any(status_of(result) in _CORRECTED for result in same) and len({result.code for result in same}) == 1:
                replaced |= _superseded(same, zone, drop_duplicates=False)
    return [result for result in not_withdrawn if id(result) not in replaced]


def _may_revise(later: fhir.Observation, earlier: fhir.Observation, zone: tzinfo | None) -> bool:
    """Return True if one result may correct or retract another. One that was drawn hours before it is another test."""
    drawn_in_time = _drawn(later, zone)[1] >= _drawn(earlier, zone)[0] - _SAME_DRAW
    return status_of(later) in WITHDRAWN | _CORRECTED and drawn_in_time


def _drawn(result: fhir.Observation, zone: tzinfo | None) -> Span:
    moments = result.effective_date_time, result.effective_instant, *ends_of(result.effective_period)
    return possible_span(*moments, zone=zone)


def _by_time(observations: Sequence[fhir.Observation], zone: tzinfo | None) -> list[list[fhir.Observation]]:
    """Return each group of two or more results that were drawn at the same time."""
    groups: dict[Span, list[fhir.Observation]] = defaultdict(list)
    for observation in observations:
        groups[_drawn(observation, zone)].append(observation)
    return [group for group in groups.values() if len(group) > 1]


def _superseded(versions: Sequence[fhir.Observation], zone: tzinfo | None, *, drop_duplicates: bool) -> set[int]:
    """Return the `id` of every version but the last. With `drop_duplicates`, equal last versions count once."""

    def rank(observation: fhir.Observation) -> tuple[int, float]:
        status = status_of(observation)
        if status in WITHDRAWN | _CORRECTED:
            return 1, possible_span(observation.issued, zone=zone)[0]
        return (-1 if status in AWAITED else 0), 0

    last = max(map(rank, versions))
    superseded = {id(version) for version in versions if rank(version) < last}
    if drop_duplicates:
        latest = (version for version in versions if id(version) not in superseded)
        kept = {(version.code, version.value_quantity, version.body_site): id(version) for version in latest}
        superseded = {id(version) for version in versions} - set(kept.values())
    return superseded
