"""Which drug a product is, from all of its codes and names together."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from app.terminology.catalog import DRUGS, read_table
from app.terminology.concepts import ATC, RXNORM, Drug, SystemCode
from app.terminology.drug_names import OTHER_WORDS, DrugNames, is_irrelevant, resembles
from app.terminology.text import has_any, mentions, phrases, words

ANY_DRUG = ("antibiotic", "vasopressor")

_ORDER = {drug: place for place, drug in enumerate(DRUGS.values())}
_COMBINATIONS = [drug for drug in DRUGS.values() if drug.base]
_BY_ATC = {code: drug for drug in DRUGS.values() for code in drug.atc}
_ATC_CLASSES = {kind: tuple(prefixes) for kind, prefixes in OTHER_WORDS["atc"].items()}
_ATC_LEVEL_LENGTHS = (7, 5, 4, 3)  # from one substance to a therapeutic group
_ATC_CODE = re.compile(r"[A-Z]\d\d(?:[A-Z]{1,2}|[A-Z]{2}\d\d)?")
_UNINFORMATIVE = frozenset([*OTHER_WORDS["placeholders"], *OTHER_WORDS["forms_and_units"]])
_PART_OF_A_FLUID = frozenset([*OTHER_WORDS["forms_and_units"], *OTHER_WORDS["additives"], *OTHER_WORDS["sugars"]])
_FLUID_NAMES = phrases(name for drug in DRUGS.values() if drug.role == "fluid" for name in drug.names)
_OTHER_STRENGTHS = phrases(OTHER_WORDS["other_strengths"])
_SUGARS = phrases(OTHER_WORDS["sugars"])
_DILUENTS = phrases(OTHER_WORDS["diluents"])
_OTHER_CLASSES = phrases(OTHER_WORDS["classes_named_after_a_vasopressor"])
_PERCENT = re.compile(r"([\d.]+) %")
_AMOUNT_OF_A_DRUG = re.compile(r"\d (?:mg|mcg|ug|g|gm|grams?|units?|mmol) (?!ml |l )")


class DrugMatch(NamedTuple):
    """What is known of a product."""

    drug: Drug | None = None
    named: bool = False  # it is something, even if nothing that we look for
    local: bool = False  # it does not reach the circulation
    oral: bool = False
    irrelevant: bool = False  # it is known not to matter
    might_be: tuple[str, ...] = ()  # of ANY_DRUG, for a doubt: it is nameless, or looks like a drug that matters


class _Coded(NamedTuple):
    """What an RxNorm or ATC code says of a product."""

    drug: Drug | None
    form: str = ""  # "oral", "local" or "irrelevant"


class DrugDictionary:
    """Identifies products. A diluent never outranks its drug, and an unknown code never hides a known name."""

    def __init__(self) -> None:
        self._names = DrugNames()
        self._site_fluids: tuple[str, ...] = ()

    def add_site_names(self, drug: Drug, names: Iterable[str]) -> None:
        """Add a site's own names for a drug."""
        self._names.add(drug, names)
        if drug.role == "fluid":
            self._site_fluids += phrases(names)

    def identify(self, mapped: Sequence[Drug], codings: Sequence[SystemCode], names: Sequence[str]) -> DrugMatch:
        """Return what a product is, given the drugs that some of its codes are `mapped` to and its other codings."""
        coded = [found for system, code in codings if (found := _standard_product(system, code or ""))]
        forms = {found.form for found in coded}
        by_code = [*mapped, *(found.drug for found in coded if found.drug)]
        texts = [_without_other_classes(words(name)) for name in names]
        by_name = [drug for text in texts for drug in self._names.drugs_in(text)]
        drug = min([*by_code, *by_name], key=_rank, default=None)
        local = "local" in forms or _is_local(drug, texts)
        oral = "oral" in forms or (mentions("oral", texts) and not mentions("intravenous", texts))
        if drug and drug.role != "fluid":
            local |= oral and not drug.is_antimicrobial  # a phenylephrine tablet is no vasopressor
            return DrugMatch(_with_partner(drug, texts), named=True, local=local, oral=oral or drug.oral_only)

        # What is left is a fluid, a drug that does not matter, or something unknown that may resemble one that does.
        informative = {word for text in texts for word in _without_fluids(text).split() if _is_informative(word)}
        irrelevant = any(map(is_irrelevant, informative))
        resembled = {concept for word in informative for concept in resembles(word, alone=len(informative) == 1)}
        if resembled and "local" not in forms and not _is_local(None, texts):
            return DrugMatch(named=True, oral=oral, might_be=tuple(sorted(resembled)))
        if drug and not irrelevant:
            vouched_for = drug in mapped or any(has_any(text, self._site_fluids) for text in texts)
            if vouched_for or _is_resuscitation_fluid(drug, texts, coded=drug in by_code):
                return DrugMatch(drug, named=True, local=local or oral, oral=oral)
        if irrelevant or local or "irrelevant" in forms:
            return DrugMatch(named=True, local=local, oral=oral, irrelevant=True)
        # A name in another script is one that we cannot read, and so no name.
        if drug or any(word.isascii() for word in informative) or any(has_any(text, _DILUENTS) for text in texts):
            return DrugMatch(named=True, oral=oral)
        return DrugMatch(oral=oral, might_be=ANY_DRUG)


def _is_local(drug: Drug | None, texts: list[str]) -> bool:
    """Return True if the names say that the product does not reach the circulation."""
    if mentions("not_systemic", texts):
        return True
    if drug and drug.role == "vasopressor" and drug.bolus and mentions("local_anesthetic", texts):
        return True
    is_a_dose = mentions("intravenous", texts) or any(map(_AMOUNT_OF_A_DRUG.search, texts))
    if is_a_dose and not (drug and drug.role == "fluid"):  # saline is flushed into a vein too
        return False
    return mentions("not_systemic_alone", map(_without_site_of_infection, texts))


def _rank(drug: Drug) -> tuple[bool, bool, bool, int]:
    """Return a sort key that puts a product's main drug first.

    A fluid is what the others are mixed in. A named drug says more than its class.
    """
    is_class = drug.generic and drug.is_antimicrobial
    return drug.role == "fluid", drug.role != "local_antibiotic", is_class, _ORDER[drug]


def _with_partner(drug: Drug, texts: list[str]) -> Drug:
    """Return the combination that the names show a drug to be part of, as tazobactam does; or else the drug."""
    for combination in _COMBINATIONS:
        if combination.base == drug.name and any(has_any(text, phrases(combination.partner)) for text in texts):
            return combination
    return drug


def _is_informative(word: str) -> bool:
    return word not in _UNINFORMATIVE and word.isalpha() and len(word) > 1


def _without_site_of_infection(text: str) -> str:
    """Remove phrases such as "ear infection", so that a drug for one is not taken for an ear drop."""
    return re.sub(r"\w+ infections? ", "", text)


def _without_other_classes(text: str) -> str:
    """Replace phrases such as "angiotensin II receptor", so that losartan is not taken for a vasopressor."""
    for phrase in _OTHER_CLASSES:
        text = text.replace(phrase, " class ")
    return text


def _without_fluids(text: str) -> str:
    """Replace each fluid's name by "|"."""
    for phrase in _FLUID_NAMES:
        text = text.replace(phrase, " | ")
    return text


def _is_resuscitation_fluid(fluid: Drug, texts: list[str], *, coded: bool) -> bool:
    """Return False for another strength of saline, and for a fluid that only carries a drug."""
    if fluid.name == "crystalloid" and any(map(_is_other_strength, texts)):
        return False
    for text in map(_without_fluids, texts):
        carried, found, solvent = text.rpartition(" in ")  # each fluid's name is now a "|"
        others = [word for word in text.split() if _is_informative(word) and word not in _PART_OF_A_FLUID]
        dissolved = found and "|" in solvent and "|" not in carried and not set(carried.split()).isdisjoint(others)
        dosed = fluid.name == "crystalloid" and not coded and others and _AMOUNT_OF_A_DRUG.search(text)
        if dissolved or dosed:
            return False
    return True


def _is_other_strength(text: str) -> bool:
    """Return True if the text names a strength other than 0.9%, unless the percentage is a sugar's."""
    percentages = _PERCENT.findall(text)
    unexplained = percentages and " 0.9" not in text and not has_any(text, _SUGARS)
    return has_any(text, _OTHER_STRENGTHS) or bool(unexplained)


def _standard_product(system: str | None, code: str) -> _Coded | None:
    """Return what an RxNorm or ATC code says of a product, or None if it says nothing."""
    if system == RXNORM:
        return _rxnorm_products().get(code)
    code = code.upper()
    if system != ATC or not _ATC_CODE.fullmatch(code):
        return None
    for length in _ATC_LEVEL_LENGTHS:
        if drug := _BY_ATC.get(code[:length]):
            return _Coded(drug)
    if code.startswith(_ATC_CLASSES["undecided"]):
        return None
    return _Coded(None, next((form for form in ("local", "oral") if code.startswith(_ATC_CLASSES[form])), "irrelevant"))


@cache
def _rxnorm_products() -> dict[str, _Coded]:
    """Return every product by its code. The file is read on first use, since many hospitals send no RxNorm."""
    products: dict[str, _Coded] = {}
    for name, forms in read_table("rxnorm.toml").items():
        for form, codes in forms.items():
            products |= dict.fromkeys(codes.split(), _Coded(DRUGS.get(name), form))
    return products
