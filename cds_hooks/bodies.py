"""Reads request bodies, limiting the size of each and the memory that they take together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from io import BytesIO

from fastapi import Request

from cds_hooks.errors import OverloadedError, SlowBodyError, TooLargeError

MIB = 2**20
SMALL, USUAL = 2 * MIB, 16 * MIB  # a small body reserves no memory, and a usual one never waits behind a larger
USUAL_BUDGET, LARGE_BUDGET = 128 * MIB, 256 * MIB
# A sender starts with some seconds of credit, and earns more by sending, up to a limit.
FIRST_CREDIT, MOST_CREDIT, SLOWEST_BYTES_PER_SECOND = 10.0, 30.0, MIB

# A value takes two bytes to send and up to eighty to hold, so size alone does not bound memory.
MOST_VALUES = 50_000_000
# FHIR has an object or array to every 40 bytes or more. Many more than that is padding, and is refused unparsed.
MANY_OBJECTS, FEWEST_BYTES_PER_OBJECT = 1_100_000, 20


class _MemoryBudget:
    """A number of bytes shared among requests. A body larger than the whole budget is admitted alone."""

    def __init__(self, size: int) -> None:
        self._size, self._used = size, 0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, size: int, wait: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(wait):
                while self._used and self._used + size > self._size:
                    await self._freed.wait()
        except TimeoutError:
            raise OverloadedError("Too many large bodies are being read. Try again shortly.") from None
        self._used += size
        try:
            yield
        finally:
            self._used -= size
            self._freed.set()
            self._freed = asyncio.Event()


class BodyReader:
    """Reads bodies of up to `limit` bytes. Share one among all the routes that take long ones."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._usual, self._large = _MemoryBudget(USUAL_BUDGET), _MemoryBudget(LARGE_BUDGET)

    @asynccontextmanager
    async def read(self, request: Request, wait_for_memory: float = 60) -> AsyncIterator[bytes]:
        """Yield the request's body, with its memory reserved until the block ends.

        A body that is too large or too slow is refused as soon as that shows. OverloadedError is raised if no memory is
        free within `wait_for_memory` seconds.
        """
        stated = int(request.headers.get("content-length", 0))
        buffer, counter, allowed = BytesIO(), _JsonCounter(), SMALL
        async with AsyncExitStack() as reservations:

            async def reserve(size: int) -> int:
                """Return how many bytes may now be read. A body of unstated length is given the most it may need."""
                if size > self._limit:
                    raise TooLargeError(f"The request body is over the limit of {self._limit:,} bytes.")
                if size <= allowed:
                    return allowed
                budget, most = (self._usual, USUAL) if size <= USUAL else (self._large, self._limit)
                await reservations.enter_async_context(budget.hold(stated or most, wait_for_memory))
                return stated or most

            allowed = await reserve(stated)
            chunks, seconds_left, loop = request.stream(), FIRST_CREDIT, asyncio.get_running_loop()
            while True:
                began = loop.time()
                if not (chunk := await _next_chunk(chunks, seconds_left)):
                    break
                seconds_left = min(seconds_left + len(chunk) / SLOWEST_BYTES_PER_SECOND, MOST_CREDIT)
                seconds_left -= loop.time() - began
                allowed = await reserve(buffer.tell() + len(chunk))
                buffer.write(chunk)
                if buffer.tell() > SMALL:
                    counter.add(chunk)
            yield buffer.getvalue()


async def _next_chunk(chunks: AsyncIterator[bytes], seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await anext(chunks, b"")
    except TimeoutError:
        raise SlowBodyError("The request body came too slowly.") from None


class _JsonCounter:
    """Estimates how many values parsing would build, and raises TooLargeError past the limits."""

    def __init__(self) -> None:
        self._bytes = self._values = self._objects = 0

    def add(self, chunk: bytes) -> None:
        self._bytes += len(chunk)
        self._values += chunk.count(b",")
        self._objects += chunk.count(b"{") + chunk.count(b"[")
        if self._values > MOST_VALUES:
            raise TooLargeError(f"The request body is over the limit of {MOST_VALUES:,} JSON values.")
        if self._objects > max(MANY_OBJECTS, self._bytes / FEWEST_BYTES_PER_OBJECT):
            raise TooLargeError(f"The request body is over the limit of {MANY_OBJECTS:,} nearly empty JSON objects.")
