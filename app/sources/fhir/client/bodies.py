"""Reads the body of a server's response, within limits on its size after decompression."""

import zlib
from collections.abc import AsyncIterator
from io import BytesIO

import httpx

from app.errors import FhirServerError

MIB = 2**20
MAX_PAGE_BYTES = 512 * MIB
MAX_BYTES_IN_FLIGHT = 640 * MIB  # of all the long responses that this process is receiving
UNCHECKED_BYTES = 8 * MIB  # a response this short is never refused
# FHIR shrinks 20 to 50 times in gzip, and has an object to every 40 bytes or more. Far past either, it is padding.
MAX_COMPRESSION_RATIO = 200
MIN_BYTES_PER_OBJECT = 20
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32

_bytes_in_flight: dict[BytesIO, int] = {}  # the size so far of each long response


async def read_body(response: httpx.Response) -> bytes:
    """Return the body, decompressed. Raises FhirServerError as soon as it passes a limit."""
    if response.is_stream_consumed:  # it came from a transport in this process
        return response.content
    body, objects = BytesIO(), 0
    try:
        async for chunk in _decompressed(response):
            size = body.tell() + len(chunk)
            if size > UNCHECKED_BYTES:
                objects += chunk.count(b"{")
                _bytes_in_flight[body] = size
                _check_limits(size, response.num_bytes_downloaded, objects)
            body.write(chunk)
    finally:
        _bytes_in_flight.pop(body, None)
    return body.getvalue()


def _check_limits(size: int, downloaded: int, objects: int) -> None:
    if size > MAX_PAGE_BYTES:
        raise FhirServerError(f"one answer was over the limit of {MAX_PAGE_BYTES:,} bytes")
    if size > MAX_COMPRESSION_RATIO * downloaded:
        raise FhirServerError(f"one answer expanded to over the limit of {MAX_COMPRESSION_RATIO} times its size")
    if objects * MIN_BYTES_PER_OBJECT > size:
        raise FhirServerError("one answer was mostly empty objects")
    if sum(_bytes_in_flight.values()) > MAX_BYTES_IN_FLIGHT:
        raise FhirServerError(f"the answers under way were over the limit of {MAX_BYTES_IN_FLIGHT:,} bytes")


async def _decompressed(response: httpx.Response) -> AsyncIterator[bytes]:
    """Yield the body in bounded chunks. httpx would decompress each piece at once, however large that made it."""
    encoding = response.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise FhirServerError("the answer was in an encoding that we did not ask for")
    inflater = None if encoding in ("", "identity") else zlib.decompressobj(_GZIP_OR_ZLIB)
    async for piece in response.aiter_raw():
        if inflater is None:
            yield piece
            continue
        try:
            while chunk := inflater.decompress(piece, MIB):
                yield chunk
                piece = inflater.unconsumed_tail
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from None
