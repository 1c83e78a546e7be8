"""`patient-view` with the chart prefetched, always for a patient not seen before."""

import json
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from statistics import median, quantiles

from benchmarks.timing.patients import KINDS, hook_call, story
from benchmarks.timing.product import HOOK, Client, scratch, serving
from benchmarks.timing.stopwatch import against, row, timed

CALLS = {200: 30, 2000: 200, 10_000: 15, 100_000: 3}  # by the number of Observations
ROUNDS, CALLS_IN_A_CROWD = 5, 64


def prefetched(_: Namespace) -> None:
    """Time one call at a time, for each size of chart and kind of patient."""
    with scratch() as home, serving(home) as client:
        for size, calls in CALLS.items():
            for kind in KINDS:
                ours, floors = zip(*(_beside_its_floor(client, kind, size) for _ in range(calls)), strict=True)
                name, floor = f"`patient-view`, {size:,} Observations, {kind}", median(floors)
                against(name, median(ours), "`json.loads` of the body", floor)
                if calls >= 100:
                    against(f"{name}, p99", quantiles(ours, n=100)[-1], "`json.loads` of the body", floor)


def _beside_its_floor(client: Client, kind: str, size: int) -> tuple[float, float]:
    body = hook_call(story(kind, size))
    if size > 10_000:  # long enough in the making for the server to hang up
        client.close()
    return timed(_view, client, kind, body), timed(json.loads, body)


def _view(client: Client, kind: str, body: bytes) -> None:
    (card,) = json.loads(client.call("POST", HOOK, body))["cards"]
    assert KINDS[kind] in card["summary"], card["summary"]


def many_clients(_: Namespace) -> None:
    """Compare the calls a second of eight clients with those of one."""
    with scratch() as home, serving(home) as client:
        _crowd(client.port, 8, 16)  # so that neither pays for the service's first calls
        # By turns, since a shared machine's speed drifts.
        rounds = [[_crowd(client.port, clients, CALLS_IN_A_CROWD) for clients in (1, 8)] for _ in range(ROUNDS)]
    alone, together = (median(rate for rate, _ in runs) for runs in zip(*rounds, strict=True))
    waits = [it for _, (_, own) in rounds for it in own]
    row(
        "Eight clients, calls a second",
        "One client's",
        f"{together / alone:.2f}",
        f"{together:.0f} against {alone:.0f}",
    )
    for name, waited in (("median", median(waits)), ("worst", max(waits))):
        against(f"`/health` meanwhile, {name}", waited, "One client's call", 1 / alone)


def _crowd(port: int, clients: int, calls: int) -> tuple[float, list[float]]:
    """Return the calls a second at 2,000 Observations, and how long each call to `/health` took meanwhile."""
    bodies = [hook_call(story("septic", 2000)) for _ in range(calls)]

    def view(own: list[bytes]) -> float:
        with closing(Client(port)) as client:
            for body in own:
                _view(client, "septic", body)
        return time.perf_counter()

    with ThreadPoolExecutor(clients) as pool, closing(Client(port)) as watcher:
        start, waits = time.perf_counter(), []
        running = [pool.submit(view, bodies[it::clients]) for it in range(clients)]
        while wait(running, timeout=0.05).not_done:
            waits.append(timed(watcher.get, "/health"))
    return calls / (max(it.result() for it in running) - start), waits
