"""Which groups of data/diagnoses.toml a diagnosis belongs to."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from app.terminology.catalog import read_table
from app.terminology.concepts import SystemCode
from app.terminology.text import WORD_LISTS, has_any, phrases, words

_TABLE = read_table("diagnoses.toml")
_GROUPS = _TABLE["groups"]
_CODE_SET = {system: code_set for code_set, systems in _TABLE["systems"].items() for system in systems}
_PHRASES = {
    name: (phrases(group.get("names", ())), phrases(group.get("unless", ()))) for name, group in _GROUPS.items()
}


def groups_of(codings: Iterable[SystemCode], names: Iterable[str] = ()) -> frozenset[str]:
    """Return a diagnosis's groups, by its codes and by its names. "Rule out sepsis" is in none."""
    found = {group for system, code in codings for group in _coded_groups(system, code or "")}
    found.update(group for name in names for group in _named_groups(name))
    return frozenset(found.union(*(_GROUPS[group].get("implies", ()) for group in found)))


@lru_cache(maxsize=8192)
def _coded_groups(system: str | None, code: str) -> tuple[str, ...]:
    code_set = _CODE_SET.get(system)
    code = code.strip().replace(".", "").upper()
    if code_set == "snomed":
        return tuple(name for name, group in _GROUPS.items() if code in group.get("snomed", ()))
    covering = (name for first, last, name in _icd_ranges(code_set) if first <= code[: len(first)] <= last)
    return tuple(dict.fromkeys(covering))


@cache
def _icd_ranges(code_set: str | None) -> list[tuple[str, str, str]]:
    """Return the first and last prefix of each entry, such as "A41" or "A00-A05", with its group."""
    ranges = []
    for name, group in _GROUPS.items():
        for entry in group.get(code_set, ()):
            first, _, last = entry.replace(".", "").partition("-")
            ranges.append((first, last or first, name))
    return ranges


@lru_cache(maxsize=8192)
def _named_groups(name: str) -> tuple[str, ...]:
    # What a diagnosis is "without" is no part of it, and denies nothing before it.
    text = re.split(" (?:without|w o|not elsewhere|not otherwise|not specified) ", words(name))[0].rstrip() + " "
    if has_any(text, WORD_LISTS["uncertainty"]):
        return ()
    return tuple(
        group for group, (named, unless) in _PHRASES.items() if has_any(text, named) and not has_any(text, unless)
    )
