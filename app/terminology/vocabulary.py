"""Reduces a hospital's name for a flowsheet row or a test to plain words, and finds the concepts that it might be."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, convert

from app.terminology.catalog import CARE, MEASUREMENTS, read_table
from app.terminology.text import without_accents

Words = frozenset[str]

MAX_STRANGE_WORDS = 4
_LONGEST_NAME = 200  # characters
_SHORTEST_ABBREVIATION = 3  # letters
_SHORTEST_MISSPELLING, _MIN_SIMILARITY = 7, 0.87
_UNIT = re.compile(r"\b(?:[mukiμ]|mc)?(?:g|mol|eq|u)\s*/\s*[dmuμ]?l\b|(?:/|\bper\b)\s*min\b|\b10[*^e]\d+/\w+", re.I)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")


class Lookalike(Struct, frozen=True, forbid_unknown_fields=True):
    """A kind of row that is named like a concept and is something else."""

    why: str
    words: str
    of: list[str] = []
    categories: str = ""


class Candidate(NamedTuple):
    """A concept that a name might mean."""

    concept: str
    matched: Words
    others: Words  # the words that the concept does not account for

    @property
    def strange(self) -> Words:
        """Return the name's words that are neither part of the concept nor filler."""
        return self.others - FILLER


VOCABULARY = read_table("words.toml")
_WORDINGS = {name: concept.wording for name, concept in (MEASUREMENTS | CARE).items() if concept.wording}
LOOKALIKES = convert(VOCABULARY["lookalikes"], list[Lookalike])
FILLER = frozenset([*VOCABULARY["filler"].split(), "poc"])

_NAMES = {concept: [frozenset(name.split()) for name in wording.names] for concept, wording in _WORDINGS.items()}
_OWN_WORDS = {
    concept: frozenset(wording.also.split()).union(*_NAMES[concept]) for concept, wording in _WORDINGS.items()
}
_NAMING = {word for names in _NAMES.values() for name in names for word in name}
_QUALIFIERS = {word for wording in _WORDINGS.values() for word in f"{wording.also} {wording.unless}".split()}
_LOOKALIKE_WORDS = {word for kind in LOOKALIKES for word in kind.words.split()}
# Each spelling that we know, with the plain words that it stands for.
_MEANS = {word: (word,) for word in sorted({*FILLER, *_NAMING, *_QUALIFIERS, *_LOOKALIKE_WORDS})} | {
    spelling: tuple(word.split()) for word, others in VOCABULARY["spellings"].items() for spelling in others.split()
}


def skeleton(word: str) -> str:
    """Return a word as someone short of space writes it: platelet is pltlt."""
    return re.sub(r"(.)\1", r"\1", word[0] + re.sub("[aeiou]", "", word[1:]))


_SKELETONS = {skeleton(word): means for word, means in reversed(_MEANS.items()) if len(word) > 3}
_SORTED_WORDS = sorted(_MEANS)


@lru_cache(maxsize=16384)
def words_of(name: str) -> Words:
    """Return the plain words of a name, with abbreviations spelt out and any unit dropped."""
    unaccented = without_accents(name[:_LONGEST_NAME])
    tokens = re.findall(r"[^\W_]+", _UNIT.sub(" ", unaccented))
    return frozenset(word for token in _rejoined(tokens) for word in _plain_words(token))


def _rejoined(tokens: list[str]) -> Iterator[str]:
    """Yield the tokens, joining pairs that make one known word, such as "Pa O2" or "non invasive"."""
    while tokens:
        pair = "".join(tokens[:2]).lower()
        joins = len(tokens) > 1 and pair in _MEANS and pair not in FILLER
        yield pair if joins else tokens[0]
        tokens = tokens[2 if joins else 1 :]


@lru_cache(maxsize=16384)
def _plain_words(token: str) -> tuple[str, ...]:
    """Return the plain words that one token of a name stands for; the token itself if it is not understood."""
    word = token.lower()
    if word in _MEANS:
        return _MEANS[word]
    if word.isdecimal():
        return ()
    if len(parts := _CAMEL_CASE_BREAK.split(token)) > 1:
        return tuple(plain for part in _rejoined(parts) for plain in _plain_words(part))
    return _shortened(word) or _run_together(word) or _misspelt(word) or (word,)


def _shortened(word: str) -> tuple[str, ...]:
    """Return the meaning of a word that is cut short (CREATIN) or has no vowels (PLTLT), if it has only one."""
    if len(word) < _SHORTEST_ABBREVIATION:
        return ()
    first, stop = bisect_left(_SORTED_WORDS, word), bisect_left(_SORTED_WORDS, word + chr(sys.maxunicode))
    meanings = {_MEANS[completed] for completed in _SORTED_WORDS[first:stop]}
    if len(meanings) > 1 and len(word) > _SHORTEST_ABBREVIATION:
        meanings = {meaning for meaning in meanings if _NAMING.issuperset(meaning)}  # prefer a concept's own name
    if len(meanings) == 1:
        return meanings.pop()
    return () if re.search("[aeiou]", word[1:]) else _SKELETONS.get(skeleton(word), ())


def _run_together(word: str, pieces: int = 4) -> tuple[str, ...]:
    """Split a word that is several run together, such as NIBPMEAN or TEMP2.

    A single letter may only end it, or begin it before a long word.
    """
    if word in _MEANS or word.isdecimal():
        return _MEANS.get(word, ())
    for cut in range(len(word) - 1, 0, -1) if pieces > 1 else ():
        head, tail = word[:cut], word[cut:]
        too_short = (cut == 1 and (len(tail) < 4 or tail not in _MEANS)) or (len(word) < 4 and tail.isalpha())
        if head not in _MEANS or too_short or (len(tail) == 2 and tail in FILLER):
            continue
        if (rest := _run_together(tail, pieces - 1)) or tail.isdecimal():
            return _MEANS[head] + rest
    return ()


def _misspelt(word: str) -> tuple[str, ...]:
    """Return the meaning of the known word that a long word is closest to, if one is close enough."""
    same_initial = [known for known in _MEANS if known[0] == word[0]] if len(word) >= _SHORTEST_MISSPELLING else []
    return next((_MEANS[known] for known in get_close_matches(word, same_initial, n=1, cutoff=_MIN_SIMILARITY)), ())


def candidates(names: Iterable[str]) -> list[Candidate]:
    """Return the concepts that the names might mean: first those that account for the most, then the most specific."""
    found = [
        Candidate(concept, name, words - _OWN_WORDS[concept])
        for words in map(words_of, names)
        for concept, known in _NAMES.items()
        for name in known
        if name <= words
    ]
    near = (candidate for candidate in found if len(candidate.strange) <= MAX_STRANGE_WORDS)
    return sorted(near, key=lambda candidate: (len(candidate.strange), -len(candidate.matched)))


def lookalike(candidate: Candidate, context: Words, category: Words = frozenset()) -> str | None:
    """Return why a row with these words, in its names or its specimen's, is not this concept; None if it may be."""
    wording = _WORDINGS[candidate.concept]
    words = context - candidate.matched - set(wording.also.split())
    for kind in LOOKALIKES:
        applies = not kind.of or candidate.concept in kind.of
        if applies and not (words.isdisjoint(kind.words.split()) and category.isdisjoint(kind.categories.split())):
            return kind.why
    other = min(words.intersection(wording.unless.split()), default=None)
    return other and f'"{other}" makes it something else'
