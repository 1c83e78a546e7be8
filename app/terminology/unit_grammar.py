"""Parses the units of the laboratory and the bedside: a power of ten, a prefix, a base, and what they are divided by.

General unit libraries read K/uL as kelvin and G/L as gauss, and hospitals do not keep to UCUM's case. So a unit may
have several readings (G/L is grams or billions a litre), and the concept decides between them.
"""

import re
from itertools import product
from typing import NamedTuple

from app.terminology.catalog import read_table

_TABLE = read_table("units.toml")
# A multiple: a power of ten (10*3, 10e9, or 103 once its superscript is lost), or a plain number.
_NUMBER = re.compile(r"[x*\u00d7]?(?:(?:10(?:\*\*|[*^e]|exp)|1?e)\+?(-?\d{1,2})|10(3|6|9|12)(?!\d)|(\d{1,10}))[.*]?")


class ParsedUnit(NamedTuple):
    """A unit as a multiple of base units: mg/dL is 0.01 of ("g", "l")."""

    size: float
    dimensions: tuple[str, ...]


def _terms() -> dict[str, list[tuple[float, str]]]:
    """Return the size and dimension of each meaning of each spelling, with every prefix that it may take."""
    terms: dict[str, list[tuple[float, str]]] = {}
    for dimension, spellings in _TABLE["prefixed"].items():
        for spelling, (prefix, size) in product(spellings, _TABLE["prefixes"].items()):
            terms.setdefault(prefix + spelling, []).append((size, dimension))
    for dimension, sizes in _TABLE["plain"].items():
        for spelling, size in sizes.items():
            terms.setdefault(spelling, []).append((size, dimension))
    return terms


_TERMS = _terms()


def parse_unit(unit: str) -> list[ParsedUnit]:
    """Return every way to read a unit, as `units.spelling` gives it. Empty if it has a part that is not understood."""
    unit = re.sub(r"[()]", "", _TABLE["irregular"].get(unit, unit)).replace("per", "/")
    amount, *divisors = unit.split("/")
    if not unit or len(divisors) > 2:
        return []
    found = [ParsedUnit(size, (dimension,)) for size, dimension in _term(amount)]
    for divisor in divisors:
        found = [
            ParsedUnit(so_far.size / size, (*so_far.dimensions, dimension))
            for so_far in found
            for size, dimension in _term(divisor)
        ]
    second_meaning = _TABLE["ambiguous"].get(unit)
    return found + parse_unit(second_meaning) if second_meaning else found


def _term(text: str) -> list[tuple[float, str]]:
    """Return the size and dimension of each meaning of one side of a slash, such as "10*3" or "100ml"."""
    multiple = 1.0
    if number := _NUMBER.match(text):
        exponent = number[1] or number[2]
        multiple = 10.0 ** int(exponent) if exponent else float(number[3])
        text = text[number.end() :]
    terms = _TERMS.get(text) or _TERMS.get(text.removesuffix("s")) or _TERMS.get(text.removesuffix("cells"), [])
    if multiple != 1:  # an amount per 24 hours is a day's total, not an hourly rate
        terms = [(size, dimension) for size, dimension in terms if dimension not in ("hour", "day")]
    return [(multiple * size, dimension) for size, dimension in terms if multiple]
