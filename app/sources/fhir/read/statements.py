"""Reads the MedicationStatements of antimicrobials and vasoactives that were given in hospital.

Most statements are a medication history, which must neither raise a suspicion of infection nor count as treatment. But
some EHRs record what they give in no other way.
"""

from collections import defaultdict

from app.chart.chart import Encounter
from app.chart.doubts import Reason
from app.chart.periods import TreatmentEntry, infusion_periods
from app.chart.time import DAY, FOREVER
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import infusions
from app.sources.fhir.read.drug_use import DrugUseReader, is_home_category
from app.sources.fhir.read.elements import Span, UnusableError, codes_in, ends_of, start_and_end, status_of, target
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.products import Product, Products
from app.terminology.concepts import Drug

_NEVER_TAKEN = {"not-taken", "intended", "entered-in-error"}
_ENDED = {"completed", "stopped", "on-hold"}
_INFORMANTS = ("Patient/", "RelatedPerson/")


class StatementReader(DrugUseReader):
    """Adds to one patient's findings the drugs that only a statement records."""

    def __init__(self, findings: ChartFindings, visits: Visits, products: Products) -> None:
        super().__init__(findings, visits, products)
        self._infusions: dict[str, set[TreatmentEntry]] = defaultdict(set)  # by drug

    def read(self) -> None:
        """Read every statement. An infusion that administrations chart too keeps their rates and times."""
        self._findings.read_each(fhir.MedicationStatement, self._read_statement)
        for drug, entries in self._infusions.items():
            periods = infusion_periods(entries)
            self._findings.infusions[drug].update(
                TreatmentEntry(period, provisional=True, overrules=False) for period in periods
            )

    def _read_statement(self, statement: fhir.MedicationStatement) -> ReadOutcome:
        if status_of(statement) in _NEVER_TAKEN or is_home_category(statement.category):
            return ReadOutcome.IRRELEVANT
        if any(self._record.follow(dose, fhir.MedicationAdministration) for dose in statement.part_of):
            return ReadOutcome.IRRELEVANT
        product = self._products.of(statement)
        drug = product.drug
        if not (drug.is_antimicrobial or drug.is_vasoactive if drug else product.might_be):
            return ReadOutcome.IRRELEVANT
        if drug and drug.is_vasoactive and not self._is_intravenous_vasoactive(statement, product):
            return ReadOutcome.IRRELEVANT
        by_staff = self._was_given_by_staff(statement, drug)
        span = self._span_in_hospital(statement, drug, by_staff=by_staff)
        if span is None:
            return ReadOutcome.IRRELEVANT
        if drug is None:
            return self._doubt_drug(statement, product, statement.dosage, product.might_be, span)
        if not _began(statement):
            return self._doubt_time(Reason.NO_TIME, statement, drug, statement.dosage, span)
        try:
            start, end = start_and_end(statement.effective_date_time, statement.effective_period, self._zone)
        except UnusableError as error:
            return self._doubt_time(error.reason, statement, drug, statement.dosage, span)

        if drug.is_antimicrobial:
            self._add_antibiotic(statement, product, start, end, given=by_staff)
        elif entry := infusions.entry(_as_administration(statement), drug, product.per_ml, start, end):
            self._infusions[drug.name].add(entry)
        else:
            return ReadOutcome.IRRELEVANT
        return ReadOutcome.USED

    def _is_intravenous_vasoactive(self, statement: fhir.MedicationStatement, product: Product) -> bool:
        """Return False for an auto-injector, a decongestant or any other form that cannot be an infusion."""
        assert product.drug
        if product.local or self._route(statement.dosage) not in (None, "intravenous"):
            return False
        return not product.drug.bolus or self._was_given_by_staff(statement, product.drug)

    def _was_given_by_staff(self, statement: fhir.MedicationStatement, drug: Drug | None) -> bool:
        """Return True if the category, the route, a rate or the drug itself shows that it is no home medicine."""
        if "inpatient" in codes_in(statement.category) or (drug and drug.role == "vasopressor" and not drug.bolus):
            return True
        dosage = _first_dosage(statement)
        return self._route(statement.dosage) == "intravenous" or bool(dosage.rate_quantity or dosage.rate_ratio)

    def _span_in_hospital(
        self, statement: fhir.MedicationStatement, drug: Drug | None, *, by_staff: bool
    ) -> Span | None:
        """Return the time that a statement may cover, or None if the drug was not started in hospital."""
        first, last = self._findings.span(_began(statement))
        if first == -FOREVER:
            # With no start to go by, only a drug that staff give can be told from a medication history.
            encounters = self._recorded_in(statement) if by_staff else []
            if not encounters:
                return None
            first = encounters[0].start
            last = max(first, min(encounters[-1].end, self._findings.span(statement.date_asserted)[1]))
        elif not self._started_in_hospital(statement, drug, (first, last), by_staff=by_staff):
            return None
        ended = ends_of(statement.effective_period)[1]
        if ended or status_of(statement) not in _ENDED:
            last = max(last, min(self._findings.span(ended)[1], self._visits.admission_end(first)))
        return first, last

    def _recorded_in(self, statement: fhir.MedicationStatement) -> list[Encounter]:
        """Return the hospital encounters that a statement names, or else those under way when it was recorded."""
        asserted = self._findings.span(statement.date_asserted)
        return self._visits.named(statement.context) or (
            self._visits.during(asserted) if asserted[0] > -FOREVER else []
        )

    def _started_in_hospital(
        self, statement: fhir.MedicationStatement, drug: Drug | None, start: Span, *, by_staff: bool
    ) -> bool:
        """Return True if a drug was started in hospital, given the earliest and latest that its start can mean."""
        encounters = self._visits.during(start)
        if not by_staff:
            return bool(encounters) and encounters[0].start <= start[0] and not _is_reported_history(statement)
        # These need no Encounter: one may have been started in the ambulance, or before the patient was registered.
        return bool(encounters) or "inpatient" in codes_in(statement.category) or bool(drug and drug.is_vasoactive)

    def _add_antibiotic(
        self, statement: fhir.MedicationStatement, product: Product, start: float, end: float | None, *, given: bool
    ) -> None:
        """Add a dose if staff gave it. Otherwise add an order, which shows suspicion and completes no bundle step."""
        until = end or (start if status_of(statement) in _ENDED else start + DAY)
        known = max(start, self._findings.span(statement.date_asserted)[0])
        antibiotic = self._antibiotic(product, statement.dosage, [statement], start, until)
        self._findings.antibiotics.append(antibiotic._replace(known=known, given=given))


def _began(statement: fhir.MedicationStatement) -> str | None:
    return statement.effective_date_time or ends_of(statement.effective_period)[0]


def _is_reported_history(statement: fhir.MedicationStatement) -> bool:
    """Return True if the patient or a relative reported it, or it says only "is taking this now"."""
    dated_when_asked = _began(statement) == statement.date_asserted and status_of(statement) != "completed"
    return dated_when_asked or target(statement.information_source).startswith(_INFORMANTS)


def _first_dosage(statement: fhir.MedicationStatement) -> fhir.Dosage:
    """Return a statement's first amount or rate, in the form that an administration has."""
    for dosage in statement.dosage:
        for amounts in dosage.dose_and_rate:
            return fhir.Dosage(
                dose=amounts.dose_quantity, rate_quantity=amounts.rate_quantity, rate_ratio=amounts.rate_ratio
            )
    return fhir.Dosage()


def _as_administration(statement: fhir.MedicationStatement) -> fhir.MedicationAdministration:
    """Return the administration that says the same of an infusion's rate and whether it still runs."""
    status = status_of(statement)
    if status == "active":
        status = "in-progress"
    elif status == "stopped":
        status = "completed"  # the statement's time is when it ran, unlike that of an administration's stop
    return fhir.MedicationAdministration(
        status=status, effective_period=statement.effective_period, dosage=_first_dosage(statement)
    )
