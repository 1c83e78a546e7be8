"""Times every endpoint and page, on a small and a large unit that is polled from a stand-in for the EHR."""

import json
import shutil
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from app.packaged import packaged
from benchmarks.timing.ehr import PATIENT, poll, roster, stand_in
from benchmarks.timing.patients import story
from benchmarks.timing.product import HOOK, Client, patient_view, run, scratch, serving
from benchmarks.timing.stopwatch import Timings, small_and_large, timed
from tests.support.fleet import eventually
from tests.support.story import bundle

SIZES = (10, 200), (500, 10_000)  # beds, and the Observations of the patient who is looked at
REPEATS = 7
READS = """
    /health /ready /metrics /openapi.json /.well-known/jwks.json /cds-services /v1/census /v1/alerts /v1/alerts/{alert}
    /v1/monitoring /v1/audit /v1/patients/{patient}/assessment /v1/patients/{patient}/timeline
    /v1/patients/{patient}/history /v1/models /v1/models/jobs /v1/models/{model}/versions
    /v1/models/{model}/versions/{version} /v1/models/{model}/versions/{version}/report
    / /patients/{patient} /alerts/{alert} /models /models/{model} /models/{model}/report /reports /static/style.css
""".split()  # noqa: SIM905


class Tour:
    """Calls a service's routes, and keeps the time of each."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.timings: Timings = {}
        self.names = {"patient": PATIENT, "model": "preshock"}  # what fills the braces of a route

    def time(self, route: str, body: Any = None, repeats: int = 1) -> None:
        """Time a route such as `GET /v1/alerts/{alert}`."""
        method, path = route.format(**self.names).split()
        self.timings[f"`{route}`"] = timed(self.client.call, method, path, body, repeats=repeats)

    def start_job(self, route: str, body: Any) -> None:
        """Time a route that starts a job, which then fills `{job}`."""
        self.time(route, body)
        self.names["job"] = self.client.get("/v1/models/jobs")["jobs"][0]["id"]

    def finish_job(self) -> None:
        """Wait until the last job has ended."""
        eventually(lambda: self.client.get(f"/v1/models/jobs/{self.names['job']}")["status"] != "running", within=600)


def every_endpoint(_: Namespace) -> None:
    """Time each route. Signing in has a section of its own."""
    small, large = (_time_unit(beds, observations) for beds, observations in SIZES)
    small_and_large(small, large, "`GET /health`")


def _time_unit(beds: int, observations: int) -> Timings:
    with scratch() as home, stand_in(beds, observations) as ehr:
        model = shutil.copytree(packaged("models") / "preshock", home / "added")
        (model / "report.html").write_text("<p>A report of the usual size.</p>" * 5000)  # shipped models have none
        run(home, "models", "add", model)
        with serving(home, fhir_url=ehr, fhir_requests_per_second=10**6, poll_seconds=1) as client:
            poll(client, roster(beds))
        # Started again on the same store with polling all but off, since polling would disturb the timings.
        with serving(home, fhir_url=ehr, poll_seconds=3600, fhir_requests_per_second=10**6) as client:
            tour = Tour(client)
            _hook_and_reads(tour, ehr)
            tour.time(
                "POST /v1/assessments", json.dumps(bundle(story("septic", observations).resources)).encode(), REPEATS
            )
            tour.time("PUT /v1/census", {"patients": roster(beds)}, REPEATS)
            _answers(tour)
            _models(tour)
            _reports(tour)
            _deletions(tour, home)
            return tour.timings


def _hook_and_reads(tour: Tour, ehr: str) -> None:
    client, view = tour.client, patient_view(PATIENT, fhirServer=ehr)
    (card,) = json.loads(client.call("POST", HOOK, view))["cards"]
    tour.names["alert"] = client.get(f"/v1/alerts?patient={PATIENT}")["alerts"][0]["id"]
    tour.names["version"] = client.get("/v1/models/preshock/versions")["versions"][0]["version"]
    for path in READS:
        tour.time(f"GET {path}", repeats=REPEATS)
    tour.time(f"POST {HOOK}", view, REPEATS)
    feedback = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": datetime.now(UTC).isoformat()}
    tour.time(f"POST {HOOK}/feedback", {"feedback": [feedback]}, REPEATS)


def _answers(tour: Tour) -> None:
    tour.time("POST /v1/alerts/{alert}/acknowledge", None, REPEATS)
    tour.time("POST /v1/alerts/{alert}/snooze", {"minutes": 10}, REPEATS)
    tour.time("POST /v1/alerts/{alert}/override", {"reason": "already-treating"}, REPEATS)
    tour.time("POST /v1/alerts/{alert}/reopen", None, REPEATS)
    tour.time("POST /alerts/{alert}", b"answer=acknowledge", REPEATS)


def _models(tour: Tour) -> None:
    tour.start_job("POST /v1/models/{model}/versions/{version}/promote", {"source": "store", "override": "a timing"})
    tour.finish_job()
    tour.time("GET /v1/models/jobs/{job}", repeats=REPEATS)
    tour.time("POST /v1/models/{model}/rollback", {})
    tour.start_job("POST /v1/models/{model}/train", {"source": "store"})
    tour.time("POST /v1/models/jobs/{job}/cancel")
    tour.finish_job()

    tour.start_job("POST /models/{model}/versions/{version}/promote", b"source=store&override=a+timing")
    tour.finish_job()
    tour.time("POST /models/{model}/rollback", f"version={tour.names['version']}&reason=a+timing".encode())
    tour.start_job("POST /models/{model}/train", b"source=store")
    tour.time("POST /jobs/{job}/cancel")
    tour.finish_job()


def _reports(tour: Tour) -> None:
    tour.start_job("POST /reports/replay", b"source=store")
    tour.timings["The job that it starts"] = timed(tour.finish_job)
    tour.time("GET /reports/{job}/report.html", repeats=REPEATS)
    tour.time("GET /reports/{job}/alerts.csv", repeats=REPEATS)


def _deletions(tour: Tour, home: Path) -> None:
    tour.time("DELETE /v1/patients/{patient}")
    tour.timings["`purge`, the command"] = timed(run, home, "purge", "bed-1")
