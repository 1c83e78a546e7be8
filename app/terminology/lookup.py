"""Looks up the concepts that one site's codes and names mean. Every source reads through this."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, cast
from zoneinfo import ZoneInfo

import msgspec

from app.terminology.answers import read_answers
from app.terminology.catalog import CARE, DRUGS, MEASUREMENTS
from app.terminology.concepts import (
    CONCEPT_SYSTEM,
    LOINC,
    PLAIN_CODE,
    RXNORM,
    SNOMED,
    SYSTEM_ALIASES,
    Care,
    Code,
    Concept,
    Drug,
    Measurement,
    SystemCode,
)
from app.terminology.drugs import DrugDictionary, DrugMatch
from app.terminology.guesses import guess_concepts, measurement_named
from app.terminology.overlay import IGNORE, read_overlay
from app.terminology.roles import ARTERIAL_ONLY, PRESSURES
from app.terminology.text import WORD_LISTS, has_any, mentions, phrases, words
from app.terminology.units import Scale, scale_by_grammar, scales, spelling

__all__ = [
    "CONCEPTS",
    "CONCEPT_SYSTEM",
    "LOINC",
    "RXNORM",
    "SNOMED",
    "Meaning",
    "SystemCode",
    "Terminology",
    "mentions",
    "words",
]

CONCEPTS: dict[str, Concept] = {**MEASUREMENTS, **DRUGS, **CARE}

ChartedRoute = Literal["intravenous", "enteral", "injected", "local"]
SpecimenKind = Literal["arterial", "venous", "blood", "not_blood"]

_IRRELEVANT = Care(name="irrelevant", role="marker")


class Meaning(NamedTuple):
    """What a code stands for, and how its values are to be read."""

    concept: Concept
    code: Code

    @property
    def irrelevant(self) -> bool:
        """Return True for a code that is known but not read: a look-alike, or one that the site ignores."""
        return self.concept is _IRRELEVANT


class Terminology:
    """The standard codes and names with a site's overlays on top; a later overlay wins."""

    def __init__(self, overlays: Sequence[str] = ("mimic",), timezone: ZoneInfo | None = None) -> None:
        self.timezone = timezone  # of the site's times that have no zone
        self.codes: dict[SystemCode, Meaning] = {}
        self.name_systems: set[str] = set()
        self.public_systems: set[str] = set()
        self.bundle_limits: dict[str, float] = {}  # those that the overlays change
        self._lookalikes: set[SystemCode] = set()
        self._ignored: set[SystemCode] = set()
        self._general: set[SystemCode] = set()
        self._site_codes: set[SystemCode] = set()
        self._care_names = {name: phrases(care.names) for name, care in CARE.items()}
        self._scales = {name: scales(concept) for name, concept in MEASUREMENTS.items()}
        self._drugs = DrugDictionary()
        for concept in CONCEPTS.values():
            self._add_standard_codes(concept)
        for overlay in overlays:
            self._add_overlay(overlay)
        self.search_value = lru_cache(maxsize=16)(self._search_value)
        self.care_named = lru_cache(maxsize=8192)(self._care_named)
        self._contradicted_by = lru_cache(maxsize=8192)(self._name_contradicts)
        self._identified = lru_cache(maxsize=8192)(self._identify_drug)

    def meaning(self, codings: Iterable[SystemCode], names: Iterable[str] = ()) -> Meaning | None:
        """Return the most specific meaning of one thing's codings, or None if none of them is known.

        A look-alike vetoes the rest: "mean blood pressure" that is also "pulmonary artery mean" is not the MAP.
        Then the site's own codes come first, and general codes last. A standard code is also vetoed by a name that
        says it was measured somewhere else, as "Creatinine, urine" does.
        """
        codings = self._standardised(codings)
        known = [coding for coding in codings if coding in self.codes]
        only_ignored = not known and not self._ignored.isdisjoint(codings)
        if only_ignored or not self._lookalikes.isdisjoint(codings):
            return Meaning(_IRRELEVANT, PLAIN_CODE)
        if not known:
            return None
        best = min(known, key=self._specificity) if len(known) > 1 else known[0]
        meaning = self.codes[best]
        if best not in self._site_codes:
            for name in names:
                if self._contradicted_by(meaning.concept, name):
                    return Meaning(_IRRELEVANT, PLAIN_CODE)
        return meaning

    def guess(self, names: Iterable[str], unit: str | None = None) -> tuple[str, ...]:
        """Return the concepts that something with an unknown code might be. For doubts only, never for a value."""
        return guess_concepts(tuple(names), unit or "", self.scale)

    def measurement_named(self, name: str, unit: str = "") -> Measurement | None:
        """Return the measurement that a typed name ("Lactic Acid") means, if it can mean nothing else."""
        return measurement_named(name, unit, self.scale)

    def scale(self, concept: Measurement, unit: str) -> Scale | None:
        """Return the conversion from a unit into the concept's own, or None if it is no unit of the concept."""
        return self._scales[concept.name].get(spelling(unit)) or scale_by_grammar(concept, unit)

    def answers(
        self, concept: Measurement, codings: Iterable[SystemCode], texts: Iterable[str]
    ) -> list[tuple[Measurement, float]]:
        """Return the values that a coded or worded answer gives. Empty if it is not understood."""
        return list(read_answers(concept, tuple(codings), tuple(texts)))

    def care(self, role: str, codings: Iterable[SystemCode], names: Iterable[str]) -> Care | None:
        """Return the item of care that has this role: by a specific code, else by name, else by a general code."""
        coded = {
            coding: found.concept
            for coding in self._standardised(codings)
            if (found := self.codes.get(coding)) and isinstance(found.concept, Care) and found.concept.role == role
        }
        specific = (care for coding, care in coded.items() if coding not in self._general)
        named = (self.care_named(name, role) for name in names)
        return next(specific, None) or next(filter(None, named), None) or next(iter(coded.values()), None)

    def route(self, codings: Iterable[SystemCode], names: Iterable[str]) -> ChartedRoute | None:
        """Return how a drug was given. A local code, such as "IV", is read as a name too."""
        codings = list(codings)
        found = self.care("route", codings, [*names, *(code for _, code in codings if code)])
        return cast(ChartedRoute, found.name) if found else None

    def specimen(self, codings: Iterable[SystemCode], names: Iterable[str]) -> SpecimenKind | None:
        """Return what was sampled. Capillary blood counts as venous, and "blood" names no vessel."""
        codings, names = list(codings), list(names)
        material = self.care("specimen", codings, names)
        if material and material.name == "not_blood":
            return "not_blood"
        found = self.care("vessel", codings, names) or material
        return cast(SpecimenKind, found.name) if found else None

    def identify_drug(self, codings: Iterable[SystemCode], names: Iterable[str]) -> DrugMatch:
        """Return the drug that the codes and names of one product, with its ingredients, stand for."""
        codings = self._standardised(codings)
        coded_names = (code for system, code in codings if code and system in self.name_systems)
        return self._identified(codings, (*names, *coded_names))

    def drug_named(self, name: str) -> Drug | None:
        """Return the drug that a name stands for."""
        return self._identified((), (name,)).drug

    def codes_of(self, concepts: Iterable[str]) -> list[str]:
        """Return the concepts' codes as FHIR search tokens."""
        wanted = set(concepts)
        return [
            f"{system}|{code}"
            for (system, code), (concept, _) in self.codes.items()
            if concept.name in wanted and (system != CONCEPT_SYSTEM or system in concept.codes)
        ]

    def _search_value(self, concepts: frozenset[str]) -> str:
        """Return the value of a search's `code` parameter, with one code repeated without its system.

        The repeat is harmless, since the reader matches the codes again, and it makes the search faster.
        HAPI turns tokens that are all of one form into an SQL IN, for which its H2 database scans every patient's
        rows. Mixed forms become ORs, and among 84,000 Observations a search takes a three-hundredth of the time.
        """
        tokens = self.codes_of(concepts)
        return ",".join([*tokens, *(token.rpartition("|")[2] for token in tokens[:1])])

    def _standardised(self, codings: Iterable[SystemCode]) -> tuple[SystemCode, ...]:
        """Return the codings with each standard system's usual URI, unless the site has mapped them as sent."""
        return tuple(
            (system, code)
            if (system, code) in self.codes or (system, code) in self._ignored
            else (SYSTEM_ALIASES.get(system, system), code and code.strip())
            for system, code in codings
        )

    def _specificity(self, coding: SystemCode) -> tuple[bool, bool, bool, int]:
        """Return a sort key that puts first measurements, then the site's codes, then specific codes."""
        concept = self.codes[coding].concept
        index = concept.index if isinstance(concept, Measurement) else -1
        return index < 0, coding not in self._site_codes, coding in self._general, index

    def _name_contradicts(self, concept: Concept, name: str) -> bool:
        """Return True if a name puts a measurement in another fluid or vessel than the concept's own."""
        text = words(name)

        def says(this: str, and_not: str) -> bool:
            return self._is_called(CARE[this], text) and not self._is_called(CARE[and_not], text)

        if concept.name in PRESSURES:
            return mentions("another_pressure", [name])
        if concept.name in ARTERIAL_ONLY and says("venous", and_not="arterial"):
            return True
        return isinstance(concept, Measurement) and concept.laboratory and says("not_blood", and_not="blood")

    def _identify_drug(self, codings: tuple[SystemCode, ...], names: tuple[str, ...]) -> DrugMatch:
        concepts = [self.codes[coding].concept for coding in codings if coding in self.codes]
        coded = [concept for concept in concepts if isinstance(concept, Drug)]
        other_codings = [coding for coding in codings if coding not in self.codes and coding not in self._ignored]
        match = self._drugs.identify(coded, other_codings, names)
        if match.drug is None and not self._ignored.isdisjoint(codings):
            return DrugMatch(named=True, irrelevant=True)
        return match

    def _care_named(self, name: str, role: str) -> Care | None:
        text = words(name)
        return next((care for care in CARE.values() if care.role == role and self._is_called(care, text)), None)

    def _is_called(self, care: Care, text: str) -> bool:
        """Return True if a name, as `words` returns it, meets the rules of care.toml for an item of care."""
        if text in phrases(care.exact_names):
            return True
        found = [phrase for phrase in self._care_names[care.name] if phrase in text]
        if care.weak_names and not has_any(text, phrases(care.overruled_by)):
            found += [phrase for phrase in phrases(care.weak_names) if phrase in text]
        if not (found or any(f"{ending} " in text for ending in care.endings)):
            return False
        rest = text.replace(max(found, key=len), " | ") if found else text
        if has_any(rest, phrases(care.unless)):
            return False
        if care.role == "support" and has_any(rest, WORD_LISTS["not_performed"]):
            return False
        return not care.needs or has_any(text, phrases(care.needs))

    def _add(self, system: str, codes: Iterable[str | int | Code], concept: Concept) -> None:
        for code in map(_as_code, codes):
            self.codes[system, code.code] = Meaning(concept, code)

    def _add_standard_codes(self, concept: Concept) -> None:
        standard = {LOINC: concept.loinc, SNOMED: concept.snomed, RXNORM: concept.rxnorm}
        for system, codes in (standard | {CONCEPT_SYSTEM: [concept.name]} | concept.codes).items():
            self._add(system, codes, concept)
        self._lookalikes.update((LOINC, code) for code in concept.lookalikes)
        self._general.update((system, code) for code in concept.general for system in (LOINC, SNOMED))
        if isinstance(concept, Measurement):
            self._add(LOINC, [Code(code, vessel="unless-venous") for code in concept.loinc_unsited], concept)
            self._add(LOINC, [Code(code, factor=factor) for code, factor in concept.loinc_scaled.items()], concept)
            self._general.update((LOINC, code) for code in concept.loinc_unsited)

    def _add_overlay(self, name_or_path: str) -> None:
        overlay = read_overlay(name_or_path)
        for system, concepts in overlay.codes.items():
            for name, codes in concepts.items():
                codings = {(system, _as_code(code).code) for code in codes}
                self._lookalikes -= codings
                self._general -= codings
                if name == IGNORE:
                    self._ignored |= codings
                    for coding in codings:
                        self.codes.pop(coding, None)
                else:
                    self._ignored -= codings
                    self._site_codes |= codings
                    self._add(system, codes, CONCEPTS[name])
        for name, more in overlay.names.items():
            if name in DRUGS:
                self._drugs.add_site_names(DRUGS[name], more)
            else:
                self._care_names[name] += phrases(more)
        for name, units in overlay.units.items():
            self._scales[name] |= {spelling(unit): Scale(factor) for unit, factor in units.items()}
        self.bundle_limits |= msgspec.to_builtins(overlay.bundle)
        self.name_systems.update(overlay.name_systems)
        self.public_systems.update(overlay.public_systems)


def _as_code(code: str | int | Code) -> Code:
    return code if isinstance(code, Code) else Code(str(code))
