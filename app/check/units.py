"""Infers the unit of a code's values, from its label and from the values themselves."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats
from app.check.code_usage import CodeUsage
from app.check.inventory import KNOWN_UNITS
from app.check.proposal import Proposal
from app.check.results import UnitProblem
from app.check.wording import one_line
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Code, Measurement
from app.terminology.guesses import FOREIGN_UNIT
from app.terminology.lookup import Terminology
from app.terminology.units import VALUE_LIMITS, Scale, canonical, is_known_unit, scales, spelling
from app.terminology.vocabulary import VOCABULARY

FEWEST_TO_JUDGE = 10  # the median of fewer values may be one sick patient's
FITTING_SHARE = 0.8  # of the values must be possible, for a unit to fit them
UNUSUAL_SHARE = 0.95  # if this many are possible, an untypical median is only doubtful
# Fewer odd values than both of these are typing errors, not a wrong unit.
FEWEST_SUSPECTS, SMALLEST_SUSPECT_SHARE = 5, 0.02


class NamedUnit(NamedTuple):
    """A unit's usual spelling, and its conversion to the concept's own unit."""

    name: str
    scale: Scale


def _plausible(concept: Measurement, values: Floats, scale: Scale) -> Bools:
    return ~np.isnan(canonical(VALUE_LIMITS[concept.index], values, scale))


def fits(concept: Measurement, values: Floats, scale: Scale, *, strictly: bool = False) -> bool:
    """Return True if, in this unit, most of the values are possible and their median is typical.

    With few values the median is judged only if `strictly` is set.
    """
    read = canonical(VALUE_LIMITS[concept.index], values, scale)
    read = read[~np.isnan(read)]
    if len(read) < FITTING_SHARE * len(values):
        return False
    low, high = concept.typical or concept.range
    return (len(values) < FEWEST_TO_JUDGE and not strictly) or bool(low <= np.median(read) <= high)


def likely_unit(concept: Measurement, values: Floats) -> NamedUnit | None:
    """Return the unit in which these values are typical of the concept, or None unless there is exactly one."""
    known = scales(concept)
    named = {known[spelling(unit)]: unit for unit in reversed([concept.unit, *concept.units])}
    fitting = [NamedUnit(unit, scale) for scale, unit in named.items() if fits(concept, values, scale, strictly=True)]
    fitting = [unit for unit in fitting if unit.name not in VOCABULARY["inference"]["rare"]] or fitting
    return fitting[0] if len(fitting) == 1 else None


def with_units(proposal: Proposal, terminology: Terminology) -> Proposal:
    """Check a proposal against its code's units, and add the conversions that it needs.

    The commonest unit decides the verdict. A rarer unit is added only if it raises no doubt.
    """
    commonest, *rarer = proposal.usage.values
    proposal = _with_unit(proposal, commonest, terminology)
    for unit in rarer:
        if (extended := _with_unit(proposal, unit, terminology)).verdict == "proposed":
            proposal = extended
    return proposal


def with_unit_for_text(proposal: Proposal) -> Proposal:
    """Set the proposal's default unit if some results are typed as text, such as "<0.2. Haemolysed".

    Such a result can be read only if its code states the unit.
    """
    typed = any(re.match(r"\s*[<>]?=?\s*\d", text) for text in proposal.usage.answers)
    return (
        replace(proposal, unit=next(iter(proposal.usage.values)) or None) if typed and not proposal.unit else proposal
    )


def _with_unit(proposal: Proposal, unit: str, terminology: Terminology) -> Proposal:
    """Return the proposal, adjusted, doubted or turned down by the values that are labelled with one unit."""
    concept = MEASUREMENTS[proposal.concept]
    values = proposal.usage.values[unit] * np.sign(proposal.factor)
    stated, spelt = terminology.scale(concept, unit), spelling(unit)
    if stated and fits(concept, values, stated):
        return proposal
    if not stated and spelt and (spelt in KNOWN_UNITS or is_known_unit(unit) or FOREIGN_UNIT.search(spelt)):
        return proposal.turned_down(f"{one_line(unit, 20)} is not a unit of it")
    if not (likely := likely_unit(concept, values)):
        possible = stated and _plausible(concept, values, stated).mean() >= UNUSUAL_SHARE
        return proposal.doubted("its values are unusual") if possible else proposal.turned_down("its values do not fit")

    name, scale = likely
    if stated:
        factor = 1 if stated.offset or scale.offset else scale.factor / stated.factor
        return replace(proposal, factor=proposal.factor * factor).doubted(f"its values look like {name}")
    if not spelt:
        return replace(proposal, unit=name, why=f"some or all values have no unit, and fit {name}")
    if scale.offset:
        return proposal.doubted(f"its unit looks like {name}, which an overlay cannot add: have it sent as [degF]")
    return replace(
        proposal, units=proposal.units | {unit: scale.factor}, why=f"{one_line(unit, 20)} is taken as {name}"
    )


def wrong_units(usage: CodeUsage, concept: Measurement, code: Code, terminology: Terminology) -> Iterator[UnitProblem]:
    """Yield a problem for each unit of a mapped code that its values contradict."""
    for unit, charted in usage.values.items():
        scale = terminology.scale(concept, unit or code.unit or "")
        values = charted * abs(code.factor)
        if not scale or code.factor < 0:
            continue
        plausible = _plausible(concept, values, scale)
        suspects = values[~plausible] if fits(concept, values, scale) else values
        likely = likely_unit(concept, suspects) if len(suspects) else None
        are_many = len(suspects) >= min(FEWEST_SUSPECTS, SMALLEST_SUSPECT_SHARE * len(values))
        if likely and likely.scale != scale and are_many:
            yield unit_problem(usage, concept, unit, len(suspects), likely.name)
        elif len(suspects) >= FEWEST_TO_JUDGE and plausible.mean() < FITTING_SHARE:
            yield unit_problem(usage, concept, unit, int((~plausible).sum()), "no unit that we know")


def unit_problem(usage: CodeUsage, concept: Measurement, unit: str, count: int, looks_like: str | None) -> UnitProblem:
    """Return the finding about `count` of a code's values, with the hospital's text made safe to print."""
    return UnitProblem(concept.name, one_line(usage.code or ""), one_line(unit), count, looks_like)
