"""Reads MedicationAdministrations as antibiotic doses, infusions and fluids."""

from collections.abc import Sequence
from contextlib import suppress

from app.chart import doubts
from app.chart.time import DAY
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import infusions
from app.sources.fhir.read.drug_use import HOME_CATEGORIES, DrugUseReader, Instructions
from app.sources.fhir.read.elements import (
    UnusableError,
    care,
    codes_in,
    day_or_instant,
    ends_of,
    start_and_end,
    status_of,
    target,
)
from app.sources.fhir.read.findings import ReadOutcome
from app.sources.fhir.read.products import Product, amount
from app.terminology.drugs import ANY_DRUG
from app.terminology.units import Dose

_NEVER_GIVEN = {"not-done", "entered-in-error"}
_NO_DOSAGE = fhir.Dosage()
# An unknown drug that runs no faster than this may be a vasopressor.
_MAX_TITRATED_UG_PER_KG_MIN, _MAX_TITRATED_UG_PER_MIN = 5, 100


class AdministrationReader(DrugUseReader):
    """Adds the drugs that one patient was given to their findings."""

    def read(self) -> None:
        """Read every administration."""
        self._findings.read_each(fhir.MedicationAdministration, self._read_administration)

    def _read_administration(self, given: fhir.MedicationAdministration) -> ReadOutcome:
        dosage, product = given.dosage or _NO_DOSAGE, self._products.of(given)
        if status_of(given) in _NEVER_GIVEN or _is_another_drug(product, dosage) or self._was_withheld(dosage):
            return ReadOutcome.IRRELEVANT
        time_fault = None
        try:
            start, end = start_and_end(given.effective_date_time, given.effective_period, self._zone)
        except UnusableError as error:
            time_fault = error.reason
            start, end = self._findings.span(given.effective_date_time, *ends_of(given.effective_period))

        # The order supplies what the administration leaves out, but only from the time it was written.
        known, order = start, self._record.follow(given.request, fhir.MedicationRequest)
        written = self._written_at(order, otherwise=start)
        if order and not product.named:
            product, known = self._products.of(order), max(start, written)
        elif written > start and not time_fault:
            order = None
        instructions: Instructions = [dosage, *(order.dosage_instruction if order else ())]

        drug = product.drug
        if drug is None:
            span = infusions.longest_span(given, known, end)
            return self._doubt_drug(given, product, instructions, _might_be(product, dosage), span)
        if drug.is_antimicrobial:
            if not self._is_a_dose_in_hospital(given, start):
                return ReadOutcome.IRRELEVANT
        elif product.local or self._route(instructions) not in (None, "intravenous"):
            return ReadOutcome.IRRELEVANT
        if time_fault:
            return self._doubt_time(time_fault, given, drug, instructions, infusions.longest_span(given, start, end))

        if drug.is_antimicrobial:
            until = end or (start + DAY if status_of(given) == "in-progress" else start)
            dose = self._antibiotic(product, instructions, [given, order] if order else [given], start, until)
            self._findings.antibiotics.append(dose._replace(known=known, given=True))
            return ReadOutcome.USED
        entry = infusions.entry(given, drug, self._concentration(product, order), known, end and max(end, known))
        if entry is None:
            return ReadOutcome.IRRELEVANT
        self._findings.infusions[drug.name].add(entry._replace(order=target(given.request)))
        return ReadOutcome.USED

    def _was_withheld(self, dosage: fhir.Dosage) -> bool:
        return dosage.method is not None and care(dosage.method, "marker", self._terminology) == "not_given"

    def _is_a_dose_in_hospital(self, given: fhir.MedicationAdministration, time: float) -> bool:
        """Return False for an antimicrobial that is on hold, has a dose of 0, or was given at home or in a clinic."""
        dose = amount(given.dosage.dose) if given.dosage else None
        if status_of(given) == "on-hold" or (dose and dose.value == 0):
            return False
        at_home = codes_in(given.category) & HOME_CATEGORIES and not self._visits.at(time)
        return not (at_home or self._visits.is_history(given.context, time))

    def _written_at(self, order: fhir.MedicationRequest | None, otherwise: float) -> float:
        if order and order.authored_on:
            with suppress(UnusableError):
                return day_or_instant(order.authored_on, self._zone)
        return otherwise

    def _concentration(self, product: Product, order: fhir.MedicationRequest | None) -> Dose | None:
        """Return the amount of drug in each mL: the dose's own, or else that of its order for the same drug."""
        if product.per_ml or order is None:
            return product.per_ml
        ordered = self._products.of(order)
        return ordered.per_ml if ordered.drug is product.drug else None


def _is_another_drug(product: Product, dosage: fhir.Dosage) -> bool:
    """Return True if the product is surely none of the drugs that we look for."""
    if product.unresolved:
        return False
    return product.irrelevant or (product.named and not (product.drug or product.might_be or _is_titrated(dosage)))


def _might_be(product: Product, dosage: fhir.Dosage) -> Sequence[str]:
    """Return the kinds of drug that an unidentified product might be."""
    if product.might_be or product.irrelevant:
        return product.might_be
    if product.unresolved:
        return ANY_DRUG
    return (doubts.VASOPRESSOR,) if _is_titrated(dosage) else ()


def _is_titrated(dosage: fhir.Dosage) -> bool:
    """Return True for a rate in micrograms a minute, as a vasopressor's is."""
    unit = dosage.rate_quantity and (dosage.rate_quantity.code or dosage.rate_quantity.unit)
    rate = amount(dosage.rate_quantity) if unit and "min" in unit.lower() else None
    if not rate or rate.of != "ug":
        return False
    return 0 < rate.value <= (_MAX_TITRATED_UG_PER_KG_MIN if rate.per_kg else _MAX_TITRATED_UG_PER_MIN)
