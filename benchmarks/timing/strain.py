"""The service under strain: a long stay with minute vitals, a long body, a hanging EHR and a stalled database."""

import gc
import json
import random
import time
import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from statistics import mean, median, quantiles

import httpx

from benchmarks.timing.patients import LABS, hook_call, story
from benchmarks.timing.product import HOOK, Client, patient_view, scratch, serving
from benchmarks.timing.stopwatch import against, row, timed
from tests.support.fleet import Fleet, eventually, in_shock_now
from tests.support.postgresql import PostgreSql
from tests.support.service import EHR, Service
from tests.support.standin import StandIn
from tests.support.story import WELL, Story

POLLS = 30  # so that one of them reads the whole chart again
THIRTY_DAYS = 302_400  # Observations


def minute_vitals(days: int) -> Story:
    """A septic stay with seven vital signs a minute, charted for an hour into the future."""
    dice, patient = random.Random(days), Story(-24 * days)
    for minute in range(-1440 * days, 60):
        patient.measure(minute / 60, **{name: round(it * dice.uniform(0.98, 1.02), 1) for name, it in WELL.items()})
    for hour in range(-24 * days, 0):
        patient.measure(hour, urine=dice.randint(30, 90), **({"gcs": 14} if hour % 4 == 0 else {}))
        patient.measure(hour, **LABS if hour % 24 == 0 else {})
    return patient.infection(-48)


def long_stay(_: Namespace) -> None:
    (short_poll, short_hook, _), (poll, hook, megabytes) = map(cost_of_a_bed, (3, 30))
    against("A poll of a 30-day stay with minute vitals, CPU", poll, "A 3-day stay's", short_poll)
    against("A hook for it, CPU", hook, "A 3-day stay's", short_hook)
    row("Memory held for that bed", "", "", f"{megabytes:.1f} MB")


def cost_of_a_bed(days: int) -> tuple[float, float, float]:
    """Our CPU seconds for a poll and for a hook, in this process and less the stand-in's; and megabytes held."""
    ehr, theirs = StandIn(), [0.0]
    ehr.add(minute_vitals(days).resources)

    def answer(request: httpx.Request) -> httpx.Response:
        began = time.thread_time()
        body = ehr.answer(request.url.path, request.url.query.decode(), request.content)
        theirs[0] += time.thread_time() - began
        return httpx.Response(200, content=body)

    def ours(work: Callable[[], object]) -> float:
        began = time.process_time() - theirs[0]
        work()
        return time.process_time() - theirs[0] - began

    with scratch() as home:
        service = Service(answer, home=home, fhir_timeout=600)
        ehr.clock = lambda: service.now
        service.request("PUT", "/v1/census", json={"patients": ["p"]})
        service.poll(0)
        poll = mean(ours(service.poll) for _ in range(POLLS))
        hook = median(ours(lambda: service.hook(fhirServer=EHR).raise_for_status()) for _ in range(9))
        assert service.get("/v1/census")["patients"][0]["cannot_assess"] == []

        restarted = Service(answer, home=home)
        tracemalloc.start()
        restarted.run(restarted.scheduler.provider.for_page(restarted.site.source, "p", None))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    return poll, hook, held / 1e6


def beside_a_long_body(_: Namespace) -> None:
    long, small = hook_call(story("septic", THIRTY_DAYS)), hook_call(story("septic", 200))
    with (
        scratch() as home,
        serving(home) as client,
        closing(Client(client.port)) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        client.call("POST", HOOK, small)
        reading, waits = pool.submit(timed, other.call, "POST", HOOK, long), []
        while not reading.done():
            waits.append(timed(client.call, "POST", HOOK, small))
            time.sleep(0.02)
    took = f"{len(long) / 1e6:.0f} MB in {reading.result():.1f} s"
    row(f"A small hook while a 30-day body is read ({took})", "", "", _spread(waits))


def polled_hook_under_faults(_: Namespace) -> None:
    with PostgreSql() as postgresql:
        for name, url in (("SQLite", None), ("PostgreSQL", postgresql.new_database())):
            ehr = StandIn()
            ehr.add(in_shock_now("p").resources)
            with scratch() as home, ehr.serving() as origin:
                settings = {"fhir_url": f"{origin}/fhir", "census_locations": "icu", "database_url": url}
                with Fleet(home, 1, 1 if url else 0, **settings) as fleet:
                    eventually(lambda fleet=fleet: fleet.call("GET", "/v1/alerts?patient=p").json()["alerts"])
                    stalled = postgresql.frozen if url else fleet.sqlite_locked
                    _time_hooks(f"{name}, the EHR hanging", fleet, ehr.misbehaving("drip"))
                    _time_hooks(f"{name} stalled", fleet, stalled())


def _time_hooks(name: str, fleet: Fleet, fault: AbstractContextManager[object]) -> None:
    def view() -> None:
        (card,) = json.loads(client.call("POST", HOOK, patient_view("p")))["cards"]
        assert card["indicator"] == "critical", card["summary"]

    with closing(Client(fleet.ports[0])) as client, fault:
        waits = [timed(view) for _ in range(100)]
    row(f"A polled patient's hook, {name}", "", "", _spread(waits))


def _spread(waits: list[float]) -> str:
    p99 = quantiles(waits, n=100, method="inclusive")[-1]
    return f"median {median(waits) * 1000:.0f} ms, p99 {p99 * 1000:.0f}, worst {max(waits) * 1000:.0f} of {len(waits)}"
