"""What the files that an export has downloaded say: whom they are about, what they refer to, and what went wrong."""

from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from app.errors import InputError
from app.sources.compression import opened
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import WarningRules
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.elements import meanings, target
from app.sources.fhir.read.outcomes import gap_from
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
    uses = (it for it in _resources(files, b'"medicationReference"') if isinstance(it, fhir.MedicationUse))
    return _ids_of("Medication", {target(use.medication_reference) for use in uses})


def gas_specimens_named_in(files: list[Path], terminology: Terminology) -> list[str]:
    """Return the ids of the Specimens of blood gases whose code does not say which vessel they are from."""
    results = (it for it in _resources(files, b'"specimen"') if isinstance(it, fhir.Observation))
    gases = (it for it in results if any(meaning.code.vessel != "any" for meaning in meanings(it.code, terminology)))
    return _ids_of("Specimen", {target(gas.specimen) for gas in gases})


def reports_a_loss(error_file: Path, outcomes: WarningRules) -> bool:
    """Return True unless an export's error file holds only information, and warnings that are known to be harmless."""
    for resource in _resources([error_file]):
        if not isinstance(resource, fhir.OperationOutcome):
            return True
        for issue in resource.issue:
            informs = issue.severity == "information" or (issue.severity, issue.code) == ("warning", "informational")
            if gap_from(issue if informs else replace(issue, severity="error"), outcomes):
                return True
    return False


def _resources(files: list[Path], having: bytes = b"") -> Iterator[fhir.AnyResource | None]:
    for file in files:
        with opened(file) as stream:
            for line in filterfalse(bytes.isspace, stream):
                try:
                    yield decode(line) if having in line else None
                except InputError:
                    yield None


def _ids_of(kind: str, references: set[str]) -> list[str]:
    return sorted(reference.partition("/")[2] for reference in references if reference.startswith(f"{kind}/"))
