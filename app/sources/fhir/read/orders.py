"""Reads Procedures, ServiceRequests, DiagnosticReports and Specimens as cultures, organ support and comfort care."""

from collections.abc import Sequence
from contextlib import suppress

from app.chart import doubts
from app.chart.chart import CodedProcedure, Culture, Treatment
from app.chart.doubts import Reason
from app.chart.periods import TreatmentEntry
from app.chart.time import DAY, FOREVER, HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import (
    Span,
    UnusableError,
    care,
    code_status,
    codings,
    day_or_instant,
    ends_of,
    instant,
    meanings,
    start_and_end,
    status_of,
)
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.reports import NEVER_REPORTED, lacks_its_results
from app.sources.fhir.read.unknown_codes import as_group, guesses
from app.terminology.concepts import Measurement
from app.terminology.roles import ORGAN_SUPPORT

# How long support that is charted as done, with no end, is taken to last.
SUPPORT_LASTS = DAY
LASTS_BY_CONCEPT = {"intubation": 3 * DAY, "surgery": HOUR, "cardiac_surgery": HOUR, "delivery": HOUR}
DRAWN_WITHIN = 12 * HOUR  # of its order; a later culture is another

_NEVER_DONE = {"not-done", "preparation", "entered-in-error"}
_NEVER_ORDERED = {"draft", "entered-in-error"}
_ANY_PROCEDURE = (doubts.CULTURE, "invasive_ventilation", "dialysis")


class OrderReader:
    """Reads one patient's procedures, requests, reports and specimens into their findings."""

    def __init__(self, findings: ChartFindings, visits: Visits) -> None:
        self._findings, self._visits = findings, visits
        self._terminology, self._zone = findings.terminology, findings.zone
        self._completed_orders: list[tuple[Culture, float]] = []  # each with when it says that it was carried out

    def read(self) -> None:
        """Read every resource of the four types."""
        self._findings.read_each(fhir.Procedure, self._read_procedure)
        self._findings.read_each(fhir.ServiceRequest, self._read_request)
        self._findings.read_each(fhir.DiagnosticReport, self._read_report)
        self._findings.read_each(fhir.Specimen, self._read_specimen)
        self._add_completed_orders()

    def _add_completed_orders(self) -> None:
        """Add the collection that each completed order stands for, at the time that the chart shows it to be.

        That is the time of the specimen or result that followed it; else its `occurrence`; else when it was written.
        """
        cultures = self._findings.cultures
        collected = [culture for culture in cultures if culture.collected]
        for order, carried_out in self._completed_orders:
            same_kind = (culture.time for culture in collected if culture.kind == order.kind)
            drawn = min((time for time in same_kind if 0 <= time - order.time <= DRAWN_WITHIN), default=carried_out)
            cultures.append(Culture(drawn, drawn, order.kind))
            if drawn > order.time:
                cultures.append(order)

    def _read_procedure(self, procedure: fhir.Procedure) -> ReadOutcome:
        status, moment, period = status_of(procedure), procedure.performed_date_time, procedure.performed_period
        if status in _NEVER_DONE:
            return ReadOutcome.IRRELEVANT
        with suppress(UnusableError):
            time, _ = start_and_end(moment, period, self._zone)
            self._findings.procedures += [CodedProcedure(time, *coding) for coding in codings(procedure.code)]
        if _is_billing_code(procedure):
            return ReadOutcome.IRRELEVANT
        culture, support, goal = (
            care(procedure.code, role, self._terminology) for role in ("culture", "support", "goal")
        )
        first, last = self._findings.span(moment, *ends_of(period))
        if not (concept := culture or support or goal):
            open_ended = status == "in-progress" and not ends_of(period)[1]
            return self._doubt_unknown_code(procedure, _ANY_PROCEDURE, (first, FOREVER if open_ended else last))
        if culture and self._visits.is_history(procedure.encounter, first):
            return ReadOutcome.IRRELEVANT
        try:
            start, end = start_and_end(moment, period, self._zone)
        except UnusableError as error:
            if not culture and not ends_of(period)[1]:
                last = FOREVER if status == "in-progress" else last + LASTS_BY_CONCEPT.get(concept, SUPPORT_LASTS)
            return self._doubt_time(error, procedure, concept, (first, last))
        if culture:
            self._findings.cultures.append(Culture(start, start, culture))
        elif end is not None and end > start and concept != "intubation":
            self._findings.support.append(TreatmentEntry(Treatment(start, end, concept)))
        elif status == "in-progress":
            self._findings.support.append(TreatmentEntry(Treatment(start, FOREVER, concept), provisional=True))
        elif support:
            until = start + LASTS_BY_CONCEPT.get(support, SUPPORT_LASTS)
            self._findings.support.append(TreatmentEntry(Treatment(start, until, support), provisional=True))
        else:
            return ReadOutcome.IRRELEVANT  # comfort given once is no code status
        return ReadOutcome.USED

    def _read_request(self, request: fhir.ServiceRequest) -> ReadOutcome:
        status, (begins, _) = status_of(request), ends_of(request.occurrence_period)
        if status in _NEVER_ORDERED or request.do_not_perform or request.intent in ("proposal", "plan"):
            return ReadOutcome.IRRELEVANT
        culture, goal, test = (care(request.code, role, self._terminology) for role in ("culture", "goal", "test"))
        kinds = {care(category, "marker", self._terminology) for category in request.category}
        if "code_status" in kinds:
            goal = goal or code_status(request.code, self._terminology)
        if goal and "nursing_order" in kinds:  # a code status silences alerts, so this is none, whatever its words
            return ReadOutcome.IRRELEVANT
        if goal:
            return self._read_goal(request, goal)
        written = request.authored_on or request.occurrence_date_time or begins
        span = self._findings.span(written)
        if status == "revoked" or self._visits.is_history(request.encounter, span[0]):
            return ReadOutcome.IRRELEVANT
        lactate = test or any(
            meaning.concept.name == "lactate" for meaning in meanings(request.code, self._terminology)
        )
        if not (culture or lactate):
            return self._doubt_unknown_code(request, [doubts.CULTURE], span)
        try:
            ordered = instant(written, self._zone)
        except UnusableError as error:
            return self._doubt_time(error, request, culture or "lactate_order", span)
        if culture and status == "completed":
            carried_out = ordered
            with suppress(UnusableError):
                carried_out = max(ordered, instant(request.occurrence_date_time or begins, self._zone))
            self._completed_orders.append((Culture(ordered, ordered, culture, collected=False), carried_out))
        elif culture:
            self._findings.cultures.append(Culture(ordered, ordered, culture, collected=False))
        else:
            self._findings.lactate_orders.append(ordered)
        return ReadOutcome.USED

    def _read_goal(self, request: fhir.ServiceRequest, goal: str) -> ReadOutcome:
        """Read an order that is a code status."""
        begins, ends = ends_of(request.occurrence_period)
        if not (status_of(request) == "active" or ends):
            return ReadOutcome.IRRELEVANT
        written = request.authored_on or request.occurrence_date_time or begins
        try:
            start = max(instant(written, self._zone), day_or_instant(begins or written, self._zone))
            end = day_or_instant(ends, self._zone) if ends else self._visits.admission_end(start)
        except UnusableError as error:
            return self._doubt_time(error, request, goal, self._findings.span(written))
        self._findings.support.append(TreatmentEntry(Treatment(start, end, goal)))
        return ReadOutcome.USED

    def _read_report(self, report: fhir.DiagnosticReport) -> ReadOutcome:
        """Read a report for the culture that it is about. Its results are Observations, and are read as such."""
        drawn = report.effective_date_time or next(filter(None, ends_of(report.effective_period)), None)
        span = self._findings.span(drawn or report.issued)
        if status_of(report) in NEVER_REPORTED or self._visits.is_history(report.encounter, span[0]):
            return ReadOutcome.IRRELEVANT
        results = (reference.display for reference in report.result if reference.display)
        if not (culture := care(report.code, "culture", self._terminology, *results)):
            for concept, _ in meanings(report.code, self._terminology):
                is_a_test = isinstance(concept, Measurement) and concept.laboratory
                if is_a_test and lacks_its_results(report, self._findings.record):
                    reported = self._findings.span(report.issued)[0]
                    return self._findings.doubt(Reason.NO_VALUE, [concept.name], span, reported)
            return self._doubt_unknown_code(report, [doubts.CULTURE], span)
        try:
            time = known = instant(drawn or report.issued, self._zone)
        except UnusableError as error:
            return self._doubt_time(error, report, culture, span)
        with suppress(UnusableError):
            known = max(time, instant(report.issued, self._zone))
        collected = bool(drawn) or status_of(report) != "registered"  # a laboratory registers an order too
        self._findings.cultures.append(Culture(time, known, culture, collected))
        return ReadOutcome.USED

    def _read_specimen(self, specimen: fhir.Specimen) -> ReadOutcome:
        culture = care(specimen.type, "culture", self._terminology)
        collection = specimen.collection or fhir.Collection()
        taken = collection.collected_date_time or next(filter(None, ends_of(collection.collected_period)), None)
        taken = taken or specimen.received_time
        if not (culture and taken) or status_of(specimen) == "entered-in-error":
            return ReadOutcome.IRRELEVANT
        span = self._findings.span(taken)
        if self._visits.is_history(None, span[0]):
            return ReadOutcome.IRRELEVANT
        try:
            time = instant(taken, self._zone)
        except UnusableError as error:
            return self._doubt_time(error, specimen, culture, span)
        self._findings.cultures.append(Culture(time, time, culture))
        return ReadOutcome.USED

    def _doubt_time(self, error: UnusableError, resource: fhir.Resource, concept: str, span: Span) -> ReadOutcome:
        concepts = [] if concept == "screening_test" else [as_group(concept)]
        return self._findings.doubt(error.reason, concepts, span, detail=type(resource).__name__)

    def _doubt_unknown_code(
        self, resource: fhir.Procedure | fhir.ServiceRequest | fhir.DiagnosticReport, kinds: Sequence[str], span: Span
    ) -> ReadOutcome:
        """Doubt a code that is no care that we know, if its name suggests one of `kinds` or it has no name."""
        if self._terminology.meaning(codings(resource.code)):
            return ReadOutcome.IRRELEVANT
        concepts = guesses(resource.code, self._terminology)
        possible = {*kinds, *(ORGAN_SUPPORT if isinstance(resource, fhir.Procedure) else ())}
        concepts = list(kinds) if concepts is None else [concept for concept in concepts if concept in possible]
        if not concepts:
            return ReadOutcome.IRRELEVANT
        return self._findings.doubt(Reason.UNKNOWN_CODE, concepts, span, detail=type(resource).__name__)


def _is_billing_code(procedure: fhir.Procedure) -> bool:
    """Return True for a code assigned after discharge and dated to the day: hindsight, which the bedside never had."""
    systems = [system.lower() for system, _ in codings(procedure.code)]
    return bool(systems) and all("icd" in system for system in systems) and status_of(procedure) != "in-progress"
