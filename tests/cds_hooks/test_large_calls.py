"""Calls with large prefetches take turns."""

import asyncio

from cds_hooks import large_calls
from cds_hooks.large_calls import SMALL_BODY, LargeCallQueue

LARGE = SMALL_BODY + 1


class Calls:
    """Calls that stay in their turn until they are cancelled."""

    def __init__(self):
        self.queue, self.begun, self.tasks = LargeCallQueue(), asyncio.Queue(), {}

    async def start(self, **sizes):
        async def call(name, size):
            async with self.queue.turn(size):
                self.begun.put_nowait(name)
                await asyncio.Event().wait()

        self.tasks |= {name: asyncio.create_task(call(name, size)) for name, size in sizes.items()}
        await asyncio.sleep(0)


def test_large_calls_go_one_by_one_and_a_small_one_does_not_wait(monkeypatch):
    monkeypatch.setattr(large_calls, "TURN_SECONDS", 1e6)
    monkeypatch.setattr(large_calls, "LONGEST_TURN", 1e6)

    async def scenario():
        calls = Calls()
        await calls.start(first=LARGE, impatient=LARGE, second=LARGE, small=SMALL_BODY)
        assert [await calls.begun.get(), await calls.begun.get(), calls.begun.empty()] == ["first", "small", True]
        calls.tasks["impatient"].cancel()
        calls.tasks["first"].cancel()
        assert await calls.begun.get() == "second"

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_a_stuck_call_does_not_keep_its_turn():
    async def scenario():
        calls = Calls()
        await calls.start(stuck=LARGE, second=LARGE, third=LARGE)
        assert [await calls.begun.get() for _ in range(3)] == ["stuck", "second", "third"]

    asyncio.run(asyncio.wait_for(scenario(), 60))
