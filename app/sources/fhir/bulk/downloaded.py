"""Scans an export's downloaded files: for their patients, for what they refer to, and for errors."""

from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from app.errors import InputError
from app.sources.compression import opened
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import WarningRules
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.outcomes import gap_from
from app.sources.fhir.search.references import needs_its_specimen
from app.terminology.lookup import Terminology


def patients_in(files: list[Path]) -> list[str]:
    """Return the ids of the patients in files of Patients and Encounters."""
    found = set()
    for resource in _resources(files):
        if isinstance(resource, fhir.Patient):
            found.add(f"Patient/{resource.id}")
        elif isinstance(resource, fhir.Encounter):
            found.add(target(resource.subject))
    return _ids_of("Patient", found)


def medications_named_in(files: list[Path]) -> list[str]:
    """Return the ids of the Medications that orders and doses refer to."""
    resources = _resources(files, containing=b'"medicationReference"')
    uses = (resource for resource in resources if isinstance(resource, fhir.MedicationUse))
    return _ids_of("Medication", {target(use.medication_reference) for use in uses})


def gas_specimens_named_in(files: list[Path], terminology: Terminology) -> list[str]:
    """Return the ids of the Specimens of blood gases whose code does not say which vessel they are from."""
    resources = _resources(files, containing=b'"specimen"')
    results = (resource for resource in resources if isinstance(resource, fhir.Observation))
    gases = (result for result in results if needs_its_specimen(result, terminology))
    return _ids_of("Specimen", {target(gas.specimen) for gas in gases})


def means_missing_data(error_file: Path, outcomes: WarningRules) -> bool:
    """Return True unless an export's error file holds only information, and warnings that are known to be harmless."""
    for resource in _resources([error_file]):
        if not isinstance(resource, fhir.OperationOutcome):
            return True
        for issue in resource.issue:
            is_a_note = issue.severity == "information" or (issue.severity, issue.code) == ("warning", "informational")
            if gap_from(issue if is_a_note else replace(issue, severity="error"), outcomes):
                return True
    return False


def _resources(files: list[Path], containing: bytes = b"") -> Iterator[fhir.AnyResource | None]:
    """Yield each line's resource, or None for a line that is unreadable or does not contain these bytes."""
    for file in files:
        with opened(file) as stream:
            for line in filterfalse(bytes.isspace, stream):
                try:
                    yield decode(line) if containing in line else None
                except InputError:
                    yield None


def _ids_of(resource_type: str, references: set[str]) -> list[str]:
    return sorted(reference.partition("/")[2] for reference in references if reference.startswith(f"{resource_type}/"))
