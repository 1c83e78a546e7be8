"""CLIF's categories, and the FHIR elements that its cells are restated as."""

import math
import re
import tomllib
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any

from app.chart.time import iso
from app.sources.clif.schema import UNREADABLE
from app.sources.fhir import resources as fhir
from app.terminology.lookup import CONCEPT_SYSTEM, words

CATEGORIES: dict[str, Any] = tomllib.loads(Path(__file__).with_name("categories.toml").read_text("utf-8"))
_YEAR_1, _YEAR_9999 = -62e9, 253e9  # the times that a datetime can hold


@lru_cache(maxsize=8192)
def category_key(text: str) -> str:
    """Return a category as `categories.toml` spells it: "High Flow NC" is high_flow_nc."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


@lru_cache(maxsize=8192)
def has_word(kind: str, text: str) -> bool:
    """Return True if the text has one of that kind of words, as `categories.toml` lists them."""
    spaced = words(text)
    return any(words(word) in spaced for word in CATEGORIES["words"][kind])


def site_coding(table: str, code: str, display: str | None = None) -> fhir.Coding:
    """Return a category or a name as a code of its table's own, which an overlay can map."""
    return fhir.Coding(system=f"urn:clif:{table}", code=code, display=display)


def concept_coding(concept: str) -> fhir.Coding:
    """Return the coding that names one of our concepts directly."""
    return fhir.Coding(system=CONCEPT_SYSTEM, code=concept)


@lru_cache(maxsize=4096)
def fhir_time(time: float) -> str | None:
    """Return a time as FHIR writes it. One that could not be read stays unreadable, for the reader to raise a doubt."""
    if math.isnan(time):
        return None
    return iso(time) if _YEAR_1 < time < _YEAR_9999 else "unreadable"


def fhir_number(number: float) -> float | str | None:
    """Return a number for a Quantity. One that could not be read becomes text, for the reader to raise a doubt."""
    if math.isnan(number):
        return None
    return "unreadable" if number == UNREADABLE else number
