"""The limits on a request body's size, speed and memory."""

import asyncio

import pytest
from fastapi import Request

from cds_hooks import bodies
from cds_hooks.bodies import BodyReader
from cds_hooks.errors import OverloadedError, SlowBodyError, TooLargeError


def request(*chunks, stated=None, stalls=False):
    """Return a request that sends these chunks, and then ends or stalls."""
    waiting = list(chunks)

    async def receive():
        if stalls and not waiting:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": waiting.pop(0), "more_body": stalls or bool(waiting)}

    headers = [(b"content-length", b"%d" % stated)] if stated else []
    return Request({"type": "http", "headers": headers}, receive)


async def read(reader, incoming, wait_for_memory=60):
    async with reader.read(incoming, wait_for_memory) as body:
        return body


def test_a_body_at_the_limit_is_read():
    assert asyncio.run(read(BodyReader(4), request(b"ab", b"cd"))) == b"abcd"


@pytest.mark.parametrize("incoming", [request(stated=5, stalls=True), request(b"abc", b"de", stalls=True)])
def test_a_body_over_the_limit_is_refused_without_waiting_for_its_end(incoming):
    with pytest.raises(TooLargeError):
        asyncio.run(read(BodyReader(4), incoming))


def test_a_body_that_stalls_is_refused(monkeypatch):
    monkeypatch.setattr(bodies, "FIRST_CREDIT", 0.01)
    with pytest.raises(SlowBodyError):
        asyncio.run(read(BodyReader(4), request(b"a", stalls=True)))


def test_a_large_body_waits_for_memory_and_a_small_one_does_not(monkeypatch):
    monkeypatch.setattr(bodies, "SMALL", 2)
    monkeypatch.setattr(bodies, "USUAL_BUDGET", 6)
    reader = BodyReader(100)

    async def scenario():
        async with reader.read(request(b"first", stated=5)):
            assert await read(reader, request(b"ab", stated=2), wait_for_memory=0) == b"ab"
            with pytest.raises(OverloadedError):
                await read(reader, request(b"second", stated=6), wait_for_memory=0.01)
            waiting = asyncio.create_task(read(reader, request(b"third", stated=5)))
            await asyncio.sleep(0.01)
            assert not waiting.done()
        assert await waiting == b"third"

    asyncio.run(scenario())
