"""Reads lines and airways that are charted as Observations, as Epic's lines, drains and airways (LDAs) are."""

from msgspec.structs import replace

from app.chart.chart import Treatment
from app.chart.periods import TreatmentEntry
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, care, ends_of, latest_moment, names, start_and_end
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.terminology.lookup import Terminology, words

_SUPPORT = {"endotracheal_tube": "invasive_ventilation", "arterial_catheter": "arterial_line"}


def is_device(observation: fhir.Observation) -> bool:
    """Return True for the device itself. An assessment is a nurse's look at one, and says nothing of its period."""
    category = bytes(observation.category)
    return b'"LDA' in category and b'"LDA-assessment"' not in category


def read_device(findings: ChartFindings, visits: Visits, device: fhir.Observation) -> ReadOutcome:
    """Add the support that a line or an airway stands for, from when it was placed until it was removed."""
    if not (support := _support(device, findings.terminology)):
        return ReadOutcome.IRRELEVANT
    moment = device.effective_date_time or device.effective_instant
    removals = (part.value_date_time for part in device.component if _is_named(part, " removal ", " removed "))
    removed = next(filter(None, removals), None)
    try:
        start, end = start_and_end(moment, device.effective_period, findings.zone)
        if end is None and removed:
            end = latest_moment(removed, findings.zone)
    except UnusableError as error:
        first, last = findings.span(moment, *ends_of(device.effective_period), removed)
        if not (removed or ends_of(device.effective_period)[1]):
            last = visits.admission_end(last)
        return findings.doubt(error.reason, [support], (first, last), detail="Line or airway")
    until = visits.admission_end(start) if end is None else end
    findings.support.append(TreatmentEntry(Treatment(start, until, support), provisional=end is None))
    return ReadOutcome.USED


def _support(device: fhir.Observation, terminology: Terminology) -> str | None:
    """Return the support that a device gives, if any.

    Its name and type are read together: the name may say only "Airway", and either can rule a device out.
    """
    parts: list[fhir.Observation | fhir.Component] = [device, *device.component]
    called = [*names(device.code)]
    for part in parts:
        if part is device or _is_named(part, " type ", " device "):
            called += [part.value_string or "", *names(part.value_codeable_concept)]
    codings = tuple(replace(coding, display=None) for coding in device.code.coding) if device.code else ()
    coded = fhir.CodeableConcept(coding=codings, text=" ".join(called))
    return _SUPPORT.get(care(coded, "device", terminology) or "")


def _is_named(part: fhir.Observation | fhir.Component, *any_of: str) -> bool:
    return any(word in words(name) for name in names(part.code) for word in any_of)
