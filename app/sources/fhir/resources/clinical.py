"""The resources for results, procedures, orders and diagnoses."""

from msgspec import Raw, field

from app.sources.fhir.resources.datatypes import (
    Clinical,
    CodeableConcept,
    Element,
    Period,
    Quantity,
    Range,
    Reference,
    SampledData,
    parsed_code,
)


class Component(Element, frozen=True):
    """One part of an Observation, such as the systolic pressure."""

    code: CodeableConcept | None = None
    value_quantity: Quantity | None = None
    value_range: Range | None = None
    value_integer: int | None = None
    value_string: str | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_sampled_data: SampledData | None = None
    value_date_time: str | None = None
    data_absent_reason: CodeableConcept | None = None


class Observation(Clinical, frozen=True):
    """A vital sign, a result or an answer. Nearly all of a chart's resources are these."""

    meta: Raw = Raw(b"null")  # type: ignore[assignment]  # needed only to choose between two versions
    code_json: Raw = field(default=Raw(b"null"), name="code")  # a chart repeats a few codes, so each is parsed once
    # These four are rarely needed, so they are parsed only then.
    category: Raw = Raw(b"[]")
    identifier: Raw = Raw(b"[]")
    contained: Raw = Raw(b"[]")
    encounter: Raw = Raw(b"null")
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    issued: str | None = None
    value_quantity: Quantity | None = None
    value_range: Range | None = None
    value_integer: int | None = None
    value_string: str | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_sampled_data: SampledData | None = None
    data_absent_reason: CodeableConcept | None = None
    component: tuple[Component, ...] = ()
    has_member: tuple[Reference, ...] = ()
    specimen: Reference | None = None
    device: Reference | None = None
    body_site: CodeableConcept | None = None

    @property
    def code(self) -> CodeableConcept | None:
        """Return the Observation's code, which is parsed only when asked for."""
        return parsed_code(bytes(self.code_json))


class DiagnosticReport(Clinical, frozen=True):
    """A laboratory's report, which refers to its results or contains them."""

    code: CodeableConcept | None = None
    encounter: Reference | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    issued: str | None = None
    specimen: tuple[Reference, ...] = ()
    result: tuple[Reference, ...] = ()
    contained: Raw = Raw(b"[]")


class Procedure(Clinical, frozen=True):
    """Something done to the patient: organ support, an operation or the taking of a culture."""

    code: CodeableConcept | None = None
    encounter: Reference | None = None
    performed_date_time: str | None = None
    performed_period: Period | None = None


class ServiceRequest(Clinical, frozen=True):
    """An order for anything but a drug, such as a test or a code status."""

    intent: str | None = None
    do_not_perform: bool = False
    code: CodeableConcept | None = None
    authored_on: str | None = None
    category: tuple[CodeableConcept, ...] = ()
    encounter: Reference | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None


class Collection(Element, frozen=True):
    """When a Specimen was taken, and from where."""

    collected_date_time: str | None = None
    collected_period: Period | None = None
    body_site: CodeableConcept | None = None


class Specimen(Clinical, frozen=True):
    """A sample of blood or another material."""

    type: CodeableConcept | None = None
    collection: Collection | None = None
    received_time: str | None = None


class ContainedSpecimen(Element, frozen=True):
    """A Specimen inside another resource. It has no type tag, since `contained` may hold any resource."""

    id: str | int | None = None
    type: CodeableConcept | None = None
    collection: Collection | None = None


class Condition(Clinical, frozen=True):
    """A diagnosis, or an entry on the problem list."""

    code: CodeableConcept | None = None
    category: tuple[CodeableConcept, ...] = ()
    clinical_status: CodeableConcept | None = None
    verification_status: CodeableConcept | None = None
    recorded_date: str | None = None
    onset_date_time: str | None = None
    onset_period: Period | None = None
    abatement_date_time: str | None = None
    encounter: Reference | None = None
