"""msgspec messages in and out of FastAPI, and into its OpenAPI document."""

import asyncio
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from cds_hooks.errors import BadRequestError, TooLargeError

M = TypeVar("M", bound=msgspec.Struct)
MOST_VALUES = 50_000_000


async def read_body(request: Request, limit: int) -> bytes:
    """Refuses an oversized body before reading it, or as soon as it shows itself."""
    refusal = TooLargeError(f"The request body is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise refusal
    # A value takes two bytes to send and up to eighty to hold, so size alone does not bound memory.
    if size > 2 * MOST_VALUES and await asyncio.to_thread(sum, (it.count(b",") for it in chunks)) > MOST_VALUES:
        raise TooLargeError(f"The request body is over the limit of {MOST_VALUES:,} JSON values.")
    return b"".join(chunks)


async def read_message(request: Request, kind: type[M], limit: int = 2**21, *, if_it_fits: type[M] | None = None) -> M:
    """`if_it_fits` is a subclass that parses more of the message, to save going over a long one twice."""
    body = (await read_body(request, limit)).removeprefix(BOM_UTF8) or b"{}"

    def decode() -> M:
        if if_it_fits:
            with suppress(Exception):  # its faults are for whoever reads that part to judge
                return msgspec.json.decode(body, type=if_it_fits)
        return msgspec.json.decode(body, type=kind)

    try:
        return await asyncio.to_thread(decode) if len(body) > 2**22 else decode()  # else too long a pause for the loop
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequestError(f"This is not a valid {kind.__name__}: {error}") from None


def json_response(message: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(message), media_type="application/json")


def json_body(kind: type) -> dict[str, Any]:
    """An OpenAPI request body or response that refers to this message's schema by name."""
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}}
