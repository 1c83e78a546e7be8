"""What a prefetch value says about the data that it stands for."""

from enum import Enum

import msgspec
from msgspec import Raw


class PrefetchState(Enum):
    ABSENT = "not supplied: fetch it"
    NO_DATA = "null: the client has none"
    FAILED = "an OperationOutcome, or no resource at all: the client's query failed"
    PARTIAL = "a Bundle with further pages"
    COMPLETE = "a resource or a whole Bundle, which may be empty"


class _Link(msgspec.Struct):
    relation: str = ""


class _Head(msgspec.Struct, rename="camel"):
    resource_type: str
    link: list[_Link] = []


def prefetch_state(value: Raw | None) -> PrefetchState:
    """Of `request.prefetch.get(key)`."""
    if value is None:
        return PrefetchState.ABSENT
    try:
        head = msgspec.json.decode(value, type=_Head | None)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return PrefetchState.FAILED
    if head is None:
        return PrefetchState.NO_DATA
    if head.resource_type == "OperationOutcome":
        return PrefetchState.FAILED
    return PrefetchState.PARTIAL if any(link.relation == "next" for link in head.link) else PrefetchState.COMPLETE
