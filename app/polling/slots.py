"""Limits how many patients are polled at once, without letting slow polls starve the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

AT_ONCE = 16
LONGEST_HOLD = 1.0  # seconds; a poll that is still running then gives up its slot, and continues without one
MOST_OVERRUNNING = 64


class PollSlots:
    """Two pools of slots. Patients whose last poll failed have their own, since they are likely to hang again."""

    def __init__(self) -> None:
        self._usual, self._for_failed = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(AT_ONCE)
        self._overrunning = 0

    @asynccontextmanager
    async def hold(self, *, failed_last_time: bool) -> AsyncIterator[None]:
        """Wait for a slot, and hold it until the block ends or overruns."""
        if failed_last_time:
            async with self._for_failed:
                yield
            return
        await self._usual.acquire()
        released_early = False

        def release_early() -> None:
            nonlocal released_early
            if self._overrunning < MOST_OVERRUNNING:
                released_early = True
                self._overrunning += 1
                self._usual.release()

        timer = asyncio.get_running_loop().call_later(LONGEST_HOLD, release_early)
        try:
            yield
        finally:
            timer.cancel()
            if released_early:
                self._overrunning -= 1
            else:
                self._usual.release()
