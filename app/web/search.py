"""Finding a bed by whatever someone types: its unit, its name, or the patient's name or number."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from app.polling.status import Bed

_APOSTROPHES = dict.fromkeys(map(ord, "'`\u00b4\u02bb\u02bc\u02b9\u2018\u2019\u201b\u2032"), " ")
# Letters that Unicode does not split into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_WORD = re.compile(r"[^\W\d_]+|\d+")
SHORTEST_PART_OF_A_NUMBER = 3  # characters


def matching(beds: Sequence[Bed], typed: str) -> list[Bed]:
    """Return the beds that the text finds, in their order.

    The strictest rule that finds any bed wins, so "MICU" is that unit and not Mr Micucci, and "Bed 1"
    is not Bed 10.
    """
    if not typed.strip():
        return list(beds)
    if words := words_of(typed):
        for matches in (_is_its_unit, _is_its_bed, _names_its_place, _describes):
            if found := [bed for bed in beds if matches(bed, words)]:
                return found
    return [bed for bed in beds if _contains(bed, typed.strip().casefold())]


@lru_cache(maxsize=65536)
def words_of(text: str | None) -> tuple[str, ...]:
    """Return words and numbers, without case, accents, punctuation or leading zeros."""
    decomposed = unicodedata.normalize("NFKD", (text or "").translate(_APOSTROPHES)).casefold()
    plain = "".join(char for char in decomposed if not unicodedata.combining(char)).translate(_PLAIN_LETTERS)
    return tuple(word.lstrip("0") or "0" for word in _WORD.findall(plain))


def _is_its_unit(bed: Bed, words: Sequence[str]) -> bool:
    return "".join(words) == "".join(words_of(bed.unit))


def _is_its_bed(bed: Bed, words: Sequence[str]) -> bool:
    unit, place = words_of(bed.unit), words_of(bed.place)
    return tuple(words) in (place, unit + place, place + unit)


def _names_its_place(bed: Bed, words: Sequence[str]) -> bool:
    return set(words) <= {*words_of(bed.unit), *words_of(bed.place)}


def _describes(bed: Bed, words: Sequence[str]) -> bool:
    """Return True if each word begins one of the bed's. A number must match in full, and one letter is an initial."""
    bed_words = {*words_of(bed.unit), *words_of(bed.place), *_name_words(bed.name or "")}
    given_names = words_of((bed.name or "").rpartition(",")[2])
    numbers = words_of(bed.record_number)

    def is_found(word: str) -> bool:
        if word in bed_words or word in numbers or (word == "mrn" and len(words) > 1):
            return True
        candidates = given_names if len(word) == 1 else bed_words
        return not word.isdigit() and any(candidate.startswith(word) for candidate in candidates)

    return all(map(is_found, words))


@lru_cache(maxsize=65536)
def _name_words(name: str) -> frozenset[str]:
    """Return a name's words, also run together (OBrien, vanderBerg) and with umlauts spelt out (Mueller)."""
    spellings = (name, unicodedata.normalize("NFC", name).casefold().translate(_SPELT_OUT))
    parts = [words_of(part) for spelling in spellings for part in spelling.split(",")]
    return frozenset("".join(words[first:]) for words in parts for first in range(len(words))).union(*parts)


def _contains(bed: Bed, text: str) -> bool:
    """Return True for part of a place or a number, or of a name in a script that has no spaces between words."""
    fields = [bed.unit, bed.place, None if text.isascii() else bed.name]
    if len(text) >= SHORTEST_PART_OF_A_NUMBER:
        fields += [bed.record_number, bed.patient_id]
    return text == bed.patient_id.casefold() or any(text in field.casefold() for field in fields if field)
