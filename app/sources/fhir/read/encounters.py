"""Encounters to time in hospital, and to the clinic visits whose care is only history."""

from collections.abc import Iterator

from app.chart import doubts
from app.chart.chart import Encounter
from app.chart.doubts import Reason
from app.chart.stays import LEAD_IN, TRANSFER
from app.chart.time import DAY, FOREVER, HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import Span, UnusableError, care, day_or_instant, ends_of, latest_moment, status_of
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.terminology.dispositions import Disposition, disposition_of

CLINIC_VISIT_LASTS = 12 * HOUR  # at most: many are never closed
UNREGISTERED_LASTS = 3 * DAY  # care with no end of its own, and no admission to end it
SAME_ICU_STAY = HOUR  # a move between beds may leave a gap this long

_NOT_IN_HOSPITAL = {"AMB", "HH", "VR", "FLD", "PRENC"}
_NEVER_BEGAN = {"planned", "cancelled", "entered-in-error"}
_NEVER_THERE = {"planned", "reserved"}
_WITHIN_A_UNIT = ("bd", "ro")  # a Location's physical types: a bed, and a room


class Visits:
    """Where the patient was, and when."""

    def __init__(self, findings: ChartFindings) -> None:
        self._findings, self._record = findings, findings.record
        self.in_hospital: list[Encounter] = []
        self.undated: list[tuple[fhir.Encounter, Reason, Span]] = []  # those whose period cannot be used, and why
        self._icu_periods: list[Encounter] = []  # from the locations of an encounter that is more than its ICU time
        self._clinic_times: list[tuple[float, float]] = []
        resources: dict[str, fhir.Encounter] = self._record.resources.get(fhir.Encounter, {})  # type: ignore[assignment]
        self._classes_icu_stays = any(it.class_ and it.class_.code == "ACUTE" for it in resources.values())
        self._clinics = self._clinic_ids(resources)
        findings.outcomes.update(self._read(name, encounter) for name, encounter in resources.items())
        charted = [encounter for encounter in self.in_hospital if encounter.kind == "icu"]
        self.in_hospital += [
            period
            for period in self._icu_periods
            if not any(it.start <= period.start + SAME_ICU_STAY and period.start < it.end for it in charted)
        ]
        self.in_hospital.sort()

    def is_history(self, reference: fhir.Reference | None, time: float) -> bool:
        """Return True for care given at a clinic, going by its encounter or else by its time."""
        if not self._clinics or self.at(time):
            return False
        if name := self._record.id_of(reference):
            return name in self._clinics
        return any(start <= time <= end for start, end in self._clinic_times)

    def at(self, time: float) -> list[Encounter]:
        """Return the hospital encounters under way at a time."""
        return [encounter for encounter in self.in_hospital if encounter.start <= time <= encounter.end]

    def during(self, span: Span) -> list[Encounter]:
        """Return the hospital encounters that overlap a span of time, earliest first."""
        first, last = span
        return [encounter for encounter in self.in_hospital if encounter.start <= last and first <= encounter.end]

    def named(self, reference: fhir.Reference | None) -> list[Encounter]:
        """Return the time in hospital that a reference names."""
        name = self._record.id_of(reference)
        return [encounter for encounter in self.in_hospital if encounter.id == name] if name else []

    def admission_end(self, began: float) -> float:
        """Return when care with no charted end must have ended: it is never carried into the next admission."""
        until, reach = began, LEAD_IN  # what began before a transfer comes in with the patient
        for encounter in self.in_hospital:
            if encounter.end > until and encounter.start <= until + reach:
                until, reach = encounter.end, TRANSFER
        return until if until > began else began + UNREGISTERED_LASTS

    def _clinic_ids(self, resources: dict[str, fhir.Encounter]) -> set[str]:
        """Return the outpatient encounters. Day surgery that led to a bed, or a test during a stay, is none."""
        outpatient = {
            name
            for name, encounter in resources.items()
            if self._setting(encounter) in _NOT_IN_HOSPITAL and not self._names_an_icu(encounter)
        }
        parents = {name: self._record.id_of(encounter.part_of) for name, encounter in resources.items()}
        with_inpatient_part = {parent for name, parent in parents.items() if name not in outpatient}
        return {
            name
            for name in outpatient - with_inpatient_part
            if parents[name] not in resources or parents[name] in outpatient - with_inpatient_part
        }

    def _read(self, name: str, resource: fhir.Encounter) -> ReadOutcome:
        if status_of(resource) in _NEVER_BEGAN:
            return ReadOutcome.IRRELEVANT
        began, ended = ends_of(resource.period)
        if name in self._clinics:
            start, end = self._findings.span(began, ended)
            self._clinic_times.append((start, min(end if ended else FOREVER, start + CLINIC_VISIT_LASTS)))
            return ReadOutcome.IRRELEVANT
        zone, finished = self._findings.zone, status_of(resource) == "finished"
        try:
            start = day_or_instant(began, zone)
            end = latest_moment(ended, zone) if ended else start if finished else FOREVER
        except UnusableError as error:
            start, end = self._findings.span(began, ended)
            span = start, end if ended or finished else FOREVER
            self.undated.append((resource, error.reason, span))
            return self._findings.doubt(error.reason, [doubts.ENCOUNTER], span, detail="Encounter")
        admission = self._record.id_of(resource.part_of) or name
        self._place(Encounter(start, max(start, end), name, admission, "ward", "", _disposition(resource)), resource)
        return ReadOutcome.USED

    def _place(self, encounter: Encounter, resource: fhir.Encounter) -> None:
        """Record an encounter by its kind. One that passed through an ICU is a ward stay with ICU periods."""
        places = [place for place in resource.location if place.status not in _NEVER_THERE]
        icu_periods = list(self._periods_in_icu(encounter, places))
        if icu_periods and icu_periods[0][:2] != encounter[:2]:
            self._icu_periods += icu_periods
            self.in_hospital.append(encounter)
            return
        current = [place for place in places if place.status != "completed"]
        if not current or encounter.end < FOREVER:
            current = places
        icus = list(filter(self._is_icu, current))
        units = list(dict.fromkeys(map(self._unit, icus[:1] or current)))
        encounter = encounter._replace(unit=units[0] if units else "")
        setting = self._setting(resource)
        if setting == "ACUTE" or icus or icu_periods or self._is_icu_service(resource):
            encounter = encounter._replace(kind="icu")
        elif setting == "EMER" and (resource.part_of or not resource.hospitalization):  # else admitted through it
            encounter = encounter._replace(kind="emergency")
        elif len(units) > 1 and encounter.end < FOREVER:  # it passed through several wards, and is not the first one's
            encounter = encounter._replace(unit="")
        self.in_hospital.append(encounter)

    def _periods_in_icu(self, encounter: Encounter, places: list[fhir.EncounterLocation]) -> Iterator[Encounter]:
        """Yield each unbroken time in an ICU, if the locations say when. One with no end lasts until the next."""
        if not any(map(self._is_icu, places)):
            return
        zone = self._findings.zone
        try:
            moves = sorted(
                (
                    day_or_instant(began, zone) if began else encounter.start,
                    latest_moment(ended, zone) if ended else FOREVER,
                    self._is_icu(place),
                    self._unit(place),
                )
                for place in places
                for began, ended in [ends_of(place.period)]
                if began or ended
            )
        except UnusableError:
            return
        stay: Encounter | None = None
        for start, end, in_icu, unit in moves:
            if end == FOREVER:
                end = min((other[0] for other in moves if other[0] > start), default=FOREVER)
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

    def _unit(self, place: fhir.EncounterLocation) -> str:
        """Return the name of a place's unit, going up from a bed or a room where the source has its Locations."""
        locations, reference = self._record.locations, place.location
        for _ in _WITHIN_A_UNIT:
            location = locations.get(self._record.id_of(reference))
            kinds = location.physical_type.coding if location and location.physical_type else ()
            if location and location.part_of and any(kind.code in _WITHIN_A_UNIT for kind in kinds):
                reference = location.part_of
        location = locations.get(self._record.id_of(reference))
        return (reference and reference.display) or (location and location.name) or self._record.id_of(reference)

    def _is_icu(self, place: fhir.EncounterLocation) -> bool:
        """Return True if a place is called an ICU. With no Encounter classed as one, its Location may say so too."""
        called, terminology = place.location and place.location.display, self._findings.terminology
        if called and care(None, "place", terminology, called):
            return True
        location = self._record.locations.get(self._record.id_of(place.location))
        if location is None or self._classes_icu_stays:
            return False
        return any(care(kind, "place", terminology, self._unit(place)) for kind in (None, *location.type))

    def _is_icu_service(self, resource: fhir.Encounter) -> bool:
        return any(
            care(kind, "place", self._findings.terminology) for kind in (resource.service_type, *resource.type) if kind
        )

    def _names_an_icu(self, resource: fhir.Encounter) -> bool:
        return any(map(self._is_icu, resource.location))

    def _setting(self, resource: fhir.Encounter) -> str:
        """Return the standard's code for an Encounter's class. Epic sends numbers of its own, with names."""
        coded = resource.class_
        code = str(coded.code).upper() if coded else ""
        terminology = self._findings.terminology
        if coded and code.isdecimal():
            named = care(fhir.CodeableConcept(coding=(coded,)), "setting", terminology)
            code = {"outpatient_visit": "AMB", "emergency_visit": "EMER"}.get(named or "", code)
        if code not in ("AMB", "AMBULATORY", "OUTPATIENT"):
            return code
        # Emergency care is billed as outpatient care, and often classed so.
        kinds = (care(kind, "setting", terminology) for kind in (resource.service_type, *resource.type) if kind)
        return "EMER" if "emergency_visit" in kinds else "AMB"


def _disposition(resource: fhir.Encounter) -> Disposition:
    sent = resource.hospitalization and resource.hospitalization.discharge_disposition
    concept = fhir.checked(sent, fhir.CodeableConcept) or fhir.CodeableConcept()
    texts = [concept.text, *(text for coding in concept.coding for text in (coding.code, coding.display))]
    return disposition_of([str(text) for text in texts if text])
