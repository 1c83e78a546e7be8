"""Detects, without decoding it, that a batch's answer is the same as last time. Most polls bring nothing new."""

from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Raw, Struct

LONGEST_LOOKED_AT = 2**23  # bytes; more would be too long a pause for the event loop


class RepeatedResponseError(Exception):
    """Not a failure: it stops a fetch that could learn nothing."""


class _Link(Struct, gc=False):
    relation: str = ""


class _Entry(Struct, gc=False):
    resource: Raw = Raw(b"null")


class _Page(Struct, gc=False):
    resource_type: str = msgspec.field(name="resourceType")
    link: list[_Link] = []
    entry: list[_Entry] = []


class _Response(Struct, gc=False):
    status: str = ""


class _Answered(Struct, gc=False):
    resource: _Page
    response: _Response | None = None


class _Batch(Struct, gc=False):
    entry: list[_Answered]


_decode = msgspec.json.Decoder(_Batch).decode


class RepeatDetector:
    """Watches the requests of one fetch. `known` is the digest that the same fetch had last time."""

    def __init__(self, known: str | None) -> None:
        self._known = known
        self._digest: str | None = None
        self.requests = 0

    def look_at(self, answer: bytes) -> None:
        """Raise RepeatedResponseError if this is the fetch's first answer, and has the known digest."""
        if self.requests == 1:
            self._digest = _digest_of(answer) if len(answer) <= LONGEST_LOOKED_AT else None
            if self._digest and self._digest == self._known:
                raise RepeatedResponseError

    def digest_of_only_response(self) -> str | None:
        """Return the digest to give as `known` next time. A fetch that took more than one request has none."""
        return self._digest if self.requests == 1 else None


def _digest_of(answer: bytes) -> str | None:
    """Digest the resources alone, in any order: a Bundle's own id, time and links differ each time."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        digest = sha256()
        for answered in _decode(answer).entry:
            page, status = answered.resource, answered.response.status if answered.response else ""
            shape = page.resource_type, status, any(link.relation == "next" for link in page.link)
            digest.update(msgspec.json.encode(shape))
            digest.update(b"".join(sorted([bytes(entry.resource) for entry in page.entry])))
        return digest.hexdigest()[:40]
    return None
