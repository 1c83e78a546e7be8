"""JSON to resources, so that one bad entry never fails its Bundle."""

from typing import Any, get_args

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from app.errors import InputError
from app.sources.fhir.resources import AnyResource, Bundle, Element, Entry, Link, Reference, Unreadable


class _Head(Element, frozen=True):
    resource_type: str
    id: Any = None
    subject: Any = None


class _RawBundle(Element, frozen=True):
    link: tuple[Link, ...] = ()
    entry: list[Raw] | None = None


class _RawEntry(Element, frozen=True):
    full_url: str | None = None
    resource: Raw = Raw(b"null")


_resource: Decoder[AnyResource] = Decoder(AnyResource)
_entry = Decoder(Entry)
_head = Decoder(_Head)
_TYPES_WE_READ = {tag.lower(): tag for tag in (str(it.__struct_config__.tag) for it in get_args(AnyResource))}


def decode(text: bytes | Raw) -> AnyResource | None:
    """One resource, or None if it is of a type we do not read."""
    try:
        return _decode(text)
    except msgspec.ValidationError as error:
        raise InputError(f"This is JSON but not a FHIR resource: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"This is not valid UTF-8 JSON: {error}") from None


def _decode(text: bytes | Raw) -> AnyResource | None:
    try:
        return _resource.decode(text)
    except msgspec.ValidationError:
        head = _head.decode(text)
    if head.resource_type == "Bundle":
        bundle = msgspec.json.decode(text, type=_RawBundle)
        return Bundle(link=bundle.link, entry=tuple(map(_decode_entry, bundle.entry or ())))
    kind = _TYPES_WE_READ.get(head.resource_type.strip(" .").lower())
    if kind is None:
        return None
    subject = head.subject.get("reference") if isinstance(head.subject, dict) else None
    return Unreadable(
        kind=kind,
        id=head.id if isinstance(head.id, str) else None,
        subject=Reference(reference=subject) if isinstance(subject, str) else None,
    )


def _decode_entry(text: Raw) -> Entry:
    try:
        return _entry.decode(text)
    except msgspec.ValidationError:
        try:
            entry = msgspec.json.decode(text, type=_RawEntry)
            return Entry(full_url=entry.full_url, resource=_decode(entry.resource))
        except msgspec.ValidationError:
            return Entry(resource=Unreadable(kind="entry"))
