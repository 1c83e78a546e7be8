"""msgspec messages in and out of FastAPI, and into its OpenAPI document."""

from typing import Any

import msgspec
from fastapi import Request, Response

from cds_hooks.errors import TooLargeError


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
    return b"".join(chunks)


def json_response(message: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(message), media_type="application/json")


def json_body(kind: type) -> dict[str, Any]:
    """An OpenAPI request body or response that refers to this message's schema by name."""
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}}
