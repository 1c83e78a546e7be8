"""Reads MedicationRequests and MedicationDispenses as antibiotic orders. An order for any other drug is irrelevant."""

from contextlib import suppress

from app.chart import doubts
from app.chart.doubts import Reason
from app.chart.time import FOREVER
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.drug_use import HOME_CATEGORIES, DrugUseReader, is_home_category
from app.sources.fhir.read.elements import UnusableError, codes_in, day_or_instant, ends_of, instant, status_of
from app.sources.fhir.read.findings import ReadOutcome
from app.sources.fhir.read.products import Product

_NEVER_ORDERED = {"draft", "cancelled", "entered-in-error"}
_NEVER_DISPENSED = {"preparation", "cancelled", "declined", "entered-in-error"}


class MedicationOrderReader(DrugUseReader):
    """Adds one patient's antibiotic orders to their findings."""

    def read(self) -> None:
        """Read every order and dispense."""
        self._findings.read_each(fhir.MedicationRequest, self._read_order)
        self._findings.read_each(fhir.MedicationDispense, self._read_dispense)

    def _read_order(self, order: fhir.MedicationRequest) -> ReadOutcome:
        product, status, instructions = self._products.of(order), status_of(order), order.dosage_instruction
        withdrawn = status in _NEVER_ORDERED or order.do_not_perform or order.intent in ("proposal", "plan")
        if withdrawn or not _may_be_antimicrobial(product):
            return ReadOutcome.IRRELEVANT
        begins, ends = ends_of(_planned_period(order))
        written = order.authored_on or begins
        first, last = self._findings.span(written, ends)
        if self._is_for_home(order, first):
            return ReadOutcome.IRRELEVANT
        if status == "active" and not ends:
            last = FOREVER
        if product.drug is None:
            return self._doubt_drug(order, product, instructions, [doubts.ANTIBIOTIC], (first, last))
        try:
            time = day_or_instant(written, self._zone)
        except UnusableError as error:
            return self._doubt_time(error.reason, order, product.drug, instructions, (first, last))

        planned_start = FOREVER
        with suppress(UnusableError):
            planned_start = day_or_instant(begins, self._zone)
        until = last if ends or status == "active" else time
        with suppress(UnusableError):
            until = day_or_instant(ends, self._zone)
        ordered = self._antibiotic(product, instructions, [order], time, until)
        self._findings.antibiotics.append(
            ordered._replace(prescribed_from=planned_start, stopped=status in ("stopped", "on-hold"))
        )
        if ":" not in (written or ""):
            # A date alone counts from the start of its day. At a later hour it might have paired with another culture.
            return self._doubt_time(Reason.NO_TIME_ZONE, order, product.drug, instructions, (first, last))
        return ReadOutcome.USED

    def _is_for_home(self, order: fhir.MedicationRequest, time: float) -> bool:
        """Return True for a home medicine or a clinic's prescription. FHIR's `outpatient` includes emergency care."""
        categories = codes_in(*order.category)
        if "inpatient" in categories:
            return False
        if is_home_category(*order.category) or order.reported_boolean or order.reported_reference:
            return True
        if "outpatient" in categories and not (self._visits.named(order.encounter) or self._visits.at(time)):
            return time > -FOREVER
        return self._visits.is_history(order.encounter, time)

    def _read_dispense(self, dispense: fhir.MedicationDispense) -> ReadOutcome:
        """Read a drug taken from a cabinet, often its only trace in emergency care, as an order and not a dose."""
        handed_over, categories = dispense.when_handed_over or dispense.when_prepared, codes_in(dispense.category)
        orders, instructions = dispense.authorizing_prescription, dispense.dosage_instruction
        has_order = any(self._record.follow(order, fhir.MedicationRequest) for order in orders)
        if has_order or status_of(dispense) in _NEVER_DISPENSED or categories & HOME_CATEGORIES:
            return ReadOutcome.IRRELEVANT
        if orders and not handed_over:
            return ReadOutcome.IRRELEVANT  # the pharmacy's record of an order, which adds nothing to it
        first, last = self._findings.span(handed_over)
        during = self._visits.named(dispense.context) or self._visits.at(first) or self._visits.at(last)
        product = self._products.of(dispense)
        if not (during or "inpatient" in categories) or not _may_be_antimicrobial(product):
            return ReadOutcome.IRRELEVANT
        if during and not handed_over:
            first, last = during[0].start, during[0].end
        if product.drug is None:
            return self._doubt_drug(dispense, product, instructions, [doubts.ANTIBIOTIC], (first, last))
        try:
            time = instant(handed_over, self._zone)
        except UnusableError as error:
            return self._doubt_time(error.reason, dispense, product.drug, instructions, (first, last))
        self._findings.antibiotics.append(self._antibiotic(product, instructions, [dispense], time, time))
        return ReadOutcome.USED


def _may_be_antimicrobial(product: Product) -> bool:
    if product.drug:
        return product.drug.is_antimicrobial
    return doubts.ANTIBIOTIC in product.might_be or bool(product.unresolved and not product.irrelevant)


def _planned_period(order: fhir.MedicationRequest) -> fhir.Period | None:
    """Return when an order is to be taken: by its directions, or else by how long it may be dispensed."""
    timings = (instruction.timing for instruction in order.dosage_instruction)
    periods = [timing.repeat.bounds_period for timing in timings if timing and timing.repeat]
    periods.append(order.dispense_request.validity_period if order.dispense_request else None)
    return next(filter(None, periods), None)
