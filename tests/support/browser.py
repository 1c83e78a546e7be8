"""Real Chromium, on a service that listens on loopback. It all runs in the caller's event loop."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import uvicorn
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

from tests.conftest import require

TIMEOUT = 60_000  # ms: a loaded machine is slow, and nothing waits this long unless it fails
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 360, "height": 740}


def chromium_program():
    """Return the path of Chromium, or skip the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "needs Chromium on PATH")
    return program


@asynccontextmanager
async def browsing(api, listener):
    """Yield a page. Its `complaints` are its scripts' errors, and whatever the security policy refused."""
    chromium = chromium_program()
    expect.set_options(timeout=TIMEOUT)
    server = uvicorn.Server(uvicorn.Config(api, lifespan="off", ws="none", log_config=None, access_log=False))
    serving = asyncio.create_task(server.serve([listener]))
    origin = f"http://localhost:{listener.getsockname()[1]}"
    try:
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            page = await browser.new_page(
                base_url=origin, viewport=WIDE, locale="en-GB", timezone_id="America/New_York"
            )
            page.set_default_timeout(TIMEOUT)
            page.complaints = complaints = []
            page.on("pageerror", lambda error: complaints.append(str(error)))
            page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
            yield page
            await browser.close()
    finally:
        server.should_exit = True
        await serving


async def faults(page):
    """Return axe's serious findings and any sideways scrolling, narrow and dark and then wide and light."""
    found = []
    for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
        await page.set_viewport_size(size)
        await page.emulate_media(color_scheme=scheme)
        results = (await Axe().run(page, options={"resultTypes": ["violations"], "preload": False})).response
        serious = [it for it in results["violations"] if it["impact"] in ("serious", "critical")]
        found += [(page.url, scheme, it["id"], it["nodes"][0]["html"]) for it in serious]
        if await page.evaluate("document.documentElement.scrollWidth") > size["width"]:
            found.append((page.url, scheme, "too wide"))
    return found
