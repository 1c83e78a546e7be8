"""FHIR's general-purpose data types, and what every resource has in common."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeVar

from msgspec import DecodeError, Raw, Struct, ValidationError, convert, json

T = TypeVar("T")


class Element(Struct, rename="camel", frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """The base of every class here: immutable, and with its fields in camel case in JSON."""


class Coding(Element, frozen=True):
    """One code in one code system. Some servers send a numeric code unquoted."""

    system: str | None = None
    code: str | int | None = None
    display: str | None = None


class CodeableConcept(Element, frozen=True):
    """One thing's codes in any number of systems, and its name."""

    coding: tuple[Coding, ...] = ()
    text: str | None = None


class Quantity(Element, frozen=True):
    """A number with its unit, as a UCUM `code` and in words. Some servers quote the number."""

    value: float | str | None = None
    comparator: str | None = None
    code: str | None = None
    unit: str | None = None


class Ratio(Element, frozen=True):
    """One quantity divided by another, such as a rate or a concentration."""

    numerator: Quantity | None = None
    denominator: Quantity | None = None


class Range(Element, frozen=True):
    """A lower and an upper limit, either of which may be absent."""

    low: Quantity | None = None
    high: Quantity | None = None


class Period(Element, frozen=True):
    """A start and an end, as they were written. An absent end means that it is still going on."""

    start: str | None = None
    end: str | None = None


class Reference(Element, frozen=True):
    """A pointer to another resource, with an optional name for it."""

    reference: str | None = None
    display: str | None = None


class Identifier(Element, frozen=True):
    """A business identifier, such as a record number or an accession number."""

    use: Any = None
    type: Any = None  # checked when it is read, as a Patient's `name` is
    system: str | None = None
    value: str | None = None


class Meta(Element, frozen=True):
    """A resource's version and tags."""

    version_id: str | None = None
    last_updated: str | None = None
    tag: tuple[Coding, ...] = ()


class SampledData(Element, frozen=True):
    """A monitor's evenly spaced samples. `period` is in milliseconds."""

    origin: Quantity
    period: float
    factor: float = 1
    dimensions: int = 1
    data: str = ""


class Extension(Element, frozen=True):
    """A field that a profile or a vendor has added."""

    url: str = ""
    value_coding: Coding | None = None
    value_quantity: Quantity | None = None
    extension: tuple[Extension, ...] = ()


class Resource(Element, frozen=True, tag_field="resourceType", tag=True):
    """The base of every resource. A subclass's name is its `resourceType`."""

    id: str | int | None = None
    meta: Meta | None = None


class Clinical(Resource, frozen=True):
    """A resource about one patient."""

    subject: Reference | None = None
    status: str | None = None


MALFORMED_CODE = CodeableConcept()  # compare with `is`


@lru_cache(maxsize=8192)
def parsed_code(text: bytes) -> CodeableConcept | None:
    """Parse a CodeableConcept, with a cache. Bad JSON gives MALFORMED_CODE."""
    try:
        return json.decode(text, type=CodeableConcept | None)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return MALFORMED_CODE


def parsed(text: Raw, expected: type[T]) -> T | None:
    """Return a field that was left unparsed, or None if it is absent or malformed."""
    try:
        return None if len(text) <= len("null") else json.decode(text, type=expected)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None


def checked(value: Any, expected: type[T]) -> T | None:
    """Return a field that was decoded as any JSON, in its proper type; None if it is absent or malformed."""
    try:
        return None if value is None else convert(value, expected)
    except ValidationError:
        return None
