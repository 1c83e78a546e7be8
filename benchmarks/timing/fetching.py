"""`patient-view` with no prefetch, against HAPI."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise
from threading import Thread

import httpx

from app.simulator import simulate_patient
from app.simulator.upload import upload
from benchmarks.timing.ehr import poll
from benchmarks.timing.product import HOOK, Client, patient_view, scratch, serving
from benchmarks.timing.stopwatch import against, row, timed

REPEATS = 21
WARM_UP = 30  # calls, for the JVM
LATENCY = 0.5  # seconds added to each request, so that the rounds can be told apart


def from_hapi(options: Namespace) -> None:
    """Time the hook for a new patient, and count a polled patient's round trips to the EHR."""
    if not options.hapi:
        return
    hapi, now = options.hapi.rstrip("/"), datetime.now(UTC)
    patients = (simulate_patient(8, it, admitted=now - timedelta(days=3), scenario="sepsis") for it in count())
    patient = next(it for it in patients if it.discharged > now + timedelta(hours=1))
    upload([patient], hapi, None, now)

    with scratch() as home, serving(home, fhir_url=hapi) as client, httpx.Client(timeout=60) as plain:

        def search() -> None:
            url = f"{hapi}/Observation?patient={patient.id}&_count=1000"
            plain.get(url, headers={"Cache-Control": "no-cache"}).raise_for_status()

        for repeats in (WARM_UP, REPEATS):
            floor = timed(search, repeats=repeats)
            client.close()
            ours = timed(_view, client, patient.id, hapi, repeats=repeats)
        against("`patient-view` from HAPI, a new patient's 3-day stay", ours, "One search for its Observations", floor)

    with _far_away(hapi) as (url, began), scratch() as home, serving(home, fhir_url=url, poll_seconds=20) as client:
        poll(client, [patient.id])
        time.sleep(2 * LATENCY)
        began.clear()
        _view(client, patient.id, url)
        rounds = 1 + sum(later - earlier > LATENCY / 2 for earlier, later in pairwise(began))
        row("`patient-view` from HAPI, a polled patient", "Round trips deep", str(rounds), f"{len(began)} requests")


def _view(client: Client, patient_id: str, server: str) -> None:
    (card,) = json.loads(client.call("POST", HOOK, patient_view(patient_id, fhirServer=server)))["cards"]
    assert "cannot" not in card["summary"].lower().partition(":")[0], card["summary"]


@contextmanager
def _far_away(base: str) -> Iterator[tuple[str, list[float]]]:
    """Put the server behind a slow link. Yield its new base URL, and the times at which requests begin."""
    began: list[float] = []
    theirs = str(httpx.URL(base).copy_with(raw_path=b"/")).rstrip("/")

    class Relay(BaseHTTPRequestHandler):
        def relay(self) -> None:
            began.append(time.monotonic())
            time.sleep(LATENCY)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            answer = http.request(self.command, theirs + self.path, content=body, headers=headers)
            with suppress(ConnectionError):  # the service may have stopped meanwhile
                self.send_response(answer.status_code)
                self.send_header("Content-Type", "application/fhir+json")
                self.end_headers()
                self.wfile.write(answer.content.replace(theirs.encode(), ours.encode()))

        do_GET = do_POST = relay

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 100
        daemon_threads = False  # so that closing waits for the requests under way

    with httpx.Client(timeout=60) as http, Server(("127.0.0.1", 0), Relay) as server:
        ours = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever).start()
        try:
            yield base.replace(theirs, ours), began
        finally:
            server.shutdown()
