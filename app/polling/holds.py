"""Decides whose bed to hold when the EHR's census no longer lists them. Their own Encounters say where they went."""

import asyncio
import random
import re
import tomllib
from collections.abc import Collection, Sequence
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from app.errors import FhirServerError
from app.polling.census import current_places, is_current, search_all
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.elements import target
from app.sources.fhir.search.searches import patient_parameter

FEWEST_IN_A_DROP = 3  # patients; fewer may well be transferred in one cycle
MOST_TRACED = 100  # patients a cycle, to limit the load on a failing EHR. The others are held meanwhile


class Whereabouts(Enum):
    """Where a patient has gone, according to their Encounters."""

    DISCHARGED = auto()
    AWAY_BRIEFLY = auto()  # in theatre or imaging, or with their bed reserved
    ELSEWHERE = auto()
    UNKNOWN = auto()  # the EHR does not say, or says that they are still in the unit


class Holds(NamedTuple):
    """The ids of the patients who keep their beds."""

    away_briefly: set[str]
    unexplained: set[str]


async def beds_to_hold(
    client: FhirClient, missing: Sequence[str], listed: int, places: Collection[str] | None, now: float
) -> Holds:
    """Decide which of the missing patients keep their beds.

    `listed` is how many the census still has. `places` are the references of the unit's Locations, or None when the
    census is a List, where taking a patient off is the usual way to say that they have left.
    """
    traced = random.sample(missing, min(len(missing), MOST_TRACED))
    found = await asyncio.gather(*(_trace(client, patient_id, places or (), now) for patient_id in traced))
    whereabouts = dict.fromkeys(missing, Whereabouts.UNKNOWN) | dict(zip(traced, found, strict=True))

    def patients_who_are(*kinds: Whereabouts) -> set[str]:
        return {patient_id for patient_id, kind in whereabouts.items() if kind in kinds}

    in_hospital = patients_who_are(Whereabouts.ELSEWHERE, Whereabouts.UNKNOWN)
    most_are_gone = len(in_hospital) >= FEWEST_IN_A_DROP and len(in_hospital) > listed
    if most_are_gone or (places is None and not listed):
        return Holds(patients_who_are(Whereabouts.AWAY_BRIEFLY), in_hospital)
    return Holds(
        patients_who_are(Whereabouts.AWAY_BRIEFLY), set() if places is None else patients_who_are(Whereabouts.UNKNOWN)
    )


async def _trace(client: FhirClient, patient_id: str, places: Collection[str], now: float) -> Whereabouts:
    try:
        found = await search_all(client, "Encounter", [patient_parameter("Encounter", patient_id)], fhir.Encounter)
    except FhirServerError:
        return Whereabouts.UNKNOWN
    own = [encounter for encounter in found if target(encounter.subject) == f"Patient/{patient_id}"]
    current = [encounter for encounter in own if is_current(encounter, now)]
    if not current:
        return Whereabouts.DISCHARGED if own else Whereabouts.UNKNOWN
    active = [place for encounter in current for place in current_places(encounter, now)]
    reserved = [place for encounter in current for place in current_places(encounter, now, "reserved")]
    if any(target(place) in places for place in active):
        return Whereabouts.UNKNOWN
    if any(target(place) in places for place in reserved) or any(map(_is_temporary, active)):
        return Whereabouts.AWAY_BRIEFLY
    return Whereabouts.ELSEWHERE


def _is_temporary(place: fhir.Reference) -> bool:
    name = place.display or target(place).rpartition("/")[2]
    return not _temporary_place_words().isdisjoint(re.findall(r"[a-z]+", name.lower()))


@cache
def _temporary_place_words() -> frozenset[str]:
    file = Path(__file__).parent / "data" / "temporary_places.toml"
    return frozenset(tomllib.loads(file.read_text("utf-8"))["words"])
