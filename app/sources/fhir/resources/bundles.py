"""What a server's response is made of: Bundles, OperationOutcomes, and any resource that we read."""

from __future__ import annotations

from app.sources.fhir.resources.administration import (
    Encounter,
    List,
    Location,
    Patient,
)
from app.sources.fhir.resources.clinical import (
    Condition,
    DiagnosticReport,
    Observation,
    Procedure,
    ServiceRequest,
    Specimen,
)
from app.sources.fhir.resources.datatypes import (
    Clinical,
    CodeableConcept,
    Element,
    Resource,
)
from app.sources.fhir.resources.medications import (
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
    MedicationResource,
    MedicationStatement,
)


class Issue(Element, frozen=True):
    """One warning or error in an OperationOutcome."""

    severity: str | None = None
    code: str | None = None
    details: CodeableConcept | None = None
    diagnostics: str | None = None


class OperationOutcome(Resource, frozen=True):
    """A server's warnings and errors, which may come inside a successful response."""

    issue: tuple[Issue, ...] = ()


class Link(Element, frozen=True):
    """A Bundle's link, such as to its next page."""

    relation: str | None = None
    url: str | None = None


class EntrySearch(Element, frozen=True):
    """Why an entry is in a search's result: it matched, or it was included."""

    mode: str | None = None


class EntryResponse(Element, frozen=True):
    """The HTTP status of one request in a batch."""

    status: str = "200"


class Entry(Element, frozen=True):
    """One resource in a Bundle. It is None if it is of a type that we do not read."""

    full_url: str | None = None
    resource: AnyResource | None = None
    search: EntrySearch | None = None
    response: EntryResponse | None = None

    def __post_init__(self) -> None:
        """Let other threads run. Without this call into Python, decoding a long Bundle would keep the GIL."""


class Bundle(Resource, frozen=True):
    """A page of search results, a batch's responses, or any other collection of resources."""

    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()

    def link_to(self, relation: str) -> str | None:
        """Return the URL of the link with this relation, such as `next`, or None."""
        return next((link.url for link in self.link if link.relation == relation), None)


class Unreadable(Clinical, frozen=True):
    """A placeholder for a resource that is of a type we read, but does not parse."""

    kind: str = ""  # its resource type
    remains: Salvageable | None = None  # those of its fields that do parse, which say what it might have been


Salvageable = (
    Encounter
    | Observation
    | MedicationAdministration
    | MedicationRequest
    | MedicationDispense
    | MedicationStatement
    | DiagnosticReport
    | Procedure
    | ServiceRequest
    | Specimen
    | Condition
)


AnyResource = (
    Patient
    | Encounter
    | Observation
    | MedicationResource
    | MedicationAdministration
    | MedicationRequest
    | MedicationDispense
    | MedicationStatement
    | DiagnosticReport
    | Procedure
    | ServiceRequest
    | Specimen
    | Condition
    | Location
    | List
    | OperationOutcome
    | Bundle
    | Unreadable
)
