import asyncio
import gzip

import httpx
import pytest

from cds_hooks.responses import LONGEST_RESPONSE, ResponseTooLongError, fetch_short


def fetch_gzipped(body):
    """Fetch this body from a mock transport that compresses it."""

    def respond(_):
        return httpx.Response(404, headers={"Content-Encoding": "gzip"}, stream=httpx.ByteStream(gzip.compress(body)))

    async def fetch():
        async with httpx.AsyncClient(transport=httpx.MockTransport(respond)) as http:
            return await fetch_short(http, http.build_request("GET", "http://127.0.0.1:9/keys"))

    return asyncio.run(fetch())


def test_a_response_at_the_limit_keeps_its_status_and_body():
    body = b" " * LONGEST_RESPONSE
    response = fetch_gzipped(body)
    assert (response.status_code, response.content) == (404, body)


def test_the_limit_applies_after_decompression():
    with pytest.raises(ResponseTooLongError):
        fetch_gzipped(b" " * (LONGEST_RESPONSE + 1))
