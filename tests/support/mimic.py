"""Real MIMIC patients, moved in time and loaded into a FHIR server."""

import gzip
import json
import re
from datetime import datetime, timedelta

import httpx

from app.simulator.upload import transaction
from tests.support.standin import indexed, timestamp

PATIENT_FILES = (
    "Patient", "Encounter", "EncounterED", "EncounterICU", "MedicationRequest", "MedicationAdministration",
    "MedicationAdministrationICU", "ProcedureED", "ProcedureICU", "Specimen", "SpecimenLab", "ObservationChartevents",
    "ObservationLabevents", "ObservationOutputevents", "ObservationVitalSignsED", "ObservationMicroTest",
)  # fmt: skip
SHARED_FILES = ("Organization", "Location", "Medication", "MedicationMix")
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TIME = re.compile(r'"(2[01]\d\d-\d\d-\d\d)(T[^"]+)?"')


def _lines(folder, name):
    with gzip.open(folder / f"Mimic{name}.ndjson.gz", "rt") as stream:
        yield from stream


def read_patients(folder, ids):
    """Each patient's NDJSON lines."""
    found, wanted = {id: [] for id in ids}, re.compile("|".join(ids))
    for name in PATIENT_FILES:
        for line in _lines(folder, name):
            if match := wanted.search(line):
                found[match[0]].append(line)
    return found


def shifted(lines, seconds):
    def move(match):
        moved = datetime.fromisoformat(match[1] + (match[2] or "")) + timedelta(seconds=seconds)
        return f'"{moved.isoformat() if match[2] else moved.date().isoformat()}"'

    resources = [json.loads(TIME.sub(move, line)) for line in lines]
    for resource in resources:
        resource.pop("hasMember", None)
    return resources


def charted_at(resource):
    """When a resource would have reached the server. What has no time, such as a Patient, was always there."""
    if resource["resourceType"] == "Encounter":
        return timestamp(resource["period"]["start"])
    if "performedDateTime" in resource:
        return timestamp(resource["performedDateTime"])
    return indexed(resource).known


def charted_by(moment, resources):
    """A server that held the rest too would have entries dated in the future, which is a doubt."""
    charted = [it for it in resources if charted_at(it) <= moment]
    later = {it["id"] for it in resources} - {it["id"] for it in charted}
    return [_without_references(it, later) for it in charted]


def _without_references(resource, ids):
    def is_dangling(value):
        return isinstance(value, dict) and value.get("reference", "").rpartition("/")[2] in ids

    return {name: value for name, value in resource.items() if not is_dangling(value)}


def with_what_they_refer_to(folder, resources):
    """HAPI refuses a reference to nothing: add the shared resources, and drop references to orders that MIMIC lacks."""
    shared = {
        f"{it['resourceType']}/{it['id']}": it for name in SHARED_FILES for it in map(json.loads, _lines(folder, name))
    }
    orders = {f"MedicationRequest/{it['id']}" for it in resources}
    for resource in resources:
        if resource.get("request", {}).get("reference") not in orders:
            resource.pop("request", None)
    needed, added = resources, {}
    while needed := {
        it: shared[it] for it in re.findall(r'"reference": "([^"]+)"', json.dumps(needed)) if it in shared
    }:
        added |= needed
    return [*added.values(), *resources]


def load(base, resources):
    response = httpx.post(base, json=transaction(resources), timeout=600)
    assert response.is_success, response.text[:1000]
