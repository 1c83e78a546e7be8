"""Finds drugs in a product's name, however the hospital spells it."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from app.terminology.catalog import DRUGS, read_table
from app.terminology.concepts import Drug
from app.terminology.text import phrases

SHORTEST_TRUNCATION = 7  # letters: "nitro" begins nitrofurantoin, and nitroglycerin too
SHORTEST_GUESS = 5
_LONGEST_GENERIC_NAME, _LONGEST_MISSPELLING = 25, 30
_SHORTEST_SUFFIX = 3  # of a compound word

# Letters that Europe's languages write differently in the same drug: ceftriaxone, keftriaksoni, ceftriakson.
_SAME_SOUND = (("ph", "f"), ("th", "t"), ("ch", "c"), ("ts", "c"), ("y", "i"), *((letter, "c") for letter in "kszx"))
_DOUBLED = re.compile(r"(.)\1+")
_INFLECTION = re.compile(r"(?:um|[aeio])$")


@lru_cache(maxsize=16384)
def folded(word: str) -> str:
    """Return one spelling for a generic name in English, German, Dutch, French, Spanish, Italian or Nordic use."""
    for written, sound in _SAME_SOUND:
        word = word.replace(written, sound)
    return _INFLECTION.sub("", _DOUBLED.sub(r"\1", word))


OTHER_WORDS = read_table("other_drugs.toml")
_IRRELEVANT = frozenset(map(folded, OTHER_WORDS["irrelevant"]))
_AS_WRITTEN = {spelling: drug for drug in DRUGS.values() for spelling in drug.spellings}
_GENERIC_NAMES = {folded(spelling): drug for spelling, drug in _AS_WRITTEN.items()}
_STEMS = {
    concept: tuple(tuple(map(folded, OTHER_WORDS[f"{concept}_{part}"])) for part in ("beginnings", "endings"))
    for concept in ("antibiotic", "vasopressor")
}
_AMBIGUOUS = {name: drug for drug in DRUGS.values() for name in drug.ambiguous_names}


class DrugNames:
    """An index of drugs by brand, abbreviation and generic name, to which a site can add."""

    def __init__(self) -> None:
        self._by_first_word: dict[str, list[tuple[str, Drug]]] = {}
        for drug in DRUGS.values():
            self.add(drug, drug.names)

    def add(self, drug: Drug, names: Iterable[str]) -> None:
        """Add names that count as whole words."""
        for phrase in filter(str.strip, phrases(names)):
            self._by_first_word.setdefault(phrase.split()[0], []).append((phrase, drug))

    def drugs_in(self, text: str) -> Iterator[Drug]:
        """Yield every drug and fluid that a name mentions, given the name as `words` returns it."""
        for word in text.split():
            yield from (drug for phrase, drug in self._by_first_word.get(word, ()) if phrase in text)
            if drug := _by_generic_name(word):
                yield drug


@lru_cache(maxsize=16384)
def _by_generic_name(word: str) -> Drug | None:
    """Find a drug by generic name: in any spelling, cut short ("ceftriax") or compounded ("Noradrenalinperfusor")."""
    spelling = folded(word)
    if spelling in _GENERIC_NAMES or len(word) < SHORTEST_TRUNCATION or spelling in _IRRELEVANT:
        return _GENERIC_NAMES.get(spelling)
    for length in range(min(len(spelling) - _SHORTEST_SUFFIX, _LONGEST_GENERIC_NAME), SHORTEST_TRUNCATION - 1, -1):
        if spelling[:length] in _GENERIC_NAMES:
            return _GENERIC_NAMES[spelling[:length]]
    begun = _drugs_beginning_with(word)
    return next(iter(begun)) if len(begun) == 1 else None


def is_irrelevant(word: str) -> bool:
    """Return True for the name of a drug that is known not to matter."""
    return folded(word) in _IRRELEVANT


@lru_cache(maxsize=16384)
def resembles(word: str, *, alone: bool) -> frozenset[str]:
    """Return "antibiotic" or "vasopressor" if an unknown word looks like one: by its stem, or as a misspelling.

    A short name or the start of a name ("epi", "ceftr") counts only if it stands `alone` in the name.
    """
    spelling = folded(word)
    if spelling in _IRRELEVANT:
        return frozenset()
    similar: set[Drug] = set()
    if alone and word in _AMBIGUOUS:
        similar.add(_AMBIGUOUS[word])
    if len(word) >= SHORTEST_TRUNCATION or (alone and len(word) >= SHORTEST_GUESS):
        similar |= _drugs_beginning_with(word)
    found = set()
    if SHORTEST_TRUNCATION <= len(word) <= _LONGEST_MISSPELLING:
        variants = [*_with_a_letter_dropped(spelling), *_with_a_letter_dropped(word)]
        similar.update(filter(None, map(_misspellings().get, variants)))
        found = {
            kind for kind, (starts, ends) in _STEMS.items() if spelling.startswith(starts) or spelling.endswith(ends)
        }
    found.update("antibiotic" for drug in similar if drug.is_antimicrobial and drug.role != "local_antibiotic")
    found.update("vasopressor" for drug in similar if drug.is_vasoactive)
    return frozenset(found)


def _drugs_beginning_with(word: str) -> set[Drug]:
    """Return the drugs with a name that begins with this word.

    Folding leaves too little of a short word: "phospho" would begin fosfomycin, and Fluzone fluconazole.
    """
    spelling, starts = folded(word), _drugs_by_beginning()
    return starts.get(word) or (starts.get(spelling, set()) if len(spelling) >= SHORTEST_TRUNCATION else set())


@cache
def _drugs_by_beginning() -> dict[str, set[Drug]]:
    begun: dict[str, set[Drug]] = {}
    for spelling, drug in (_AS_WRITTEN | _GENERIC_NAMES).items():
        for length in range(SHORTEST_GUESS, len(spelling)):
            begun.setdefault(spelling[:length], set()).add(drug)
    return begun


@cache
def _misspellings() -> dict[str, Drug]:
    """Return the drugs by each of their names with a letter dropped.

    Two words are one typing error apart if they are the same after each has lost at most one letter.
    """
    brands = {name: drug for drug in DRUGS.values() for name in drug.names if name.isalpha()}
    all_names = brands | _AS_WRITTEN | _GENERIC_NAMES
    names = {name: drug for name, drug in all_names.items() if len(name) >= SHORTEST_TRUNCATION}
    return {shorter: drug for name, drug in names.items() for shorter in _with_a_letter_dropped(name)}


def _with_a_letter_dropped(word: str) -> list[str]:
    """Return the word, and the word without each of its letters in turn."""
    return [word, *(word[:place] + word[place + 1 :] for place in range(len(word)))]
