"""Reads Encounters as time in hospital, or as clinic visits whose care is only history."""

from app.chart import doubts
from app.chart.chart import Encounter
from app.chart.doubts import Reason
from app.chart.stays import LEAD_IN, TRANSFER
from app.chart.time import DAY, FOREVER, HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import Span, UnusableError, care, day_or_instant, ends_of, latest_moment, status_of
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.places import SAME_ICU_STAY, Places
from app.terminology.dispositions import Disposition, disposition_of

CLINIC_VISIT_LASTS = 12 * HOUR  # at most: many are never closed
UNREGISTERED_LASTS = 3 * DAY  # care with no end of its own, and no admission to end it

_NOT_IN_HOSPITAL = {"AMB", "HH", "VR", "FLD", "PRENC"}  # ambulatory, home health, virtual, field, pre-admission
_NEVER_BEGAN = {"planned", "cancelled", "entered-in-error"}
_NEVER_THERE = {"planned", "reserved"}


class Visits:
    """Where the patient was, and when. Making one reads the patient's Encounters."""

    def __init__(self, findings: ChartFindings) -> None:
        self._findings, self._record = findings, findings.record
        self.in_hospital: list[Encounter] = []
        self.undated: list[tuple[fhir.Encounter, Reason, Span]] = []  # those whose period cannot be used, and why
        self._icu_periods: list[Encounter] = []  # from the locations of an encounter that was only partly in an ICU
        self._clinic_times: list[tuple[float, float]] = []
        resources: dict[str, fhir.Encounter] = self._record.resources.get(fhir.Encounter, {})  # type: ignore[assignment]
        self._places = Places(findings)
        self._clinics = self._clinic_ids(resources)
        findings.outcomes.update(self._read(name, encounter) for name, encounter in resources.items())
        charted = [encounter for encounter in self.in_hospital if encounter.kind == "icu"]
        self.in_hospital += [
            period
            for period in self._icu_periods
            if not any(stay.start <= period.start + SAME_ICU_STAY and period.start < stay.end for stay in charted)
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
            unstated_end = start if finished else FOREVER
            end = latest_moment(ended, zone) if ended else unstated_end
        except UnusableError as error:
            start, end = self._findings.span(began, ended)
            span = start, end if ended or finished else FOREVER
            self.undated.append((resource, error.reason, span))
            return self._findings.doubt(error.reason, [doubts.ENCOUNTER], span, detail="Encounter")
        admission = self._record.id_of(resource.part_of) or name
        encounter = Encounter(start, max(start, end), name, admission, "ward", disposition=_disposition(resource))
        self._add(encounter, resource)
        return ReadOutcome.USED

    def _add(self, encounter: Encounter, resource: fhir.Encounter) -> None:
        """Record an encounter by its kind. One that passed through an ICU is a ward stay with ICU periods."""
        places = [place for place in resource.location if place.status not in _NEVER_THERE]
        icu_periods = list(self._places.periods_in_icu(encounter, places))
        if icu_periods and (icu_periods[0].start, icu_periods[0].end) != (encounter.start, encounter.end):
            self._icu_periods += icu_periods
            self.in_hospital.append(encounter)
            return
        current = [place for place in places if place.status != "completed"]
        if not current or encounter.end < FOREVER:
            current = places
        icus = list(filter(self._places.is_icu, current))
        units = list(dict.fromkeys(map(self._places.unit, icus[:1] or current)))
        encounter = encounter._replace(unit=units[0] if units else "")
        setting = self._setting(resource)
        if setting == "ACUTE" or icus or icu_periods or self._is_icu_service(resource):
            encounter = encounter._replace(kind="icu")
        elif setting == "EMER" and (resource.part_of or not resource.hospitalization):  # else it is an admission
            encounter = encounter._replace(kind="emergency")
        elif len(units) > 1 and encounter.end < FOREVER:  # it passed through several wards, so it belongs to none
            encounter = encounter._replace(unit="")
        self.in_hospital.append(encounter)

    def _is_icu_service(self, resource: fhir.Encounter) -> bool:
        return any(
            care(kind, "place", self._findings.terminology) for kind in (resource.service_type, *resource.type) if kind
        )

    def _names_an_icu(self, resource: fhir.Encounter) -> bool:
        return any(map(self._places.is_icu, resource.location))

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
