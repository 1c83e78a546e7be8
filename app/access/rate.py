"""Limits how fast one caller may call this process."""

import time

BURST_SECONDS = 10
MOST_CALLERS = 10_000  # remembered at once


class RateLimit:
    """A leaky bucket for each caller: a steady rate, and a burst of `BURST_SECONDS` of it."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._drained_at: dict[str, float] = {}  # when each caller's bucket will be empty

    def retry_after(self, caller: str) -> float:
        """Count a request and return 0, or return the seconds until there is room for one."""
        now = time.monotonic()
        backlog = max(self._drained_at.get(caller, now) - now, 0)
        if backlog >= BURST_SECONDS:
            return max(backlog - BURST_SECONDS, 1)
        if len(self._drained_at) >= MOST_CALLERS:
            self._drained_at.clear()
        self._drained_at[caller] = now + backlog + 1 / self.per_second
        return 0
