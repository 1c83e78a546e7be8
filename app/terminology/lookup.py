"""From a code or a name to a concept, at one site."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from app.terminology.catalog import CARE, DRUGS, MEASUREMENTS, WORDS
from app.terminology.concepts import Care, Code, Concept, Drug, Measurement
from app.terminology.overlay import IGNORE, read_overlay
from app.terminology.units import Scale, scales, spelling

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
ATC = "http://www.whocc.no/atc"

CONCEPTS: dict[str, Concept] = {**MEASUREMENTS, **DRUGS, **CARE}

SystemCode = tuple[str | None, str | None]


class Meaning(NamedTuple):
    concept: Concept
    code: Code


def words(text: str) -> str:
    """Lower-case words between single spaces, so that `in` tests for a whole word or phrase."""
    return " " + " ".join(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?|%", text.lower())) + " "


def _phrases(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(words(name) for name in names)


def _has(text: str, phrases: Iterable[str]) -> bool:
    return any(phrase in text for phrase in phrases)


_WORDS = {kind: _phrases(names) for kind, names in WORDS.items()}


def mentions(kind: Literal["not_systemic", "oral", "prophylaxis", "infection"], texts: Iterable[str]) -> bool:
    return any(_has(words(text), _WORDS[kind]) for text in texts)


class Terminology:
    """The standard codes with a site's overlays on top; a later overlay wins."""

    def __init__(self, overlays: Sequence[str] = ("mimic",)) -> None:
        self.codes: dict[SystemCode, Meaning] = {}
        self.name_systems: set[str] = set()
        self.public_systems: set[str] = set()
        self._names = {name: _phrases(concept.names) for name, concept in CONCEPTS.items()}
        self._scales = {name: scales(concept) for name, concept in MEASUREMENTS.items()}
        for concept in CONCEPTS.values():
            self._add_standard_codes(concept)
        for overlay in overlays:
            self._add_overlay(overlay)
        self.drug_named = lru_cache(maxsize=8192)(self._drug_named)
        self.search_value = lru_cache(maxsize=16)(self._search_value)
        self.care_named = lru_cache(maxsize=8192)(self._care_named)

    def scale(self, concept: Measurement, unit: str) -> Scale | None:
        return self._scales[concept.name].get(spelling(unit))

    def _search_value(self, concepts: frozenset[str]) -> str:
        """With one code repeated without its system, which is harmless, since we match the codes again ourselves.

        HAPI turns tokens that are all of one form into an SQL IN, for which its H2 database scans every patient's
        rows. Mixed forms become ORs, and among 84,000 Observations a search takes a three-hundredth of the time.
        """
        tokens = self.codes_of(concepts)
        return ",".join([*tokens, *(it.rpartition("|")[2] for it in tokens[:1])])

    def codes_of(self, concepts: Iterable[str]) -> list[str]:
        """As FHIR search tokens."""
        wanted = set(concepts)
        return [f"{system}|{code}" for (system, code), it in self.codes.items() if it.concept.name in wanted]

    def _drug_named(self, name: str) -> Drug | None:
        text = words(name)
        return next((drug for drug in DRUGS.values() if _has(text, self._names[drug.name])), None)

    def _care_named(self, name: str, role: str) -> Care | None:
        text = words(name)
        for care in CARE.values():
            named = care.role == role and _has(text, self._names[care.name])
            if named and (not care.needs or _has(text, _phrases(care.needs))) and not _has(text, _phrases(care.unless)):
                return care
        return None

    def _add(self, system: str, codes: Iterable[str | int | Code], concept: Concept) -> None:
        for code in map(_as_code, codes):
            self.codes[system, code.code] = Meaning(concept, code)

    def _add_standard_codes(self, concept: Concept) -> None:
        standard = {LOINC: concept.loinc, SNOMED: concept.snomed, RXNORM: concept.rxnorm, ATC: concept.atc}
        for system, codes in (standard | concept.codes).items():
            self._add(system, codes, concept)
        if isinstance(concept, Measurement):
            self._add(LOINC, [Code(code, vessel="unless-venous") for code in concept.loinc_unsited], concept)
            self._add(LOINC, [Code(code, factor=-1) for code in concept.loinc_negated], concept)
            self._add(LOINC, [Code(code, factor=2) for code in concept.loinc_doubled], concept)

    def _add_overlay(self, name_or_path: str) -> None:
        overlay = read_overlay(name_or_path)
        for system, concepts in overlay.codes.items():
            for name, codes in concepts.items():
                if name == IGNORE:
                    for code in codes:
                        self.codes.pop((system, _as_code(code).code), None)
                else:
                    self._add(system, codes, CONCEPTS[name])
        for name, more in overlay.names.items():
            self._names[name] += _phrases(more)
        for name, units in overlay.units.items():
            self._scales[name] |= {spelling(unit): Scale(factor) for unit, factor in units.items()}
        self.name_systems.update(overlay.name_systems)
        self.public_systems.update(overlay.public_systems)


def _as_code(code: str | int | Code) -> Code:
    return code if isinstance(code, Code) else Code(str(code))
