"""Fetches another server's short response, such as a key set, with a limit on its size."""

from contextlib import aclosing

import httpx

LONGEST_RESPONSE = 2**21  # bytes, after decompression


class ResponseTooLongError(httpx.HTTPError):
    """A response that should be short is over LONGEST_RESPONSE."""


async def fetch_short(
    http: httpx.AsyncClient, request: httpx.Request, auth: httpx.Auth | None = None
) -> httpx.Response:
    """Send a request, and return the response's status and body. Reading stops as soon as the body is too long."""
    body = bytearray()
    async with aclosing(await http.send(request, auth=auth, stream=True)) as response:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > LONGEST_RESPONSE:
                raise ResponseTooLongError(f"over the limit of {LONGEST_RESPONSE:,} bytes")
    return httpx.Response(response.status_code, content=bytes(body), request=request)
