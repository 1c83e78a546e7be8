"""Matches whole words and phrases in the names that a chart gives to things."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from app.terminology.catalog import WORDS

LONGEST_NAME = 1000  # characters; the rest of a longer text is not read

WordList = Literal[
    "not_systemic",
    "not_systemic_alone",
    "intravenous",
    "local_anesthetic",
    "oral",
    "prophylaxis",
    "infection",
    "taken_at_home",
    "another_pressure",
]

_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?|%")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d{1,2}(?!\d))|(?<=\b0),(?=\d)")
_BARE_DECIMAL_POINT = re.compile(r"(?<![\w.])\.(?=\d)")


def without_accents(text: str) -> str:
    """Return the text with accents dropped, and full-width and other variant characters in their plain forms."""
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


@lru_cache(maxsize=16384)
def words(text: str) -> str:
    """Return lower-case, unaccented words between single spaces, so that `in` tests for a whole word or phrase."""
    plain = without_accents(text[:LONGEST_NAME].casefold())
    plain = _BARE_DECIMAL_POINT.sub("0.", _DECIMAL_COMMA.sub(".", plain))
    return " " + " ".join(_WORD.findall(plain)) + " "


def phrases(names: Iterable[str]) -> tuple[str, ...]:
    """Return each name in the form that `words` gives."""
    return tuple(map(words, names))


def has_any(text: str, wanted: Iterable[str]) -> bool:
    """Return True if the text has one of the phrases. Both come from `words`."""
    return any(phrase in text for phrase in wanted)


WORD_LISTS = {kind: phrases(names) for kind, names in WORDS.items()}


def mentions(kind: WordList, texts: Iterable[str]) -> bool:
    """Return True if any of the texts has a word from one of the lists in data/phrases.toml."""
    return any(has_any(words(text), WORD_LISTS[kind]) for text in texts)
