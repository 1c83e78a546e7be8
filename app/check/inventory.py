"""Lists every code in a sample of patients, with statistics on what was charted under it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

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


class _Series(NamedTuple):
    """What one patient has charted under one code."""

    code: Coded
    panel: Coded | None  # the code of the Observations, if this one is a component's
    observations: Sequence[fhir.Observation]
    parts: Sequence[fhir.Observation | fhir.Component]  # of each Observation, the part that holds the value


class Inventory:
    """The codes in a sample: every Observation code, and the drug and care codes that we do not recognise."""

    def __init__(self, records: Sequence[PatientRecord], terminology: Terminology) -> None:
        self._terminology = terminology
        self._by_code: dict[tuple[CodeKind, str | None, str | None], CodeUsage] = {}
        self._by_concept: dict[tuple[CodeKind, Coded], CodeUsage] = {}
        series_by_patient = list(map(_series_in, records))
        coding_lists = {series.code.coding for series in chain.from_iterable(series_by_patient)}
        code_sets = {frozenset((coding.system, coding.code) for coding in codings) for codings in coding_lists}
        self._concepts_sharing = Counter(code for codes in code_sets for code in codes)
        for patient, record in enumerate(records):
            for series in series_by_patient[patient]:
                self._note_series(patient, record, series)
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

    def _count(self, kind: CodeKind, coded: Coded, patient: int, times: int = 1) -> CodeUsage:
        usage = self._usage_of(kind, coded)
        usage.count += times
        usage.patients.add(patient)
        usage.spellings[coded] += times
        if coded.text:
            usage.written_for[coded.text].add(patient)
        return usage

    def _note_series(self, patient: int, record: PatientRecord, series: _Series) -> None:
        usage = self._count("observation", series.code, patient, len(series.parts))
        if series.panel:
            usage.panels.add(self._usage_of("observation", series.panel))
        usage.with_issued += sum(1 for observation in series.observations if observation.issued)
        contexts = Counter((bytes(observation.category), observation.specimen) for observation in series.observations)
        for (category, reference), count in contexts.items():
            specimen = record.follow(reference, fhir.Specimen) if reference else None
            usage.contexts[ObservationContext(category, specimen.type if specimen else None)] += count
        zone = self._terminology.timezone
        for observation, part in zip(series.observations, series.parts, strict=True):
            try:
                value = _note_value(usage, part, patient)
                usage.readings.extend((patient, time_of(observation, zone), value))
            except UnusableError:
                continue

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


def time_of(observation: fhir.Observation, zone: tzinfo | None) -> float:
    """Return when an Observation was made. `zone` is the site's, for a time that has none."""
    moment = observation.effective_date_time or observation.effective_instant
    return start_and_end(moment, observation.effective_period, zone)[0]


def drug_uses(record: PatientRecord) -> list[fhir.MedicationUse]:
    """Return a patient's doses and orders."""
    return [*record.all(fhir.MedicationAdministration), *record.all(fhir.MedicationRequest)]


def medication_of(use: fhir.MedicationUse, record: PatientRecord) -> fhir.Medication | None:
    """Return the Medication that a dose or an order refers to."""
    reference = record.id_of(use.medication_reference)
    contained = (medication for medication in use.contained if f"#{medication.id}" == reference)
    return next(contained, None) or record.medications.get(reference)


def _series_in(record: PatientRecord) -> list[_Series]:
    """Group a patient's Observations, and their components, by code, so that each code is looked at once."""
    by_code: dict[bytes, list[fhir.Observation]] = defaultdict(list)
    for observation in record.all(fhir.Observation):
        if status_of(observation) not in ("entered-in-error", "cancelled"):
            by_code[bytes(observation.code_json)].append(observation)
    found = []
    for observations in by_code.values():
        if code := observations[0].code:
            found.append(_Series(code, None, observations, observations))
        components: dict[Coded | None, list[tuple[fhir.Observation, fhir.Component]]] = defaultdict(list)
        for observation in observations:
            for component in observation.component:
                components[component.code].append((observation, component))
        for component_code, pairs in components.items():
            if component_code:
                found.append(_Series(component_code, code, *zip(*pairs, strict=True)))
    return found


def _note_value(usage: CodeUsage, part: fhir.Observation | fhir.Component, patient: int) -> float:
    """Add a value to a code's numbers or answers. Return the number, or NaN if it is none."""
    quantity = part.value_quantity or _as_quantity(part.value_integer, _text_of(part))
    if quantity and quantity.value is not None:
        value = number(quantity)
        if abs(value) < _LARGEST_VALUE:
            usage.numbers[_unit(quantity.code, quantity.unit)].append(value)
            return value
    if text := _text_of(part):
        usage.answers[text] += 1
        usage.written_for[text].add(patient)
    return math.nan


def _text_of(part: fhir.Observation | fhir.Component) -> str:
    return part.value_string or next(iter(names(part.value_codeable_concept)), "")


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


@lru_cache(maxsize=4096)
def _unit(code: str | None, unit: str | None) -> str:
    """Return the unit that the chart reader would use: the code if it is known, otherwise the display."""
    return unit if unit and (not code or not _is_a_unit(code)) else code or ""
