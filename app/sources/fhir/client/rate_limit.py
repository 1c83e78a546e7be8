"""Keeps requests to a configured rate, and obeys a server's Retry-After."""

import asyncio
import time

LONGEST_PAUSE = 3600.0  # seconds
# After waking late, a few requests may go early, or a busy event loop would never reach its rate.
_CATCH_UP_REQUESTS = 10
_CATCH_UP_SECONDS = 0.05


class RateLimiter:
    """Spaces out the requests of any number of clients."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._next_at = self._paused_until = 0.0
        self._queue = asyncio.Lock()

    async def acquire(self) -> None:
        """Wait until one more request may be sent."""
        async with self._queue:
            while (wait := max(self._next_at, self._paused_until) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            interval = 1 / self.per_second
            catch_up = min(_CATCH_UP_REQUESTS * interval, _CATCH_UP_SECONDS)
            self._next_at = max(self._next_at, time.monotonic() - catch_up) + interval

    def pause(self, seconds: float) -> None:
        """Hold back every request for this long. A Retry-After applies to the client, not to one request."""
        self._paused_until = max(self._paused_until, time.monotonic() + min(seconds, LONGEST_PAUSE))
