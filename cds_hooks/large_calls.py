"""Runs calls with large prefetches one at a time.

Such calls are CPU-bound. Run concurrently, they compete for the interpreter and the processor's cache, and eight take
1.5 times as long as they do in sequence.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

SMALL_BODY = 2**15  # bytes; the call will mostly wait for a server, and needs no turn
HUGE_BODY = 2**24  # it would outlast any turn, and others need not wait for its start
# A turn ends after a few times the call's expected duration, so that a stuck or huge call cannot hold up others.
TURN_SECONDS, SECONDS_PER_BYTE, LONGEST_TURN = 0.02, 25e-9, 0.25


class LargeCallQueue:
    """Gives large calls turns. A turn ends at a time limit, so that one slow call cannot block the rest."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def turn(self, body_bytes: int) -> AsyncIterator[None]:
        """Wait for a turn, if the call is of a size to need one."""
        if not SMALL_BODY < body_bytes <= HUGE_BODY:
            yield
            return
        await self._lock.acquire()
        released = False

        def release() -> None:
            nonlocal released
            if not released:
                released = True
                self._lock.release()

        allowed = min(TURN_SECONDS + SECONDS_PER_BYTE * body_bytes, LONGEST_TURN)
        timer = asyncio.get_running_loop().call_later(allowed, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
