"""What something with an unknown code might be, going by its name and unit. A guess may only raise a doubt."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from app.terminology.catalog import CARE, MEASUREMENTS
from app.terminology.concepts import Measurement
from app.terminology.units import Scale, is_known_unit, spelling
from app.terminology.vocabulary import VOCABULARY, Candidate, candidates, lookalike, words_of

FOREIGN_UNIT = re.compile("|".join(VOCABULARY["inference"]["foreign"]))

ScaleLookup = Callable[[Measurement, str], Scale | None]


@lru_cache(maxsize=8192)
def guess_concepts(names: Sequence[str], unit: str, scale: ScaleLookup) -> tuple[str, ...]:
    """Return the concepts that account best for the names, leaving out look-alikes and those of another unit."""
    context = frozenset[str]().union(*map(words_of, names))
    possible = [
        found for found in candidates(names) if not lookalike(found, context) and _agrees_with_unit(found, unit, scale)
    ]
    return tuple(dict.fromkeys(found.concept for found in possible if len(found.strange) == len(possible[0].strange)))


def _agrees_with_unit(candidate: Candidate, unit: str, scale: ScaleLookup) -> bool:
    """Return True if the unit supports this reading of the name.

    The better the unit bears a name out, the more of its words may go unexplained.
    """
    unexplained = len(candidate.strange)
    if care := CARE.get(candidate.concept):
        return not unit and (unexplained <= 1 if care.role == "culture" else care.role == "support" and not unexplained)
    if not spelling(unit):
        return not unexplained
    if scale(MEASUREMENTS[candidate.concept], unit):
        return unexplained <= 2
    return unexplained <= 1 and not is_known_unit(unit) and not FOREIGN_UNIT.search(spelling(unit))


@lru_cache(maxsize=4096)
def measurement_named(name: str, unit: str, scale: ScaleLookup) -> Measurement | None:
    """Return the one measurement that accounts for every word of a name. The unit tells a count from a percentage."""
    exact = [found for found in candidates([name]) if not found.strange and not lookalike(found, words_of(name))]
    best = {found.concept for found in exact if len(found.matched) == len(exact[0].matched)}
    if len(best) > 1 and unit:
        best = {concept for concept in best if concept in MEASUREMENTS and scale(MEASUREMENTS[concept], unit)}
    return MEASUREMENTS.get(best.pop()) if len(best) == 1 else None
