"""Three days in intensive care, charted as densely as it takes. No two patients share an id, a time or a chart."""

import random
import time
from itertools import count
from typing import Any

from app.api.hooks.prefetch import KEYS
from app.terminology.catalog import MEASUREMENTS
from benchmarks.timing.product import patient_view
from tests.support.story import NOW, WELL, Story, bundle, coded

Resource = dict[str, Any]

HOURS = 72
UNWELL = WELL | {"heart_rate": 128, "respiratory_rate": 30, "temperature": 39, "sbp": 92, "dbp": 50, "map": 64}
LABS = {
    "platelets": 140, "bilirubin": 0.9, "creatinine": 2.5, "bun": 30, "wbc": 17, "hemoglobin": 10, "hematocrit": 31,
    "sodium": 138, "potassium": 4, "chloride": 101, "bicarbonate": 21, "glucose": 140, "ph": 7.33, "pao2": 90,
    "paco2": 38, "lactate": 1.8, "weight": 80,
}  # fmt: skip
# The two kinds together put every adult model to work. Each is given with words that its card must have.
KINDS = {"septic": "on vasopressors", "not septic": "Possible sepsis"}
_numbers = count()


def story(kind: str, observations: int) -> Story:
    """Return a new patient of one of KINDS, with about this many Observations."""
    number = next(_numbers)
    dice, now = random.Random(number), (time.time() - NOW.timestamp()) / 3600
    patient = Story(now - HOURS, id=f"patient-{number}")
    for at in (now - 0.5 - hour for hour in range(0, HOURS, 12 if observations >= 1000 else HOURS)):
        patient.measure(at, at + 0.4, **LABS)
    for hour in range(0, HOURS, 1 if observations >= 1000 else 4):
        patient.measure(now - 0.5 - hour, urine=dice.randint(30, 90))
        if hour % 4 == 0:
            patient.measure(now - 0.5 - hour, fio2=40, gcs_eye=4, gcs_verbal=4, gcs_motor=6)
    rounds = (observations - len(patient.resources)) // len(UNWELL) + 1
    for at in (now - HOURS * step / rounds - 0.01 for step in range(rounds)):
        patient.measure(at, **{name: round(value * dice.uniform(0.98, 1.02), 1) for name, value in UNWELL.items()})
    if kind == "septic":
        patient.ventilate(now - 40).culture(now - 30).infuse(start=now - 5)
        for hour in range(5, 30, 8):
            patient.give("meropenem", now - hour)
    else:
        patient.measure(now - 0.2, lactate=4.2)
    patient.resources = [_as_an_ehr_writes(resource) for resource in patient.resources]
    return patient


def hook_call(patient: Story) -> bytes:
    """Return the body of a hook call, with the answer to each prefetch template."""
    found = {key: [it for it in patient.resources if it["resourceType"] == kind] for key, kind in KEYS.items()}
    prefetch = {key: _searchset(resources) for key, resources in found.items()}
    return patient_view(patient.id, prefetch=prefetch | {"patient": found["patient"][0]})


def _searchset(resources: list[Resource]) -> Resource:
    entries = [
        {
            "fullUrl": f"https://ehr.example/{resource['resourceType']}/{resource['id']}",
            "resource": resource,
            "search": {"mode": "match"},
        }
        for resource in resources
    ]
    return bundle([], type="searchset", entry=entries)


_BY_CODE = {it.loinc[0]: it for it in MEASUREMENTS.values() if it.loinc}


def _as_an_ehr_writes(observation: Resource) -> Resource:
    """Return an Observation with the elements that an EHR adds, at about 0.85 kB. Other resources stay as they are."""
    if observation["resourceType"] != "Observation":
        return observation
    (coding,), written = observation["code"]["coding"], observation.get("issued", observation["effectiveDateTime"])
    concept = _BY_CODE[coding["code"]]
    category = "laboratory" if concept.laboratory else "vital-signs"
    return observation | {
        "meta": {"versionId": "1", "lastUpdated": written},
        "category": [coded(category, "http://terminology.hl7.org/CodeSystem/observation-category")],
        "code": {"coding": [coding | {"display": concept.label}], "text": concept.label},
        "encounter": {"reference": "Encounter/1"},
        "issued": written,
        "performer": [{"reference": "Practitioner/1"}],
        "valueQuantity": observation["valueQuantity"] | {"system": "http://unitsofmeasure.org"},
    }
