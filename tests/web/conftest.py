import asyncio

import pytest

from tests.support.job_threads import JobThreads
from tests.support.live_browser import Desk, background_loop, launched_chromium
from tests.support.service import Service


@pytest.fixture
def jobs(monkeypatch):
    threads = JobThreads(monkeypatch)
    yield threads
    threads.finish()


@pytest.fixture(scope="module")
def chromium_and_loop():
    with background_loop() as loop, launched_chromium() as chromium:
        yield chromium, loop


@pytest.fixture
def desk(chromium_and_loop, monkeypatch):
    """Playwright has this thread's event loop, so every service of the test runs on the other."""
    chromium, loop = chromium_and_loop
    monkeypatch.setattr(Service, "run", lambda _, coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result())
    desk = Desk(chromium, loop)
    yield desk
    desk.close()
    assert desk.complaints == []
