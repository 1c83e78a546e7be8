"""Reads a patient's name and record number. One that is malformed is left out, and affects nothing else."""

from app.sources.fhir import resources as fhir

LONGEST = 100  # characters


class _HumanName(fhir.Element, frozen=True):
    use: str | None = None
    text: str = ""
    family: str = ""
    given: tuple[str, ...] = ()


def name_of(patient: fhir.Patient) -> str | None:
    """Return the patient's current name as "Family, Given", or None. Former names are never used."""
    names = fhir.checked(patient.name, tuple[_HumanName, ...]) or ()
    for entry in sorted(names, key=lambda entry: entry.use != "official"):
        written = ", ".join(filter(None, (entry.family, " ".join(entry.given)))) if entry.family else entry.text
        if entry.use not in ("old", "maiden") and (name := one_line(written or " ".join(entry.given))):
            return name
    return None


def record_number_of(patient: fhir.Patient) -> str | None:
    """Return the patient's current medical record number, or None."""
    for identifier in patient.identifier:
        kind = fhir.checked(identifier.type, fhir.CodeableConcept) or fhir.CodeableConcept()
        if identifier.use != "old" and (kind.text == "MRN" or any(coding.code == "MR" for coding in kind.coding)):
            return one_line(identifier.value or "")
    return None


def one_line(text: str) -> str | None:
    """Return text from the chart as one short, printable line."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:LONGEST] or None
