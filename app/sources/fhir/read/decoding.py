"""Decodes JSON into resources, so that one bad entry never fails its Bundle."""

from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, get_args

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from app.errors import InputError
from app.sources.fhir.limits import MAX_ENTRIES, MAX_NESTING, too_deep, too_many_entries
from app.sources.fhir.resources import AnyResource, Bundle, Element, Entry, Link, Reference, Salvageable, Unreadable


class _Head(Element, frozen=True):
    """The fields that say what a resource is and whose, however malformed the rest."""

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
_salvageable: Decoder[Salvageable] = Decoder(Salvageable)
_fields = Decoder(dict[str, Raw])
_entry = Decoder(Entry)
_raw_entry = Decoder(_RawEntry)
_head = Decoder(_Head)
_TYPE_NAMES = [str(struct.__struct_config__.tag) for struct in get_args(AnyResource)]
_TYPES_WE_READ = {name.lower(): name for name in _TYPE_NAMES}
_LONGEST_TYPE_NAME = 64
_MAX_SALVAGED_FIELDS = 64  # of a malformed resource, since each is tried by itself


def decode(text: bytes | Raw, max_entries: float = MAX_ENTRIES) -> AnyResource | None:
    """Return one resource, or None if it is of a type we do not read."""
    try:
        try:
            resource: AnyResource | None = _resource.decode(text)
        except msgspec.ValidationError:
            resource = _SlowDecoder(max_entries).salvage(text, 0)
    except msgspec.ValidationError as error:
        raise InputError(f"This is JSON but not a FHIR resource: {error}") from None
    except RecursionError:
        raise too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"This is not valid UTF-8 JSON: {error}") from None
    if isinstance(resource, Bundle) and entries_in(resource) > max_entries:
        raise too_many_entries()
    return resource


def entries_in(bundle: Bundle, depth: int = 1) -> int:
    """Count a Bundle's entries, with those of the Bundles inside it."""
    if depth > MAX_NESTING:
        raise too_deep()
    inner = [entry.resource for entry in bundle.entry if type(entry.resource) is Bundle]
    return len(bundle.entry) + sum(entries_in(nested, depth + 1) for nested in inner)


@lru_cache(maxsize=512)
def _type_meant(name: str) -> str | None:
    """Return the type that a name is or misspells; None for one we do not read, and "entry" if it is no type at all."""
    close = get_close_matches(name.strip(" .").lower(), _TYPES_WE_READ, n=1, cutoff=0.9)
    if close:
        return _TYPES_WE_READ[close[0]]
    return None if name.isascii() and name.isalpha() else "entry"


def _without_bad_fields(text: bytes | Raw, kind: str) -> Salvageable | None:
    """Return a malformed resource without the fields that spoil it."""
    fields = _fields.decode(text)
    if len(fields) > _MAX_SALVAGED_FIELDS:
        return None
    good_fields: dict[str, object] = {}
    for name, value in fields.items():
        with suppress(msgspec.ValidationError):
            _salvageable.decode(msgspec.json.encode({name: value, "resourceType": kind}))
            good_fields[name] = value
    with suppress(msgspec.ValidationError):
        return _salvageable.decode(msgspec.json.encode(good_fields | {"resourceType": kind}))
    return None


class _SlowDecoder:
    """Decodes entry by entry what does not parse at once. That is slow, so it checks the limits as it goes."""

    def __init__(self, max_entries: float) -> None:
        self._entries_left = max_entries

    def resource(self, text: bytes | Raw, depth: int) -> AnyResource | None:
        """Decode a resource, or else salvage it."""
        try:
            return _resource.decode(text)
        except msgspec.ValidationError:
            return self.salvage(text, depth)

    def salvage(self, text: bytes | Raw, depth: int) -> AnyResource | None:
        """Return whatever can be read of a resource that does not parse."""
        head = _head.decode(text)
        if head.resource_type == "Bundle":
            return self._bundle(text, depth + 1)
        kind = _type_meant(head.resource_type[:_LONGEST_TYPE_NAME])
        if kind is None:
            return None
        subject = head.subject.get("reference") if isinstance(head.subject, dict) else None
        return Unreadable(
            kind=kind,
            id=head.id if isinstance(head.id, str) else None,
            subject=Reference(reference=subject) if isinstance(subject, str) else None,
            remains=_without_bad_fields(text, kind),
        )

    def _bundle(self, text: bytes | Raw, depth: int) -> Bundle:
        if depth > MAX_NESTING:
            raise too_deep()
        bundle = msgspec.json.decode(text, type=_RawBundle)
        entries = bundle.entry or []
        self._entries_left -= len(entries)
        if self._entries_left < 0:
            raise too_many_entries()
        return Bundle(link=bundle.link, entry=tuple(self._entry(entry, depth) for entry in entries))

    def _entry(self, text: Raw, depth: int) -> Entry:
        try:
            return _entry.decode(text)
        except msgspec.ValidationError:
            pass
        try:
            entry = _raw_entry.decode(text)
            return Entry(full_url=entry.full_url, resource=self.resource(entry.resource, depth))
        except msgspec.ValidationError:
            return Entry(resource=Unreadable(kind="entry"))
