"""Proposes concepts for drugs, cultures and organ support that go by a short or a local name."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from app.check.code_usage import CodeUsage
from app.check.inventory import drug_uses, medication_of
from app.check.proposal import Proposal
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import names
from app.sources.fhir.read.record import PatientRecord
from app.terminology.catalog import CARE, DRUGS
from app.terminology.drug_names import SHORTEST_GUESS, SHORTEST_TRUNCATION, is_irrelevant
from app.terminology.lookup import Terminology
from app.terminology.text import words
from app.terminology.vocabulary import candidates, lookalike, skeleton, words_of

SHORTEST_SKELETON = 5  # letters of a name without its vowels
SIMILAR_SPELLING = 0.88  # difflib's ratio
# A formulary's mnemonics spell out a drug now and then; a system of names does so all the time.
FEWEST_DRUGS_NAMED, SMALLEST_SHARE_NAMED = 2, 0.05

_DRUG_WORDS = {
    name: drug.name for drug in DRUGS.values() if drug.role != "fluid" for name in (*drug.spellings, *drug.names)
}
_AMBIGUOUS = {name: drug.name for drug in DRUGS.values() for name in drug.ambiguous_names}
_SKELETONS = {skeleton(name): drug for name, drug in _DRUG_WORDS.items() if len(skeleton(name)) >= SHORTEST_SKELETON}


def name_systems(records: Sequence[PatientRecord], terminology: Terminology) -> dict[str, int]:
    """Find the code systems whose codes are drug names, and return how many of our drugs each one names."""
    values: set[tuple[str | None, str | int | None]] = set()
    for record in records:
        for use in drug_uses(record):
            medication = medication_of(use, record) or fhir.Medication()
            values.update((identifier.system, identifier.value) for identifier in medication.identifier)
            for coded in filter(None, (use.medication_codeable_concept, medication.code)):
                values.update(
                    (coding.system, coding.code) for coding in coded.coding if not (coding.display or coded.text)
                )
    drugs: dict[str, set[str]] = defaultdict(set)
    codes, codes_naming_a_drug = Counter[str](), Counter[str]()
    for system, value in values:
        if system and system not in terminology.name_systems:
            codes[system] += 1
            if drug := terminology.drug_named(str(value)):
                drugs[system].add(drug.name)
                codes_naming_a_drug[system] += 1
    return {
        system: len(named)
        for system, named in sorted(drugs.items())
        if len(named) >= FEWEST_DRUGS_NAMED and codes_naming_a_drug[system] >= SMALLEST_SHARE_NAMED * codes[system]
    }


def propose_drugs(usages: Sequence[CodeUsage], terminology: Terminology) -> list[Proposal]:
    """Return a proposal for each unidentified drug whose name or code is like one of ours."""
    proposals = []
    for usage in usages:
        if terminology.identify_drug((), usage.names).local:
            continue
        if best := min(_drugs_in(usage, terminology), key=lambda proposal: proposal.rank, default=None):
            # A formulary code hides its route: VANC125L is an oral liquid, and GENT3ES is an eye drop.
            proposals.append(best if names(usage.coded) else best.doubted("it has no name, only a code"))
    return proposals


def _drugs_in(usage: CodeUsage, terminology: Terminology) -> Iterator[Proposal]:
    """Yield a proposal for each of our drugs that a name, or one of its words, may stand for."""
    yield from (Proposal(usage, drug.name) for drug in map(terminology.drug_named, usage.names) if drug)
    for word in words(" ".join(usage.names)).split():
        if is_irrelevant(word):
            continue
        if word not in _AMBIGUOUS:
            yield from _spelt_like(usage, word)
        elif usage.with_rate >= usage.count / 2:
            yield Proposal(usage, _AMBIGUOUS[word])
        elif names(usage.coded) or usage.with_rate:  # as a bare code, LEVO50 is levothyroxine
            yield Proposal(usage, _AMBIGUOUS[word]).doubted("the short name is ambiguous, and it has no rate")
    if terminology.identify_drug((), usage.names).might_be == ("antibiotic",):
        yield Proposal(usage, "antibiotic").doubted("it is named like an antibiotic that we do not know")


def _spelt_like(usage: CodeUsage, word: str) -> Iterator[Proposal]:
    """Yield the drug whose name this word begins, spells without vowels, or nearly spells."""
    completions = {drug for name, drug in _DRUG_WORDS.items() if len(word) >= SHORTEST_GUESS and name.startswith(word)}
    if len(completions) == 1:
        proposal = Proposal(usage, completions.pop())
        yield proposal if len(word) >= SHORTEST_TRUNCATION else proposal.doubted("only the start of its name matches")
    elif word in _SKELETONS:
        yield Proposal(usage, _SKELETONS[word])
    elif len(word) >= SHORTEST_TRUNCATION:
        for name in get_close_matches(word, _DRUG_WORDS, n=1, cutoff=SIMILAR_SPELLING):
            yield Proposal(usage, _DRUG_WORDS[name]).doubted("it is spelt almost alike, as different drugs can be")


def propose_care(usages: Sequence[CodeUsage]) -> Iterator[Proposal]:
    """Yield a proposal for each order, procedure or specimen that is named like an item of care."""
    for usage in usages:
        found = [match for match in candidates(usage.names) if match.concept in CARE and match.concept != "gas_site"]
        billing = "icd" in (usage.system or "").lower()  # the chart reader skips these: they are coded after the stay
        if not found or len(found[0].strange) > 1 or billing:
            continue
        proposal = Proposal(usage, found[0].concept)
        if why := lookalike(found[0], frozenset().union(*map(words_of, usage.names))):
            yield proposal.turned_down(why)
        else:
            yield proposal.doubted("its name says more than the concept does") if found[0].strange else proposal
