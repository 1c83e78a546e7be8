"""Every other endpoint and page, on a small and a large unit that is polled from a stand-in for the EHR."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from multiprocessing import Process
from pathlib import Path

import httpx

from app.packaged import packaged
from benchmarks.timing.patients import story
from benchmarks.timing.product import HOOK, Client, patient_view, run, scratch, serving
from benchmarks.timing.stopwatch import row, small_and_large, timed
from tests.support.fleet import eventually
from tests.support.postgresql import free_port
from tests.support.standin import StandIn
from tests.support.story import bundle

SIZES = (10, 200), (500, 10_000)  # beds, and the Observations of the patient who is looked at
REPEATS = 7
PATIENT = "bed-0"


def every_endpoint(_: Namespace) -> None:
    row("Call", "Small", "Large", "As multiples of `GET /health`")
    sizes = []
    for beds, observations in SIZES:
        with scratch() as home, _stand_in(beds, observations) as ehr:
            run(home, "models", "add", packaged("models") / "preshock")
            with serving(home, fhir_url=ehr, fhir_requests_per_second=10**6, poll_seconds=1) as client:
                poll(client, _roster(beds))
            # Started again on the same store, with polling all but off, or it would disturb the timings.
            with serving(home, fhir_url=ehr, poll_seconds=3600, fhir_requests_per_second=10**6) as client:
                sizes.append(dict(_timings(home, client, ehr, beds, observations)))
    small_and_large(*sizes, sizes[0]["`GET /health`"])


def poll(client: Client, roster: list[str]) -> None:
    """Put these on the census, and wait until each has been assessed."""
    client.call("PUT", "/v1/census", {"patients": roster})
    eventually(lambda: all(it["assessed_at"] for it in client.get("/v1/census")["patients"]), within=300)


def _roster(beds: int) -> list[str]:
    return [f"bed-{number}" for number in range(beds)]


def _timings(home: Path, client: Client, ehr: str, beds: int, observations: int) -> Iterator[tuple[str, float]]:
    view = patient_view(PATIENT, fhirServer=ehr)
    (card,) = json.loads(client.call("POST", HOOK, view))["cards"]
    feedback = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": datetime.now(UTC).isoformat()}
    names = {
        "patient": PATIENT,
        "alert": client.get(f"/v1/alerts?patient={PATIENT}")["alerts"][0]["id"],
        "model": "preshock",
        "version": client.get("/v1/models/preshock/versions")["versions"][0]["version"],
    }
    calls = dict.fromkeys(f"GET {path}" for path in _READS) | {
        f"POST {HOOK}": view,
        f"POST {HOOK}/feedback": {"feedback": [feedback]},
        "POST /v1/assessments": json.dumps(bundle(story("septic", observations).resources)).encode(),
        "POST /v1/alerts/{alert}/acknowledge": None,
        "POST /v1/alerts/{alert}/snooze": {"minutes": 10},
        "POST /v1/alerts/{alert}/override": {"reason": "already-treating"},
        "POST /v1/alerts/{alert}/reopen": None,
        "PUT /v1/census": {"patients": _roster(beds)},
    }
    for name, body in calls.items():
        yield f"`{name}`", timed(client.call, *name.format(**names).split(), body, repeats=REPEATS)
    once = partial(timed, client.call)
    promotion = "/v1/models/{model}/versions/{version}/promote"
    yield f"`POST {promotion}`", once("POST", promotion.format(**names), {"source": "store", "override": "a timing"})
    eventually(lambda: client.get("/v1/models/jobs")["jobs"][0]["status"] != "running")
    yield "`POST /v1/models/{model}/rollback`", once("POST", "/v1/models/preshock/rollback", {})
    yield "`POST /v1/models/{model}/train`", once("POST", "/v1/models/insight/train", {"source": "store"})
    yield "`DELETE /v1/patients/{patient}`", once("DELETE", f"/v1/patients/{PATIENT}")
    yield "`purge`, the command", timed(run, home, "purge", "bed-1")


_READS = """
    /health /ready /metrics /openapi.json /cds-services /v1/census /v1/alerts /v1/alerts/{alert} /v1/monitoring
    /v1/audit /v1/patients/{patient}/assessment /v1/patients/{patient}/timeline /v1/patients/{patient}/history
    /v1/models /v1/models/jobs /v1/models/{model}/versions /v1/models/{model}/versions/{version}
    / /patients/{patient} /models /models/{model}
""".split()  # noqa: SIM905


@contextmanager
def _stand_in(beds: int, observations: int) -> Iterator[str]:
    """In another process, so that its work does not hold up the stopwatch."""
    port = free_port()
    process = Process(target=_serve_stand_in, args=(port, beds, observations))
    process.start()
    try:
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/fhir/Patient/{PATIENT}"))
        yield f"http://127.0.0.1:{port}/fhir"
    finally:
        process.kill()
        process.join()


def _serve_stand_in(port: int, beds: int, observations: int) -> None:
    server, (first, *others) = StandIn(), _roster(beds)
    server.add(story("septic", observations).resources, [first])
    server.add(story("septic", 200).resources, others[::2])
    server.add(story("not septic", 200).resources, others[1::2])
    server.server(port).run()
