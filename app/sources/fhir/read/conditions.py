"""Reads Conditions and reasons for admission as diagnoses, each with the time that the chart first said so."""

import re
from contextlib import suppress

from app.chart import doubts
from app.chart.chart import Diagnosis
from app.chart.doubts import Reason
from app.chart.time import DAY, FOREVER, YEAR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import (
    UnusableError,
    codes_in,
    codings,
    day_or_instant,
    ends_of,
    latest_moment,
    names,
)
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.terminology.diagnoses import groups_of
from app.terminology.lookup import SNOMED

_LONGEST_SEPSIS = 30 * DAY
_NO_CODE = ("", "")  # the system and code of a diagnosis that has only a name
_UNTRUE = {"refuted", "entered-in-error"}
_OVER = {"resolved", "inactive", "remission"}
_CODE_FORMS = {
    SNOMED: re.compile(r"\d{6,18}"),
    "http://hl7.org/fhir/sid/icd-10-cm": re.compile(r"[A-Z]\d\w(\.?\w{1,4})?"),
    "http://hl7.org/fhir/sid/icd-9-cm": re.compile(r"[EV]?\d{2,3}(\.?\d{1,2})?"),
}


def groups(concept: fhir.CodeableConcept | None) -> frozenset[str]:
    """Return the dictionary's groups of diagnoses that a concept belongs to."""
    return groups_of(codings(concept), tuple(names(concept)))


def is_untrue(condition: fhir.Condition) -> bool:
    """Return True for a condition that was refuted or entered in error."""
    return bool(codes_in(condition.verification_status) & _UNTRUE)


def read_condition(findings: ChartFindings, visits: Visits, condition: fhir.Condition) -> ReadOutcome:
    """Add a diagnosis for each of a condition's codings, or one for its name alone."""
    if is_untrue(condition):
        return ReadOutcome.IRRELEVANT
    own_groups = tuple(sorted(groups(condition.code)))
    is_sepsis, recorded = "sepsis" in own_groups, condition.recorded_date or _onset(condition)
    known, doubt = FOREVER, None
    if recorded and not own_groups and _may_be_sepsis(condition.code):
        doubt = Reason.UNKNOWN_CODE, findings.span(recorded)
    elif is_sepsis and not recorded:
        encounters = visits.named(condition.encounter)
        if encounters and encounters[0].end == FOREVER:  # with the patient still in hospital, it is no discharge code
            doubt = Reason.NO_TIME, (encounters[0].start, FOREVER)
    try:
        known = _known_from(findings, visits, condition, recorded)
    except UnusableError as error:
        if is_sepsis:
            doubt = error.reason, findings.span(recorded)
        else:
            known = findings.span(recorded)[1]
    if is_sepsis:
        known = _backdated_if_past(findings, condition, known)

    ended = FOREVER
    with suppress(UnusableError):
        ended = latest_moment(condition.abatement_date_time, findings.zone)
    if ended == FOREVER and codes_in(condition.clinical_status) & _OVER and not condition.encounter:
        known = FOREVER  # it is over, and nothing says when it held
    codes = codings(condition.code) or ([_NO_CODE] if own_groups else [])
    encounter = findings.record.id_of(condition.encounter)
    findings.diagnoses += [Diagnosis(system, code, encounter, known, own_groups, ended) for system, code in codes]
    if doubt:
        reason, span = doubt
        return findings.doubt(reason, [doubts.INFECTION], span, detail="Condition")
    return ReadOutcome.USED if codes else ReadOutcome.IRRELEVANT


def read_reasons_for_admission(findings: ChartFindings, visits: Visits) -> None:
    """Add a sepsis that an Encounter gives as its reason, known from the Encounter's start.

    A transfer often repeats the admission's reason, so only the first counts. The diagnosis gets no code, since labels
    and quality figures take a coded one for a discharge diagnosis.
    """
    diagnosed = set()  # admissions
    for encounter in visits.in_hospital:
        resource = findings.record.get(fhir.Encounter, encounter.id)
        if resource and encounter.admission not in diagnosed and (own_groups := _sepsis_as_reason(findings, resource)):
            diagnosed.add(encounter.admission)
            findings.diagnoses.append(Diagnosis(*_NO_CODE, encounter.id, encounter.start, own_groups))
    for resource, reason, span in visits.undated:
        if _sepsis_as_reason(findings, resource):
            findings.doubt(reason, [doubts.INFECTION], span, detail="Encounter")


def _sepsis_as_reason(findings: ChartFindings, encounter: fhir.Encounter) -> tuple[str, ...]:
    """Return the groups of an Encounter's reason that is sepsis, if any. A dated Condition keeps its own time."""
    reasons = list(fhir.checked(encounter.reason_code, tuple[fhir.CodeableConcept, ...]) or ())
    for reference in fhir.checked(encounter.reason_reference, tuple[fhir.Reference, ...]) or ():
        condition = findings.record.follow(reference, fhir.Condition)
        if condition is None:
            reasons.append(fhir.CodeableConcept(text=reference.display))
        elif condition.code and not (is_untrue(condition) or condition.recorded_date or _onset(condition)):
            reasons.append(condition.code)
    return next((tuple(sorted(found)) for found in map(groups, reasons) if "sepsis" in found), ())


def _onset(condition: fhir.Condition) -> str | None:
    return condition.onset_date_time or ends_of(condition.onset_period)[0]


def _backdated_if_past(findings: ChartFindings, sepsis: fhir.Condition, known: float) -> float:
    """Return the onset in place of `known` for a sepsis of long ago, written down when the history was taken."""
    try:
        began = day_or_instant(_onset(sepsis), findings.zone)
    except UnusableError:
        return known
    # A year or a month alone is taken at its start, so it must be clear of the recording by that much more.
    imprecision = {len("2027"): YEAR, len("2027-01"): 31 * DAY}.get(len(sepsis.onset_date_time or ""), 0)
    return began if began + imprecision + _LONGEST_SEPSIS < known < FOREVER else known


def _may_be_sepsis(concept: fhir.CodeableConcept | None) -> bool:
    """Return True for a nameless code that is mistyped, has no known form, or is sepsis in the system it resembles."""
    if names(concept):
        return False
    coded = codings(concept)
    alike = [(system, code) for _, code in coded for system, form in _CODE_FORMS.items() if form.fullmatch(code)]
    mistyped = any(system in _CODE_FORMS and (system, code) not in alike for system, code in coded)
    return mistyped or not alike or "sepsis" in groups_of(alike)


def _known_from(findings: ChartFindings, visits: Visits, condition: fhir.Condition, recorded: str | None) -> float:
    """Return when the chart first showed a condition."""
    if not recorded and condition.recorded_date is None:
        # An undated problem has always been on the list. An undated code of an encounter was assigned at discharge.
        listed = "problem-list-item" in codes_in(*condition.category)
        active = "active" in codes_in(condition.clinical_status) and not condition.encounter
        return -FOREVER if listed or active else FOREVER
    known = day_or_instant(recorded, findings.zone)
    if ":" in (recorded or ""):
        return known
    # A date alone, on the day of an admission, was written during it and not at the midnight before.
    admitted = (encounter.start for encounter in visits.in_hospital if known <= encounter.start < known + DAY)
    return min(admitted, default=known)
