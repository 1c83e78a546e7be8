"""Helpers for writing FHIR as hospitals send it, and for reading back the chart that it gives."""

import json

from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.record import Records
from tests.support.story import Story, bundle, seconds, when


def treatments(story):
    """Return the concept, start and end of every treatment, in hours."""
    return [
        (treatment.concept, (treatment.start - seconds(0)) / 3600, (treatment.end - seconds(0)) / 3600)
        for treatment in story.chart().treatments
    ]


GERMAN_ATC = "http://fhir.de/CodeSystem/bfarm/atc"


def infected():
    """Return a patient with a blood culture and a dose of ceftriaxone."""
    return monitored().culture(-5).give("Ceftriaxone", -4)


def coded_and_named(code, system, display):
    """Return a CodeableConcept whose one coding has a display."""
    return {"coding": [{"system": system, "code": code, "display": display}]}


def records_of(resources):
    """Return the resources, decoded and filed by patient."""
    records = Records()
    records.add(decode(json.dumps(bundle(resources)).encode()))
    return records


def hours_from_now(time):
    """Convert a chart's time to a story's hours."""
    return (time - seconds(0)) / 3600


def periods_of(story, concept):
    """Return the start and end of each treatment of one concept, in hours."""
    return [
        (hours_from_now(treatment.start), hours_from_now(treatment.end))
        for treatment in story.chart().treatments
        if treatment.concept == concept
    ]


def add_answer(story, code, value, at=-2):
    """Add an Observation whose value is a CodeableConcept."""
    return story.observe(code, 0, "", at, valueQuantity=None, valueCodeableConcept=value)


def monitored(**vitals):
    """Return a patient who was admitted 12 hours ago, with normal vital signs but for those given."""
    return Story(-12).vitals(every=1.9, **vitals)


def on_a_vasopressor():
    """Return an infected patient on norepinephrine."""
    return infected().infuse()


def local_code(name):
    """Return a code of the site's own, with this name."""
    return {"coding": [{"system": "urn:site", "code": "81", "display": name}]}


def add_result(story, code, value=None, unit="", **fields):
    """Add an Observation from an hour ago, under any CodeableConcept."""
    story.observe("", value, unit, -1, **({"valueQuantity": None} if value is None else {}) | fields)
    story.last["code"] = code
    return story


def add_report(story, code, **fields):
    """Add a DiagnosticReport."""
    return story.add("DiagnosticReport", **{"status": "final", "code": code, "effectiveDateTime": when(-3)} | fields)


def contents(chart):
    """Return everything in a chart as text, to compare two charts. NaN equals nothing, but its text does."""
    return repr({**vars(chart), "measurements": [column.tolist() for column in chart.measurements]})
