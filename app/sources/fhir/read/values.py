"""Converts an Observation's value, in whatever shape it was sent, to a number in its concept's unit."""

import math
import re
from collections.abc import Sequence

import numpy as np

from app.chart.arrays import Floats
from app.chart.doubts import Reason
from app.chart.time import HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, codes_in, codings, names, number, status_of
from app.terminology import roles
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Code, Measurement
from app.terminology.lookup import Terminology
from app.terminology.units import COMPARATORS, VALUE_LIMITS, Number, Scale, canonical

Valued = fhir.Observation | fhir.Component
Reading = tuple[Measurement, float]

AWAITED = {"registered", "preliminary"}  # the statuses of a result that is not yet final
_MAX_SAMPLE_PERIOD_MS = 1000 * HOUR
_NUMBER = re.compile(r"\s*([<>]=?)?\s*(-?\d+(?:\.\d+)?|-?\.\d+)(?![\d,]|\.\d)\s*(.*)", re.DOTALL)
_BLOOD_PRESSURE = re.compile(r"\s*(\d{2,3})\s*/\s*(\d{2,3})\s*(?:mm ?hg)?\s*", re.IGNORECASE)
# Reasons for a missing value which mean that there is one, and we were not given it.
_KEPT_FROM_US = {"masked", "unsupported", "as-text", "positive-infinity", "negative-infinity"}


def values_of(part: Valued, concept: Measurement, code: Code, terminology: Terminology) -> list[Reading]:
    """Return a value with its concept: two where one answer says two things, and none if no value was sent."""
    quantity = part.value_quantity
    if quantity is None or quantity.value is None:
        texts = [part.value_string] if part.value_string else names(part.value_codeable_concept)
        if part.value_integer is not None:
            quantity = fhir.Quantity(value=part.value_integer)
        elif part.value_range:
            quantity = _worse_end(part.value_range, concept)
        elif not (texts or part.value_codeable_concept):
            return []
        elif answers := terminology.answers(concept, codings(part.value_codeable_concept), texts):
            return answers
        else:
            quantity = typed_quantity(texts[0] if texts else "", code)
    scale = checked_scale(concept, quantity, code.unit, terminology)
    value = converted(number(quantity), scale, quantity.comparator, concept, code)
    if math.isnan(value):
        raise UnusableError(Reason.IMPLAUSIBLE_VALUE)
    return [(concept, value)]


def is_unremarkable(part: Valued, concepts: Sequence[str], code: Code, terminology: Terminology) -> bool:
    """Return True if the value can be read as each of these concepts, and is a normal one for all of them."""
    try:
        for name in concepts:
            low, high = roles.UNREMARKABLE[name]
            found = values_of(part, MEASUREMENTS[name], code, terminology)
            if not (found and low <= found[0][1] <= high):
                return False
    except (KeyError, UnusableError):
        return False
    return bool(concepts)


def typed_blood_pressure(part: Valued) -> list[tuple[str, fhir.Component]]:
    """Return the systolic and diastolic parts of a pressure that is written as "120/80"; none for anything else."""
    found = _BLOOD_PRESSURE.fullmatch(part.value_string or "")
    if not found:
        return []
    return [
        (name, fhir.Component(value_quantity=fhir.Quantity(value=digits, unit="mmHg")))
        for name, digits in zip(("sbp", "dbp"), found.groups(), strict=True)
    ]


def has_value(part: Valued) -> bool:
    """Return True if a value was sent in any shape that we read."""
    shapes = (
        part.value_quantity,
        part.value_string,
        part.value_codeable_concept,
        part.value_range,
        part.value_sampled_data,
    )
    return any(shapes) or part.value_integer is not None


def may_lack_a_value(observation: fhir.Observation, part: Valued) -> bool:
    """Return True if the result is awaited, was never measured, or lies in other parts."""
    in_parts = part is observation and bool(observation.component or observation.has_member)
    return in_parts or status_of(observation) in AWAITED or _was_never_measured(part)


def _was_never_measured(part: Valued) -> bool:
    """Return True if the chart explains a missing value, and not by its being kept from us."""
    return part.data_absent_reason is not None and not codes_in(part.data_absent_reason) & _KEPT_FROM_US


def _worse_end(limits: fhir.Range, concept: Measurement) -> fhir.Quantity:
    """Return the one end that a range has, or else its worse end; its middle if neither end is worse."""
    low, high = (end if end and end.value is not None else None for end in (limits.low, limits.high))
    if low and high and (low.code, low.unit) == (high.code, high.unit):
        if concept.name in roles.WORSE_WHEN_LOW | roles.WORSE_WHEN_HIGH:
            return (min if concept.name in roles.WORSE_WHEN_LOW else max)(low, high, key=number)
        return fhir.Quantity(value=(number(low) + number(high)) / 2, code=low.code, unit=low.unit)
    if low and high:
        raise UnusableError(Reason.UNKNOWN_UNIT)
    if (end := low or high) is None:
        raise UnusableError(Reason.NOT_A_NUMBER)
    return end


def typed_quantity(text: str, code: Code) -> fhir.Quantity:
    """Read a result sent as text: "<0.2", "4.1 mmol/L". Where the site states the unit, what follows is a comment."""
    found = _NUMBER.fullmatch(text)
    if not found:
        raise UnusableError(Reason.NOT_A_NUMBER)
    comparator, digits, rest = found.groups()
    comment = code.unit and rest[:1] in (".", "*")
    return fhir.Quantity(value=digits, comparator=comparator, unit=None if comment else rest.strip())


def scale_of(
    concept: Measurement, quantity: fhir.Quantity, assumed: str | None, terminology: Terminology
) -> Scale | None:
    """Return the conversion from a quantity's unit. There is none if its code and its words name different units."""
    coded = terminology.scale(concept, quantity.code or quantity.unit or assumed or "")
    if not quantity.unit or quantity.unit == quantity.code:
        return coded
    worded = terminology.scale(concept, quantity.unit)
    return None if coded and worded and not math.isclose(coded.factor, worded.factor, rel_tol=0.01) else coded or worded


def checked_scale(
    concept: Measurement, quantity: fhir.Quantity, assumed: str | None, terminology: Terminology
) -> Scale:
    """Return the conversion from a quantity's unit, or raise UnusableError."""
    if quantity.comparator not in COMPARATORS:
        raise UnusableError(Reason.UNKNOWN_COMPARATOR)
    scale = scale_of(concept, quantity, assumed, terminology)
    if scale is None:
        raise UnusableError(Reason.UNKNOWN_UNIT if quantity.code or quantity.unit else Reason.NO_UNIT)
    return scale


def converted(value: Number, scale: Scale, comparator: str | None, concept: Measurement, code: Code) -> Number:
    """Return a value, or an array of them, in the concept's unit; NaN where it is implausible."""
    plain = canonical(VALUE_LIMITS[concept.index], value * abs(code.factor), scale)
    return (plain + COMPARATORS[comparator]) * math.copysign(1, code.factor)


def sampled(samples: fhir.SampledData, concept: Measurement, code: Code, terminology: Terminology) -> Floats:
    """Return a monitor's samples in the concept's unit; NaN where one is missing or implausible."""
    scale = checked_scale(concept, samples.origin, code.unit, terminology)
    if samples.dimensions != 1 or not (concept.beat_to_beat or 0 < samples.period <= _MAX_SAMPLE_PERIOD_MS):
        raise UnusableError(Reason.UNREADABLE_SAMPLES)
    try:
        # E, L and U mark an error, and values beyond the monitor's lower and upper limits.
        raw = np.array(re.sub(r"\b[ELU]\b", "nan", samples.data).split(), dtype=float)
    except ValueError:
        raise UnusableError(Reason.UNREADABLE_SAMPLES) from None
    with np.errstate(all="ignore"):
        return canonical(VALUE_LIMITS[concept.index], number(samples.origin) + samples.factor * raw, scale)
