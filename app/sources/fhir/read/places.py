"""An Encounter's locations: which unit each is in, whether that is an ICU, and the periods spent in one."""

from collections.abc import Iterator
from typing import NamedTuple

from app.chart.chart import Encounter
from app.chart.time import FOREVER, HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, care, day_or_instant, ends_of, latest_moment
from app.sources.fhir.read.findings import ChartFindings

SAME_ICU_STAY = HOUR  # a move between beds may leave a gap this long

_WITHIN_A_UNIT = ("bd", "ro")  # a Location's physical types: a bed, and a room


class _Move(NamedTuple):
    start: float
    end: float
    in_icu: bool
    unit: str


class Places:
    """Interprets the locations in one patient's Encounters."""

    def __init__(self, findings: ChartFindings) -> None:
        self._record, self._terminology, self._zone = findings.record, findings.terminology, findings.zone
        classes = (encounter.class_ for encounter in self._record.all(fhir.Encounter))
        self._classes_icu_stays = any(coding and coding.code == "ACUTE" for coding in classes)

    def unit(self, place: fhir.EncounterLocation) -> str:
        """Return the name of a place's unit, going up from a bed or a room where the source has its Locations."""
        locations, reference = self._record.locations, place.location
        for _ in _WITHIN_A_UNIT:
            location = locations.get(self._record.id_of(reference))
            kinds = location.physical_type.coding if location and location.physical_type else ()
            if location and location.part_of and any(kind.code in _WITHIN_A_UNIT for kind in kinds):
                reference = location.part_of
        location = locations.get(self._record.id_of(reference))
        return (reference and reference.display) or (location and location.name) or self._record.id_of(reference)

    def is_icu(self, place: fhir.EncounterLocation) -> bool:
        """Return True if a place is called an ICU. With no Encounter classed as one, its Location may say so too."""
        called, terminology = place.location and place.location.display, self._terminology
        if called and care(None, "place", terminology, called):
            return True
        location = self._record.locations.get(self._record.id_of(place.location))
        if location is None or self._classes_icu_stays:
            return False
        return any(care(kind, "place", terminology, self.unit(place)) for kind in (None, *location.type))

    def periods_in_icu(self, encounter: Encounter, places: list[fhir.EncounterLocation]) -> Iterator[Encounter]:
        """Yield each unbroken time in an ICU, if the locations say when. One with no end lasts until the next."""
        moves = self._moves(encounter, places) if any(map(self.is_icu, places)) else []
        stay: Encounter | None = None
        for start, end, in_icu, unit in moves:
            if end == FOREVER:
                end = min((other.start for other in moves if other.start > start), default=FOREVER)
            start, end = max(start, encounter.start), min(end, encounter.end)
            if not in_icu or end <= start:
                continue
            if stay and start <= stay.end + SAME_ICU_STAY:
                stay = stay._replace(end=max(stay.end, end), unit=unit)
                continue
            if stay:
                yield stay
            stay = encounter._replace(start=start, end=end, kind="icu", unit=unit)
        if stay:
            yield stay

    def _moves(self, encounter: Encounter, places: list[fhir.EncounterLocation]) -> list[_Move]:
        """Return the places that have a period, in order; none if any period cannot be read."""
        moves = []
        for place in places:
            began, ended = ends_of(place.period)
            if not (began or ended):
                continue
            try:
                start = day_or_instant(began, self._zone) if began else encounter.start
                end = latest_moment(ended, self._zone) if ended else FOREVER
            except UnusableError:
                return []
            moves.append(_Move(start, end, self.is_icu(place), self.unit(place)))
        return sorted(moves)
