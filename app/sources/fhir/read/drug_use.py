"""What the readers of orders, dispenses, doses and statements share: a drug's route, its purpose and its doubts."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from app.chart import doubts
from app.chart.chart import Antibiotic, Purpose, Route
from app.chart.doubts import Reason
from app.chart.time import DAY
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.conditions import groups, is_untrue
from app.sources.fhir.read.elements import Span, codes_in, codings, names
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.names import one_line
from app.sources.fhir.read.products import Product, Products
from app.terminology.concepts import Drug
from app.terminology.lookup import mentions

Instructions = Sequence[fhir.Dosage | fhir.DosageInstruction]

HOME_CATEGORIES = {"community", "discharge", "patientspecified"}
_ORDER_OUTLASTED_BY = DAY  # a dose may be charted this long after its order has ended
_INDICATION = re.compile(r"\bindications?\s*:\s*([^.;\n]{1,100})", re.IGNORECASE)  # within an order's directions


class StatedPurpose(NamedTuple):
    """Why a drug is given, and the infection that it treats if the chart names one."""

    purpose: Purpose
    indication: str = ""


class DrugUseReader:
    """The base of the readers of each type of resource that says a drug was ordered or given."""

    def __init__(self, findings: ChartFindings, visits: Visits, products: Products) -> None:
        self._findings, self._visits, self._products = findings, visits, products
        self._record, self._terminology, self._zone = findings.record, findings.terminology, findings.zone
        self._routes: dict[fhir.CodeableConcept, str | None] = {}

    def _antibiotic(
        self,
        product: Product,
        instructions: Instructions,
        uses: Sequence[fhir.MedicationUse],
        time: float,
        until: float,
    ) -> Antibiotic:
        """Return an order for the product, known from its own time."""
        assert product.drug
        stated_route = self._route(instructions)
        route: Route = "enteral" if stated_route == "enteral" or product.oral else "parenteral"
        if product.local or stated_route == "local":
            route = "local"
        purpose, indication = self._purpose(uses, instructions)
        return Antibiotic(
            time=time,
            known=time,
            until=max(time, until),
            drug=product.drug.name,
            given=False,
            route=route,
            reason=purpose,
            indication=indication,
        )

    def _doubt_drug(
        self, use: fhir.MedicationUse, product: Product, instructions: Instructions, might_be: Sequence[str], span: Span
    ) -> ReadOutcome:
        """Doubt a drug that we cannot identify, unless its route shows that it is nothing we look for."""
        route = self._route(instructions)
        if product.local or route == "local":
            return ReadOutcome.IRRELEVANT
        may_be_intravenous = route in (None, "intravenous") and not product.oral
        concepts = [concept for concept in might_be if may_be_intravenous or concept != doubts.VASOPRESSOR]
        if not concepts:
            return ReadOutcome.IRRELEVANT
        if doubts.ANTIBIOTIC in concepts and self._treats_an_infection(use, instructions):
            concepts.append(doubts.INFECTION)
        reason = Reason.MISSING_MEDICATION if product.unresolved else Reason.UNKNOWN_DRUG
        return self._findings.doubt(reason, concepts, span, detail=type(use).__name__)

    def _doubt_time(
        self, reason: Reason, use: fhir.MedicationUse, drug: Drug, instructions: Instructions, span: Span
    ) -> ReadOutcome:
        """Doubt a known drug whose time cannot be used."""
        if not drug.is_antimicrobial:
            concepts = [doubts.VASOPRESSOR if drug.is_vasoactive else drug.name]
        elif self._treats_an_infection(use, instructions):
            concepts = [doubts.ANTIBIOTIC, doubts.INFECTION]
        else:
            concepts = [doubts.ANTIBIOTIC]
        return self._findings.doubt(reason, concepts, span, detail=type(use).__name__)

    def _treats_an_infection(self, use: fhir.MedicationUse, instructions: Instructions) -> bool:
        return self._purpose([use], instructions).purpose == "treatment"

    def _purpose(self, uses: Sequence[fhir.MedicationUse], instructions: Instructions) -> StatedPurpose:
        """Return why a drug is given, according to the first of these resources that says."""
        directions = [instruction.text for instruction in instructions if instruction.text]
        for use in uses:
            reasons = self._reasons(use)
            if mentions("prophylaxis", [*(name for reason in reasons for name in names(reason)), *directions]):
                return StatedPurpose("prophylaxis")
            for reason in reasons:
                if "named_infection" in groups(reason) or mentions("infection", names(reason)):
                    return StatedPurpose("treatment", one_line(next(iter(names(reason)), "")) or "")
        for indication in filter(None, map(_INDICATION.search, directions)):
            if "named_infection" in groups(fhir.CodeableConcept(text=indication[1])):
                return StatedPurpose("treatment", one_line(indication[1]) or "")
        return StatedPurpose("unstated")

    def _reasons(self, use: fhir.MedicationUse) -> list[fhir.CodeableConcept]:
        """Return the reasons that a resource gives, and the Conditions that it refers to as reasons."""
        reasons = list(use.reason_code)
        for reference in use.reason_reference:
            condition = self._record.follow(reference, fhir.Condition)
            if condition is None:
                reasons.append(fhir.CodeableConcept(text=reference.display))
            elif condition.code and not is_untrue(condition):
                reasons.append(condition.code)
        return reasons

    def _route(self, instructions: Instructions) -> str | None:
        """Return the first route in the instructions that we understand."""
        for route in filter(None, (instruction.route for instruction in instructions)):
            if route not in self._routes:
                self._routes[route] = self._terminology.route(codings(route), names(route))
            if found := self._routes[route]:
                return found
        return None


def is_home_category(*categories: fhir.CodeableConcept | None) -> bool:
    """Return True if a category's code or words say that a drug is taken at home."""
    in_words = (name for category in categories for name in names(category))
    return bool(codes_in(*categories) & HOME_CATEGORIES) or mentions("taken_at_home", in_words)


def with_order_purposes(antibiotics: Iterable[Antibiotic]) -> list[Antibiotic]:
    """Return the antibiotics sorted. A dose that states no purpose takes that of the drug's latest current order."""
    latest_order: dict[str, Antibiotic] = {}  # by drug
    result = set()
    for antibiotic in sorted(antibiotics, key=lambda use: (use.known, use.given, use.reason == "treatment", use)):
        order = latest_order.get(antibiotic.drug)
        if not antibiotic.given:
            latest_order[antibiotic.drug] = antibiotic
        elif antibiotic.reason == "unstated" and order and antibiotic.time <= order.until + _ORDER_OUTLASTED_BY:
            antibiotic = antibiotic._replace(reason=order.reason, indication=order.indication)
        result.add(antibiotic)
    return sorted(result)
