"""The resources for drugs: products, orders, dispenses, doses and statements."""

from __future__ import annotations

from app.sources.fhir.limits import MAX_NESTING, too_deep
from app.sources.fhir.resources.datatypes import (
    Clinical,
    CodeableConcept,
    Element,
    Extension,
    Identifier,
    Period,
    Quantity,
    Ratio,
    Reference,
)


class Ingredient(Element, frozen=True):
    """One part of a mixture, with its strength."""

    item_codeable_concept: CodeableConcept | None = None
    item_reference: Reference | None = None
    strength: Ratio | None = None


class Medication(Element, frozen=True):
    """A product or a mixture inside another resource. It has no type tag, since `contained` may hold any resource."""

    id: str | int | None = None
    identifier: tuple[Identifier, ...] = ()
    code: CodeableConcept | None = None
    ingredient: tuple[Ingredient, ...] = ()
    amount: Ratio | None = None
    contained: tuple[Medication, ...] = ()

    def __post_init__(self) -> None:
        """Refuse Medications that are nested too deeply."""
        nested = self.contained
        for _ in range(MAX_NESTING - 1):
            nested = nested and tuple(inner for outer in nested for inner in outer.contained)
        if nested:
            raise too_deep()


class MedicationResource(Medication, frozen=True, tag_field="resourceType", tag="Medication"):
    """A Medication that is a resource of its own."""


class MedicationUse(Clinical, frozen=True):
    """What orders, dispenses, doses and statements share: the drug, and the reason for it."""

    medication_codeable_concept: CodeableConcept | None = None
    medication_reference: Reference | None = None
    contained: tuple[Medication, ...] = ()
    reason_code: tuple[CodeableConcept, ...] = ()
    reason_reference: tuple[Reference, ...] = ()


class Dosage(Element, frozen=True):
    """The amount, rate and route of a dose that was given."""

    text: str | None = None
    route: CodeableConcept | None = None
    method: CodeableConcept | None = None
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class MedicationAdministration(MedicationUse, frozen=True):
    """A dose that was given, or an infusion's rate."""

    effective_date_time: str | None = None
    effective_period: Period | None = None
    category: CodeableConcept | None = None
    context: Reference | None = None
    request: Reference | None = None
    extension: tuple[Extension, ...] = ()
    dosage: Dosage | None = None


class Repeat(Element, frozen=True):
    """A schedule, of which only the first and last days are read."""

    bounds_period: Period | None = None


class Timing(Element, frozen=True):
    """When a drug is to be taken."""

    repeat: Repeat | None = None


class DosageInstruction(Element, frozen=True):
    """The directions for a drug. FHIR calls this data type Dosage."""

    text: str | None = None
    route: CodeableConcept | None = None
    timing: Timing | None = None


class DispenseRequest(Element, frozen=True):
    """What an order allows the pharmacy to supply."""

    validity_period: Period | None = None


class MedicationRequest(MedicationUse, frozen=True):
    """An order or a prescription."""

    intent: str | None = None
    do_not_perform: bool = False
    authored_on: str | None = None
    dosage_instruction: tuple[DosageInstruction, ...] = ()
    dispense_request: DispenseRequest | None = None
    category: tuple[CodeableConcept, ...] = ()
    encounter: Reference | None = None
    reported_boolean: bool = False
    reported_reference: Reference | None = None


class MedicationDispense(MedicationUse, frozen=True):
    """A drug that the pharmacy or a cabinet handed over."""

    category: CodeableConcept | None = None
    context: Reference | None = None
    when_prepared: str | None = None
    when_handed_over: str | None = None
    dosage_instruction: tuple[DosageInstruction, ...] = ()
    authorizing_prescription: tuple[Reference, ...] = ()


class DoseAndRate(Element, frozen=True):
    """The amount or the rate in a statement's directions."""

    dose_quantity: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class StatementDosage(DosageInstruction, frozen=True):
    """A statement's directions, with the amounts that an order's are not read for."""

    dose_and_rate: tuple[DoseAndRate, ...] = ()


class MedicationStatement(MedicationUse, frozen=True):
    """A record that the patient takes or took a drug. Most are home medicines."""

    category: CodeableConcept | None = None
    context: Reference | None = None
    part_of: tuple[Reference, ...] = ()
    effective_date_time: str | None = None
    effective_period: Period | None = None
    date_asserted: str | None = None
    information_source: Reference | None = None
    dosage: tuple[StatementDosage, ...] = ()
