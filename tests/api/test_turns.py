import asyncio

from cds_hooks import turns
from cds_hooks.turns import SMALL_BODY, Turns

LARGE = SMALL_BODY + 1


class Calls:
    """Each stays in its turn until it is cancelled."""

    def __init__(self):
        self.turns, self.begun, self.tasks = Turns(), asyncio.Queue(), {}

    async def start(self, **sizes):
        async def call(name, size):
            async with self.turns.take(size):
                self.begun.put_nowait(name)
                await asyncio.Event().wait()

        self.tasks |= {name: asyncio.create_task(call(name, size)) for name, size in sizes.items()}
        await asyncio.sleep(0)


def test_large_calls_go_one_by_one_and_a_small_one_does_not_wait(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 1e6)
    monkeypatch.setattr(turns, "LONGEST_TURN", 1e6)

    async def story():
        calls = Calls()
        await calls.start(first=LARGE, impatient=LARGE, second=LARGE, small=SMALL_BODY)
        assert [await calls.begun.get(), await calls.begun.get(), calls.begun.empty()] == ["first", "small", True]
        calls.tasks["impatient"].cancel()
        calls.tasks["first"].cancel()
        assert await calls.begun.get() == "second"

    asyncio.run(asyncio.wait_for(story(), 60))


def test_a_stuck_call_does_not_keep_its_turn():
    async def story():
        calls = Calls()
        await calls.start(stuck=LARGE, second=LARGE, third=LARGE)
        assert [await calls.begun.get() for _ in range(3)] == ["stuck", "second", "third"]

    asyncio.run(asyncio.wait_for(story(), 60))
