"""Identifies the drug that an order, a dose, a dispense or a statement is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, names, number, target
from app.sources.fhir.read.record import PatientRecord
from app.terminology.concepts import Drug, SystemCode
from app.terminology.drugs import ANY_DRUG, DrugMatch
from app.terminology.lookup import Terminology
from app.terminology.units import Dose, dose

_MAX_AMOUNT = {"ug": 1e9, "U": 1e8, "mL": 2e4}  # more than this in one entry, or in a minute, is a typing error
_MAX_MEDICATIONS = 50  # in one mixture


class Product(NamedTuple):
    """What is known of a medication. All but `per_ml` and `unresolved` are as in `DrugMatch`."""

    drug: Drug | None
    named: bool
    local: bool
    oral: bool
    per_ml: Dose | None
    unresolved: tuple[str, ...]  # references to Medications that we were not given
    irrelevant: bool = False
    might_be: tuple[str, ...] = ()


class NamesMedication(Protocol):
    """An order, a dose or a dispense."""

    @property
    def medication_codeable_concept(self) -> fhir.CodeableConcept | None:
        """Return the drug's codes and name, if they are given inline."""

    @property
    def medication_reference(self) -> fhir.Reference | None:
        """Return the reference to a Medication, if the drug is given that way."""

    @property
    def contained(self) -> Sequence[fhir.Medication]:
        """Return the Medications that the resource carries inside it."""


@dataclass
class _Description:
    """Everything that a medication and its ingredients are coded as and called."""

    codings: list[SystemCode] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    strengths: dict[Drug | None, Dose] = field(default_factory=dict)
    unresolved: list[str] = field(default_factory=list)
    nameless_ingredient: bool = False
    own_name: bool = False  # the mixture has a name of its own, besides its ingredients'
    visited: set[str] = field(default_factory=set)

    def note(self, concept: fhir.CodeableConcept | None, more_names: Iterable[str]) -> None:
        """Add a concept's names and codings."""
        self.names += [*names(concept), *more_names]
        if concept:
            self.codings += [(coding.system, str(coding.code)) for coding in concept.coding if coding.code is not None]


class Products:
    """Identifies one patient's products, each of which may be an inline code, a Medication or a mixture of them."""

    def __init__(self, record: PatientRecord, terminology: Terminology) -> None:
        self._record, self._terminology = record, terminology
        self._seen: dict[object, Product] = {}

    def of(self, use: NamesMedication) -> Product:
        """Return the product that an order, a dose or a dispense is for."""
        key = (use.medication_codeable_concept, use.medication_reference, use.contained)
        product = self._seen.get(key)
        if product is None:
            found = _Description()
            self._describe(*key, found)
            product = self._seen[key] = self._product(found)
        return product

    def _product(self, found: _Description) -> Product:
        match = self._terminology.identify_drug(found.codings, found.names)
        if found.nameless_ingredient and (match.drug is None or match.drug.role == "fluid") and not found.own_name:
            match = DrugMatch(might_be=ANY_DRUG)  # a diluent, or another ingredient, says nothing of this one
        per_ml = found.strengths.get(match.drug) if match.drug else None
        return Product(per_ml=per_ml, unresolved=tuple(found.unresolved), **match._asdict())

    def _describe(
        self,
        concept: fhir.CodeableConcept | None,
        reference: fhir.Reference | None,
        contained: Sequence[fhir.Medication],
        found: _Description,
    ) -> None:
        """Add a medication to the description, and in turn each of its ingredients."""
        found.note(concept, [reference.display] if reference and reference.display else [])
        name = target(reference)
        if not name or name in found.visited or len(found.visited) > _MAX_MEDICATIONS:
            return
        found.visited.add(name)
        medication: fhir.Medication | None
        if name.startswith("#"):
            medication = next((inner for inner in contained if str(inner.id) == name[1:]), None)
        elif medication := self._record.medications.get(self._record.id_of(reference)):
            contained = medication.contained
        if medication is None:
            found.unresolved.append(name)
            return

        systems = self._terminology.name_systems
        as_names = (identifier.value for identifier in medication.identifier if identifier.system in systems)
        found.note(medication.code, filter(None, as_names))
        if len(found.visited) == 1 and medication.ingredient:
            found.own_name = self._terminology.identify_drug(found.codings, found.names).named
        for ingredient in medication.ingredient:
            codings_before, names_before = len(found.codings), len(found.names)
            self._describe(ingredient.item_codeable_concept, ingredient.item_reference, contained, found)
            alone = self._terminology.identify_drug(found.codings[codings_before:], found.names[names_before:])
            found.nameless_ingredient |= not alone.named
            if strength := _per_ml(ingredient.strength, medication.amount):
                drug = alone.drug
                if drug is None and len(medication.ingredient) == 1:
                    drug = self._terminology.identify_drug(found.codings, found.names).drug
                found.strengths[drug] = strength


def amount(quantity: fhir.Quantity | None, per: fhir.Quantity | None = None) -> Dose | None:
    """Return a dose, a rate, or the two halves of a rate given as a Ratio."""
    try:
        value = number(quantity) / (number(per) if per else 1)
    except (UnusableError, ZeroDivisionError):
        return None
    assert quantity
    suffix = f"/{per.code or per.unit}" if per else ""
    doses = (dose(value, unit + suffix) for unit in (quantity.code, quantity.unit) if unit)
    return next((read for read in doses if read and 0 <= read.value <= _MAX_AMOUNT[read.of]), None)


def _per_ml(strength: fhir.Ratio | None, bag: fhir.Ratio | None) -> Dose | None:
    """Return the amount of drug in each mL, or None if it cannot be told.

    An ingredient's strength is per volume, or per bag with the bag's volume beside it.
    """
    drug = amount(strength.numerator) if strength else None
    if not strength or not drug or drug.of == "mL":
        return None
    volume = amount(strength.denominator) or (amount(bag.numerator) if bag else None)
    return drug._replace(value=drug.value / volume.value) if volume and volume.of == "mL" and volume.value else None
