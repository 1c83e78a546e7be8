"""The resource types that make up a chart, which are called its parts."""

from collections.abc import Iterable

from msgspec.structs import replace

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import target

# Each with what it is called when a clinician is told that it is missing.
PARTS = {
    "Patient": "the patient's age",
    "Encounter": "admissions",
    "Observation": "vital signs and results",
    "MedicationAdministration": "medications given",
    "MedicationRequest": "medication orders",
    "Procedure": "procedures",
    "ServiceRequest": "orders",
    "Specimen": "specimens",
    "DiagnosticReport": "laboratory reports",
    "MedicationDispense": "medications dispensed",
    "MedicationStatement": "medications recorded",
    "Condition": "diagnoses",
}
# These mostly repeat what the others hold, so a chart is complete without them where a server does not offer them.
EXTRA_PARTS = ("DiagnosticReport", "MedicationDispense", "MedicationStatement", "Condition")


def without_warnings(page: fhir.Bundle) -> fhir.Bundle:
    """Return a page of one of the `EXTRA_PARTS` without its OperationOutcomes, which must leave no gap."""
    entries = tuple(entry for entry in page.entry if type(entry.resource) is not fhir.OperationOutcome)
    return replace(page, entry=entries)


def merged_ids(patients: Iterable[fhir.Patient]) -> set[str]:
    """Return the ids of the other records that these say are the same patient's."""
    links = (link for patient in patients for link in patient.link if link.type in ("replaces", "replaced-by"))
    references = (target(link.other).partition("/") for link in links)
    return {patient_id for resource_type, _, patient_id in references if resource_type == "Patient"}
