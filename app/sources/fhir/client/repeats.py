"""Detects, without decoding it, that a batch's response is the same as last time. Most polls bring nothing new."""

from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Raw, Struct

MAX_DIGESTED_BYTES = 8 * 2**20  # more would be too long a pause for the event loop
_DIGEST_LENGTH = 40


class RepeatedResponseError(Exception):
    """Stops a fetch whose response is the same as last time. It is not a failure."""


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


class _BatchEntry(Struct, gc=False):
    resource: _Page
    response: _Response | None = None


class _Batch(Struct, gc=False):
    entry: list[_BatchEntry]


_decode = msgspec.json.Decoder(_Batch).decode


class RepeatDetector:
    """Watches the requests of one fetch. `known` is the digest that the same fetch had last time."""

    def __init__(self, known: str | None) -> None:
        self._known = known
        self._digest: str | None = None
        self._requests = 0

    def count_request(self) -> None:
        """Note that the fetch is making one more request."""
        self._requests += 1

    def check(self, body: bytes) -> None:
        """Raise RepeatedResponseError if this is the fetch's first response, and has the known digest."""
        if self._requests == 1:
            self._digest = _digest_of(body) if len(body) <= MAX_DIGESTED_BYTES else None
            if self._digest and self._digest == self._known:
                raise RepeatedResponseError

    def digest_of_only_response(self) -> str | None:
        """Return the digest to give as `known` next time. A fetch that took more than one request has none."""
        return self._digest if self._requests == 1 else None


def _digest_of(body: bytes) -> str | None:
    """Digest the resources alone, in any order: a Bundle's own id, time and links differ each time."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        digest = sha256()
        for search in _decode(body).entry:
            page = search.resource
            status = search.response.status if search.response else ""
            shape = page.resource_type, status, any(link.relation == "next" for link in page.link)
            digest.update(msgspec.json.encode(shape))
            digest.update(b"".join(sorted([bytes(entry.resource) for entry in page.entry])))
        return digest.hexdigest()[:_DIGEST_LENGTH]
    return None
