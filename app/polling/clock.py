"""The service's clock, and timers that no change of the machine's clock can stop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from app.logs import log_crash

LONGEST_DELAY = 0.25  # seconds past the start of a period, so that an early wake-up is not counted in the last one
SMALL_STEP = 2.0  # seconds; a step back of less is routine, and is followed

Action = Callable[[], Awaitable[object]]


class SteadyClock:
    """The machine's time, except that it does not follow a step backwards until the EHR agrees with that step.

    A clock that is wrongly behind would hide all new data as not yet known. One that is wrongly ahead hides nothing.
    """

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def __call__(self) -> float:
        """Return the time, in seconds since 1970 UTC."""
        machine, elapsed = time.time(), time.monotonic()
        if machine < elapsed + self._offset - SMALL_STEP:
            return elapsed + self._offset
        self._offset = machine - elapsed
        return machine

    def seconds_ahead(self) -> float:
        """Return the size of the step back that is not being followed, or 0."""
        ahead = self() - time.time()
        return ahead if ahead > SMALL_STEP else 0

    async def compare_with(self, response: httpx.Response) -> None:
        """Follow the machine's clock again if a server's `Date` header is closer to it than to ours."""
        if self.seconds_ahead():
            with suppress(ValueError):
                theirs = parsedate_to_datetime(response.headers.get("date", "")).timestamp()
                if abs(theirs - time.time()) < abs(theirs - self()):
                    self._offset = time.time() - time.monotonic()


class Timers:
    """Runs actions periodically. One that fails is logged, and runs again at its next turn.

    Scheduling libraries go by the time of day, and would pause for as long as the machine's clock had stepped back.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def once(self, action: Action) -> None:
        """Start the action now, and do not wait for it."""
        self._start(action)

    def with_pause(self, action: Action, pause: float) -> None:
        """Run the action after each pause of this many seconds, so that it never overlaps itself."""

        async def loop() -> None:
            while True:
                await asyncio.sleep(pause)
                await _logged(action)

        self._start(loop)

    def at_fixed_rate(self, action: Action, period: float, clock: Callable[[], float]) -> None:
        """Start the action now and just after each multiple of the period, whether or not the last run has ended."""

        async def loop() -> None:
            while True:
                self._start(action)
                await asyncio.sleep(period - clock() % period + min(period / 20, LONGEST_DELAY))

        self._start(loop)

    async def stop(self) -> None:
        """Cancel every action, and wait for them to end."""
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, action: Action) -> None:
        task = asyncio.create_task(_logged(action))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _logged(action: Action) -> None:
    try:
        await action()
    except Exception as error:
        log_crash(error)
