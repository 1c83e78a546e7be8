"""Reads and writes msgspec messages in FastAPI routes, and refers to them in the OpenAPI document."""

import asyncio
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from cds_hooks.bodies import BodyReader
from cds_hooks.errors import BadRequestError

M = TypeVar("M", bound=msgspec.Struct)
LONGEST_MESSAGE = 2**21  # bytes, for anything but a hook call
LONGEST_PARSED_AT_ONCE = 2**22  # bytes; a longer body would be too long a pause for the event loop


async def read_body(request: Request, limit: int = LONGEST_MESSAGE) -> bytes:
    """Read a request body of up to `limit` bytes."""
    async with BodyReader(limit).read(request) as body:
        return body


async def read_message(request: Request, kind: type[M]) -> M:
    """Read a request body of up to 2 MiB, and parse it as `kind`."""
    return await parse_message(await read_body(request), kind)


async def parse_message(body: bytes, kind: type[M], *, try_first: type[M] | None = None) -> M:
    """Parse a body as `kind`, or as the subclass `try_first` if it fits, which saves parsing a long one twice."""
    body = body.removeprefix(BOM_UTF8) or b"{}"

    def decode() -> M:
        if try_first:
            with suppress(Exception):  # the handler judges the faults in the parts that `kind` leaves unparsed
                return msgspec.json.decode(body, type=try_first)
        return msgspec.json.decode(body, type=kind)

    try:
        return await asyncio.to_thread(decode) if len(body) > LONGEST_PARSED_AT_ONCE else decode()
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequestError(f"This is not a valid {kind.__name__}: {error}") from None


def json_response(message: msgspec.Struct) -> Response:
    """Return a 200 response with this message as its JSON body."""
    return Response(msgspec.json.encode(message), media_type="application/json")


def json_body(kind: type) -> dict[str, Any]:
    """Return an OpenAPI request body or response that refers to this message's schema by name."""
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}}
