"""What a code that the dictionary lacks might be. A guess raises a doubt, and never sets a value."""

import re
from contextlib import suppress

import numpy as np

from app.chart import doubts
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, codings, names
from app.sources.fhir.read.values import Valued, sampled, values_of
from app.terminology.catalog import CARE, MEASUREMENTS
from app.terminology.concepts import PLAIN_CODE
from app.terminology.lookup import LOINC, Terminology
from app.terminology.roles import DECISIVE
from app.terminology.text import has_any, phrases, words
from app.terminology.vocabulary import words_of

_RATE = re.compile(r"/\s*(min|h)", re.IGNORECASE)
_LOINC_NUMBER = re.compile(r"(\d{1,6})-(\d)")


def as_group(concept: str) -> str:
    """Return the name by which a doubt knows a concept: any kind of culture is just a culture."""
    return doubts.CULTURE if concept in CARE and CARE[concept].role == "culture" else concept


def guesses(code: fhir.CodeableConcept | None, terminology: Terminology, unit: str | None = None) -> list[str] | None:
    """Return the concepts that an unknown code might be: none if it is something else, and None if we cannot tell.

    A LOINC number says so even under the wrong system. One that we lack is something else, since the dictionary has
    each concept's whole family; but not if its check digit shows that it was mistyped.
    """
    numbers = [(LOINC, number.strip()) for _, number in codings(code) if _is_loinc_number(number.strip())]
    meaning = terminology.meaning(numbers) if numbers else None
    if meaning and not meaning.irrelevant:
        found = [meaning.concept.name]
    elif called := [name for name in names(code) if re.search(r"[^\W\d_]", name)]:
        found = [concept for concept in terminology.guess(called, unit) if not _ruled_out(concept, called)]
        if unit and _RATE.search(unit) and _names_a_vasopressor(called, terminology):
            found.append(doubts.VASOPRESSOR)  # a pump's rate, charted in a flowsheet
    else:
        return [] if numbers else None
    return list(dict.fromkeys(as_group(concept) for concept in found if concept != "screening_test"))


def _names_a_vasopressor(called: list[str], terminology: Terminology) -> bool:
    drug = terminology.identify_drug((), called).drug
    return drug is not None and drug.role == "vasopressor"


def names_a_blood_pressure(code: fhir.CodeableConcept | None, terminology: Terminology) -> bool:
    """Return True if an unknown code is called a blood pressure, and no goal or other look-alike of one."""
    return any(terminology.guess([f"systolic {name}"], "mmHg") for name in names(code) if "pressure" in words_of(name))


def _ruled_out(concept: str, called: list[str]) -> bool:
    """Return True if a name has words that deny an item of care, as "reflex to culture" does."""
    return concept in CARE and any(has_any(words(name), phrases(CARE[concept].unless)) for name in called)


def unit_of(part: Valued) -> str | None:
    """Return the unit that a value was sent in."""
    return (part.value_quantity.code or part.value_quantity.unit) if part.value_quantity else None


def concepts_that_fit(part: Valued, terminology: Terminology) -> list[str]:
    """Return what a nameless value could be: each decisive measurement that it would be a plausible value of."""
    concepts = []
    for name in DECISIVE:
        with suppress(UnusableError):
            if part.value_sampled_data:
                fits = not np.isnan(sampled(part.value_sampled_data, MEASUREMENTS[name], PLAIN_CODE, terminology)).all()
            else:
                fits = bool(values_of(part, MEASUREMENTS[name], PLAIN_CODE, terminology))
            if fits:
                concepts.append(name)
    return [*concepts, doubts.CULTURE] if part.value_codeable_concept or part.value_string else concepts


def _is_loinc_number(code: str) -> bool:
    """Return True if a code has LOINC's form and its check digit, which is Luhn's."""
    if not (parts := _LOINC_NUMBER.fullmatch(code)):
        return False
    weighted = (int(digit) * (1 if place % 2 else 2) for place, digit in enumerate(reversed(parts[1])))
    return -sum(sum(divmod(product, 10)) for product in weighted) % 10 == int(parts[2])
