"""A unit of synthetic patients on a quick stand-in for the EHR."""

from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Process

import httpx

from benchmarks.timing.patients import story
from benchmarks.timing.product import Client
from tests.support.fleet import eventually
from tests.support.postgresql import free_port
from tests.support.standin import StandIn

PATIENT = "bed-0"  # who is septic, and whose chart has the size that was asked for


def roster(beds: int) -> list[str]:
    """Return the ids of the unit's patients."""
    return [f"bed-{number}" for number in range(beds)]


def poll(client: Client, patients: list[str]) -> None:
    """Put these patients on the census, and wait until each has been assessed."""
    client.call("PUT", "/v1/census", {"patients": patients})
    eventually(lambda: all(bed["assessed_at"] for bed in client.get("/v1/census")["patients"]), within=300)


@contextmanager
def stand_in(beds: int, observations: int) -> Iterator[str]:
    """Yield the base URL of the server. It runs in another process, so that its work does not hold up the stopwatch."""
    port = free_port()
    process = Process(target=_serve, args=(port, beds, observations))
    process.start()
    try:
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/fhir/Patient/{PATIENT}"))
        yield f"http://127.0.0.1:{port}/fhir"
    finally:
        process.kill()
        process.join()


def _serve(port: int, beds: int, observations: int) -> None:
    server, (first, *others) = StandIn(), roster(beds)
    server.add(story("septic", observations).resources, [first])
    server.add(story("septic", 200).resources, others[::2])
    server.add(story("not septic", 200).resources, others[1::2])
    server.server(port).run()
