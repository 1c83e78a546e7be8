"""Times signing in, a SMART launch and signing out, against a mock identity provider on loopback."""

import json
from argparse import Namespace
from collections import defaultdict
from statistics import median

import httpx

from benchmarks.timing.product import scratch, serving
from benchmarks.timing.stopwatch import against
from tests.support.identity import Hospital
from tests.support.postgresql import free_port
from tests.support.story import Story

REPEATS = 9


def signing_in(_: Namespace) -> None:
    """Time each step that this service takes. None depends on the size of the unit or of a chart."""
    port, seconds = free_port(), defaultdict(list)
    origin = f"http://127.0.0.1:{port}"
    with Hospital(Story().septic().resources).serving() as hospital, scratch() as home:
        settings = hospital.settings(origin)
        settings["cds_clients"] = json.dumps(settings["cds_clients"])
        with serving(home, port=port, **settings), httpx.Client(base_url=origin) as browser:

            def step(name: str, method: str, url: str) -> str:
                response = browser.request(method, url)
                assert not response.is_error, f"{name}: {response.status_code}"
                seconds[name].append(response.elapsed.total_seconds())
                return response.headers.get("location", "")

            for _repeat in range(REPEATS):
                step("`GET /health`", "GET", "/health")
                for route, query in (("/launch", f"?iss={hospital.fhir_url}&launch=p"), ("/login", "")):
                    provider = step(f"`GET {route}`", "GET", route + query)
                    step(f"`GET /callback` after `{route}`", "GET", browser.get(provider).headers["location"])
                step("`POST /logout`", "POST", "/logout")
    floor = median(seconds.pop("`GET /health`"))
    for name, times in seconds.items():
        against(name, median(times), "`GET /health`", floor)
