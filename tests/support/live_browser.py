"""One Chromium for a whole test module, driven step by step, with services that run beside it in a thread."""

import asyncio
import socket
import threading
from contextlib import ExitStack, contextmanager

import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import FLAGS, TIMEOUT, WIDE, chromium_program


@contextmanager
def launched_chromium():
    program = chromium_program()
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def background_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield loop
    finally:
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Desk:
    """One address at which a test may serve, and the browser windows that look at it."""

    def __init__(self, chromium, loop):
        self._chromium, self._loop, self._stack = chromium, loop, ExitStack()
        self._listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.origin, self.complaints = f"http://localhost:{self._listener.getsockname()[1]}", []

    def serve(self, service):
        server = uvicorn.Server(uvicorn.Config(service.api, lifespan="off", ws="none", log_config=None))
        serving = asyncio.run_coroutine_threadsafe(server.serve([self._listener]), self._loop)
        self._stack.callback(serving.result)
        self._stack.callback(setattr, server, "should_exit", True)
        return service

    def open(self, path, *, beside=None, viewport=WIDE, **options):
        """Open a tab in a browser of its own, or in the same browser as the tab `beside`."""
        if beside:
            context = beside.context
        else:
            options = {"base_url": self.origin, "locale": "en-GB", "timezone_id": "UTC"} | options
            context = self._chromium.new_context(viewport=viewport, **options)
            context.set_default_timeout(TIMEOUT)
            self._stack.callback(context.close)
        page = context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.complaints.append(line.text))
        page.goto(path)
        return page

    def close(self):
        self._stack.close()


def refresh(page):
    """Do what the page's own timer does, without the wait."""
    page.evaluate("refresh()")
