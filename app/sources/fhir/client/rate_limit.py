"""Keeping to a request rate, and to a server's Retry-After."""

import asyncio
import time

LONGEST_PAUSE = 3600.0


class RateLimiter:
    """Spaces out the requests of any number of clients."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._next = self._paused_until = 0.0
        self._queue = asyncio.Lock()

    async def acquire(self) -> None:
        """Wait until one more request may be sent."""
        async with self._queue:
            while (wait := max(self._next, self._paused_until) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            # A little credit for waking late, or a busy loop would never reach its rate.
            gap = 1 / self.per_second
            self._next = max(self._next, time.monotonic() - min(gap * 10, 0.05)) + gap

    def pause(self, seconds: float) -> None:
        """Hold back every request: the server asked this of the client, not of one request."""
        self._paused_until = max(self._paused_until, time.monotonic() + min(seconds, LONGEST_PAUSE))
