"""Converts measurements and doses into the units that the service works in."""

import math
import re
import unicodedata
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Measurement
from app.terminology.unit_grammar import parse_unit

Number = TypeVar("Number", float, NDArray[np.float64])

# A value reported as "> 2" is stored this far above 2, so that it meets "above 2" and still prints as reported.
COMPARATOR_MARGIN = 1e-6
COMPARATORS = {None: 0.0, "": 0.0, "=": 0.0, "<=": 0.0, ">=": 0.0, "<": -COMPARATOR_MARGIN, ">": COMPARATOR_MARGIN}
_JUST_OVER_HALF = 0.5 + 1e-6  # so that a half rounds up even where floating point leaves it a little short

_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\{[^}]*\}|[\[\]\s°]|degrees?|deg|feu", ""),
        (r"mc(?=[gl]|mol)|[µμ]|micro", "u"),
        (r"^[x*\u00d7]?10[*^e]?(?=[39]/)", "10*"),
        (r"(hours?|hrs?)\b", "h"),
        (r"(minutes?|mins)\b", "min"),
        (r"\b(units?|iu)\b(?=/|$)", "u"),
    )
]


@lru_cache(maxsize=4096)
def spelling(unit: str) -> str:
    """Return one spelling for all the ways a unit is typed: mm[Hg] and mm Hg, mcg/kg/hour and ug/kg/h."""
    unit = unicodedata.normalize("NFKC", unit[:100]).lower()
    for pattern, plain in _SPELLINGS:
        unit = pattern.sub(plain, unit)
    return unit


class Scale(NamedTuple):
    """A conversion: add the offset, then multiply by the factor."""

    factor: float
    offset: float = 0


def scales(concept: Measurement) -> dict[str, Scale]:
    """Return the conversion from each unit that a concept lists into its own."""
    table = {concept.unit: 1.0, **concept.units}
    return {spelling(unit): Scale(*by) if isinstance(by, tuple) else Scale(by) for unit, by in table.items()}


@lru_cache(maxsize=4096)
def scale_by_grammar(concept: Measurement, unit: str) -> Scale | None:
    """Return the conversion from a multiple of any unit that the concept lists: mg/L by way of mg/dL."""
    for listed, scale in scales(concept).items():
        for known, given in product(parse_unit(listed)[:1], parse_unit(spelling(unit))):
            is_bare_number = given.dimensions == ("count",)
            if given.dimensions == known.dimensions and not scale.offset and not is_bare_number:
                return Scale(float(f"{scale.factor * given.size / known.size:.12g}"))
    return None


def is_known_unit(unit: str) -> bool:
    """Return True if the unit can be parsed, whatever it measures."""
    return bool(parse_unit(spelling(unit)))


class ValueLimits(NamedTuple):
    """A concept's plausible range and rounding. Each field is an array when many concepts are converted at once."""

    low: Any
    high: Any
    steps: Any  # values are rounded to this many steps per unit
    fraction_or_percent: Any

    def at(self, index: NDArray[np.int64]) -> "ValueLimits":
        """Return the limits of the concepts at these indices."""
        return ValueLimits(*(column[index] for column in self))


VALUE_LIMITS = [
    ValueLimits(*concept.range, 10**concept.decimals, concept.fraction_or_percent) for concept in MEASUREMENTS.values()
]
EACH_MEASUREMENT = ValueLimits(*map(np.array, zip(*VALUE_LIMITS, strict=True)))


def canonical(limits: ValueLimits, value: Number, scale: Scale) -> Number:
    """Return a value in the concept's unit and rounded; NaN if implausible. It is quick on one number too."""
    low, high, steps, fraction_or_percent = limits
    scaled: Any = (value + scale.offset) * scale.factor
    is_fraction = fraction_or_percent & (scaled <= 1)
    if isinstance(is_fraction, np.ndarray):
        scaled = np.where(is_fraction, scaled * 100, scaled)
    elif is_fraction:
        scaled *= 100
    rounded = (scaled * steps + _JUST_OVER_HALF) // 1 / steps
    plausible = (rounded >= low) & (rounded <= high)
    if isinstance(value, np.ndarray):
        return np.where(plausible, rounded, np.nan)
    return rounded if plausible else math.nan


_AMOUNTS = {
    "g": ("ug", 1e6),
    "mg": ("ug", 1e3),
    "ug": ("ug", 1.0),
    "ng": ("ug", 1e-3),
    "u": ("U", 1.0),
    "mu": ("U", 1e-3),
    "milliunits": ("U", 1e-3),
    "l": ("mL", 1e3),
    "ml": ("mL", 1.0),
    "cc": ("mL", 1.0),
}
_MINUTES = {"s": 1 / 60, "min": 1.0, "h": 60.0, "d": 1440.0, "day": 1440.0}


class Dose(NamedTuple):
    """An amount of drug or fluid in ug, U or mL, perhaps per kilogram and perhaps per minute."""

    value: float
    of: str  # "ug", "U" or "mL"
    per_kg: bool = False
    per_minute: bool = False


def dose(value: float, unit: str) -> Dose | None:
    """Convert a dose such as 8 mcg/min, 2.4 units/hour, 0.1 ug/(kg.min) or 500 mL. None for any other unit."""
    amount, *divisors = re.split(r"[/.]", re.sub(r"[()]", "", spelling(unit)))
    times = [divisor for divisor in divisors if divisor != "kg"]
    if amount not in _AMOUNTS or len(times) > 1 or (times and times[0] not in _MINUTES):
        return None
    of, factor = _AMOUNTS[amount]
    minutes = _MINUTES[times[0]] if times else 1
    return Dose(value * factor / minutes, of, per_kg="kg" in divisors, per_minute=bool(times))
