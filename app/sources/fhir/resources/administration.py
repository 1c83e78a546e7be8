"""The resources that say who the patient is and where they have been."""

from typing import Any

from msgspec import field

from app.sources.fhir.resources.datatypes import (
    Clinical,
    CodeableConcept,
    Coding,
    Element,
    Extension,
    Identifier,
    Period,
    Reference,
    Resource,
)


class PatientLink(Element, frozen=True):
    """A link to another Patient resource, such as one that this record replaces."""

    other: Reference | None = None
    type: str | None = None


class Patient(Resource, frozen=True):
    """A patient's demographics."""

    extension: tuple[Extension, ...] = ()
    identifier: tuple[Identifier, ...] = ()
    name: Any = None
    gender: str | None = None
    birth_date: str | None = None
    deceased_boolean: bool = False
    deceased_date_time: str | None = None
    link: tuple[PatientLink, ...] = ()


class EncounterLocation(Element, frozen=True):
    """A place where the patient was during an Encounter, and when."""

    location: Reference | None = None
    status: str | None = None
    period: Period | None = None


class Hospitalization(Element, frozen=True):
    """The details of an Encounter that is an admission."""

    discharge_disposition: Any = None  # checked when it is read, so that a malformed one spoils nothing else


class Encounter(Clinical, frozen=True):
    """A visit, an admission, or a part of one such as an ICU stay."""

    class_: Coding | None = field(default=None, name="class")
    type: tuple[CodeableConcept, ...] = ()
    service_type: CodeableConcept | None = None
    period: Period | None = None
    part_of: Reference | None = None
    location: tuple[EncounterLocation, ...] = ()
    hospitalization: Hospitalization | None = None
    # These two are checked only when they are read, so that a malformed one does not spoil the Encounter.
    reason_code: Any = None
    reason_reference: Any = None


class Location(Resource, frozen=True):
    """A bed, a room or a unit."""

    name: str | None = None
    part_of: Reference | None = None
    physical_type: CodeableConcept | None = None
    type: tuple[CodeableConcept, ...] = ()


class ListEntry(Element, frozen=True):
    """One member of a List."""

    item: Reference | None = None
    deleted: bool = False


class List(Resource, frozen=True):
    """A list that the EHR keeps, such as a unit's patients."""

    title: str | None = None
    status: str | None = None
    entry: tuple[ListEntry, ...] = ()
    empty_reason: CodeableConcept | None = None
