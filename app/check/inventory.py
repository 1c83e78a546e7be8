"""Lists every code in a sample of patients, with statistics on what was charted under it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from app.check.code_usage import Coded, CodeKind, CodeUsage, ObservationContext, all_words, codings_of
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, names, number, start_and_end, status_of
from app.sources.fhir.read.products import Products
from app.sources.fhir.read.record import PatientRecord
from app.sources.fhir.read.values import typed_quantity
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Code
from app.terminology.lookup import LOINC, SNOMED, Terminology
from app.terminology.units import is_known_unit, scales, spelling

KNOWN_UNITS = {unit for concept in MEASUREMENTS.values() for unit in scales(concept)}
_ROLES_OF_CARE = ("culture", "support", "goal", "marker")
_NO_CODE = Code("")
_LARGEST_VALUE = 1e12  # beyond this a number is a placeholder, and would overflow the statistics


class Inventory:
    """The codes in a sample: every Observation code, and the drug and care codes that we do not recognise."""

    def __init__(self, records: Sequence[PatientRecord], terminology: Terminology) -> None:
        self._terminology = terminology
        self._by_code: dict[tuple[CodeKind, str | None, str | None], CodeUsage] = {}
        self._by_concept: dict[tuple[CodeKind, Coded], CodeUsage] = {}
        coding_lists = {part.code.coding for record in records for _, part in _parts(record) if part.code}
        code_sets = {frozenset((coding.system, coding.code) for coding in codings) for codings in coding_lists}
        self._concepts_sharing = Counter(code for codes in code_sets for code in codes)
        for patient, record in enumerate(records):
            for observation, part in _parts(record):
                self._note_observation(patient, record, observation, part)
            self._note_drugs(patient, record)
            self._note_care(patient, record)

    def usages(self, kind: CodeKind) -> list[CodeUsage]:
        """Return the codes of one kind, the commonest first."""
        usages = (usage for usage in self._by_code.values() if usage.kind == kind)
        return sorted(usages, key=lambda usage: (-usage.count, usage.system or "", usage.code or "", usage.names))

    def _usage_of(self, kind: CodeKind, coded: Coded) -> CodeUsage:
        """Return the entry for a concept's best code or, if it has none, for its name."""
        if (usage := self._by_concept.get((kind, coded))) is None:
            codings = (coding for coding in coded.coding if coding.system and coding.code)
            best = min(codings, key=self._preference, default=None)
            system, code = (best.system, str(best.code)) if best else (None, None)
            key = kind, system, code or all_words(coded)
            usage = self._by_concept[kind, coded] = self._by_code.setdefault(key, CodeUsage(kind, system, code))
        return usage

    def _preference(self, coding: fhir.Coding) -> tuple[bool, int, bool]:
        """Rank the codings of one concept, the best lowest: a known code, then the most specific.

        Epic, for one, adds a general "vital signs" code to every vital sign.
        """
        known = self._terminology.meaning([(coding.system, str(coding.code))])
        return not known, self._concepts_sharing[coding.system, coding.code], coding.system in (LOINC, SNOMED)

    def _count(self, kind: CodeKind, coded: Coded, patient: int) -> CodeUsage:
        usage = self._usage_of(kind, coded)
        usage.count += 1
        usage.patients.add(patient)
        usage.spellings[coded] += 1
        if coded.text:
            usage.written_for[coded.text].add(patient)
        return usage

    def _note_observation(
        self,
        patient: int,
        record: PatientRecord,
        observation: fhir.Observation,
        part: fhir.Observation | fhir.Component,
    ) -> None:
        """Count one part of an Observation: the resource itself, or one of its components."""
        if not part.code:
            return
        usage = self._count("observation", part.code, patient)
        if part is not observation and observation.code:
            usage.panels.add(self._usage_of("observation", observation.code))
        specimen = record.follow(observation.specimen, fhir.Specimen) if observation.specimen else None
        usage.contexts[ObservationContext(bytes(observation.category), specimen.type if specimen else None)] += 1
        if observation.issued:
            usage.with_issued += 1

        text = part.value_string or next(iter(names(part.value_codeable_concept)), "")
        quantity = part.value_quantity or _as_quantity(part.value_integer, text)
        with suppress(UnusableError):
            value = number(quantity) if quantity and quantity.value is not None else math.nan
            if quantity and abs(value) < _LARGEST_VALUE:
                usage.numbers[_unit(quantity.code, quantity.unit)].append(value)
            else:
                value = math.nan
                if text:
                    usage.answers[text] += 1
                    usage.written_for[text].add(patient)
            usage.readings.extend((patient, time_of(observation), value))

    def _note_drugs(self, patient: int, record: PatientRecord) -> None:
        products = Products(record, self._terminology)
        for use in drug_uses(record):
            product = products.of(use)
            if product.drug is None and not product.irrelevant and (coded := self._drug_of(use, record)):
                usage = self._count("drug", coded, patient)
                dosage = use.dosage if isinstance(use, fhir.MedicationAdministration) else None
                if dosage and (dosage.rate_quantity or dosage.rate_ratio):
                    usage.with_rate += 1

    def _drug_of(self, use: fhir.MedicationUse, record: PatientRecord) -> Coded | None:
        """Return the drug's codings with the first name that the record gives it, or None if it has neither."""
        medication = medication_of(use, record) or fhir.Medication()
        ingredients = (ingredient.item_codeable_concept for ingredient in medication.ingredient)
        coded = use.medication_codeable_concept or medication.code or next(filter(None, ingredients), Coded())
        systems = self._terminology.name_systems
        possible_names = [
            *names(coded),
            *(identifier.value for identifier in medication.identifier if identifier.system in systems),
            *(str(coding.code) for coding in coded.coding if coding.system in systems),
            use.medication_reference.display if use.medication_reference else None,
        ]
        coded = Coded(coding=coded.coding, text=next(filter(None, possible_names), None))
        return coded if coded.coding or coded.text else None

    def _note_care(self, patient: int, record: PatientRecord) -> None:
        for coded in (
            *(procedure.code for procedure in record.all(fhir.Procedure)),
            *(order.code for order in record.all(fhir.ServiceRequest)),
            *(specimen.type for specimen in record.all(fhir.Specimen)),
            *(dose.dosage.method for dose in record.all(fhir.MedicationAdministration) if dose.dosage),
        ):
            if not coded or self._terminology.meaning(codings_of(coded)):
                continue
            if not any(self._terminology.care(role, (), names(coded)) for role in _ROLES_OF_CARE):
                self._count("care", coded, patient)


def time_of(observation: fhir.Observation) -> float:
    """Return when an Observation was made."""
    moment = observation.effective_date_time or observation.effective_instant
    return start_and_end(moment, observation.effective_period)[0]


def drug_uses(record: PatientRecord) -> list[fhir.MedicationUse]:
    """Return a patient's doses and orders."""
    return [*record.all(fhir.MedicationAdministration), *record.all(fhir.MedicationRequest)]


def medication_of(use: fhir.MedicationUse, record: PatientRecord) -> fhir.Medication | None:
    """Return the Medication that a dose or an order refers to."""
    reference = record.id_of(use.medication_reference)
    contained = (medication for medication in use.contained if f"#{medication.id}" == reference)
    return next(contained, None) or record.medications.get(reference)


def _parts(record: PatientRecord) -> Iterator[tuple[fhir.Observation, fhir.Observation | fhir.Component]]:
    """Yield each Observation with itself, and then with each of its components."""
    for observation in record.all(fhir.Observation):
        if status_of(observation) not in ("entered-in-error", "cancelled"):
            yield observation, observation
            for component in observation.component:
                yield observation, component


@lru_cache(maxsize=4096)
def _as_quantity(integer: int | None, text: str) -> fhir.Quantity | None:
    """Return an integer, or a number sent as text, as a Quantity. Text that ends in a remark gives None."""
    if integer is not None:
        return fhir.Quantity(value=integer)
    with suppress(UnusableError):
        typed = typed_quantity(text, _NO_CODE)
        return typed if _is_a_unit(typed.unit or "") else None
    return None


def _is_a_unit(text: str) -> bool:
    return spelling(text) in KNOWN_UNITS or is_known_unit(text)


def _unit(code: str | None, unit: str | None) -> str:
    """Return the unit that the chart reader would use: the code if it is known, otherwise the display."""
    return unit if unit and (not code or not _is_a_unit(code)) else code or ""
