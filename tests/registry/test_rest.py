import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from app.access.keys import key_hash
from app.jobs.runner import DEAD_AFTER, DIED
from app.simulator import simulate_cohort
from app.simulator.shifting import shifted
from app.store.jobs import open_job
from tests.support.fleet import eventually
from tests.support.registry_steps import actions, put_live
from tests.support.service import Service
from tests.support.standin import StandIn


def ended(service, response):
    """Wait for the job that this response started, and return it."""

    def finished_job():
        job = service.get(response.headers["location"])
        return job if job["status"] != "running" else None

    assert response.status_code == 202, response.text
    return eventually(finished_job, 300)


def test_train_gate_and_override_as_jobs():
    ehr, ids, now = StandIn(), [], datetime.now(UTC)
    for patient in simulate_cohort(60, seed=67, start=now):
        ehr.add(shifted(patient, patient.discharged - timedelta(hours=1), now).resources(now))
        ids.append(patient.id)
    with ehr.serving() as origin:
        service = Service(fhir_url=f"{origin}/fhir", fhir_timeout=60, clock=time.time)
        service.request("PUT", "/v1/census", json={"patients": ids})
        service.run(service.scheduler.cycle())

    asked = {"source": "store", "adapt": "recalibrate"}
    job = ended(service, service.request("POST", "/v1/models/sepsis/train", json=asked))
    assert job["status"] == "succeeded", job["message"]
    assert "stays are unfinished" in job["message"]
    assert service.get("/v1/models")["models"][0]["shadow"] == job["version"]
    path = f"/v1/models/sepsis/versions/{job['version']}"
    report = service.request("GET", f"{path}/report")
    assert "<svg" in report.text
    assert report.headers["content-security-policy"].startswith("default-src 'none'")
    assert "script" not in report.headers["content-security-policy"]

    refused = ended(service, service.request("POST", f"{path}/promote", json={"source": "store"}))
    assert (refused["status"], "Events" in refused["message"]) == ("failed", True)
    ended(service, service.request("POST", f"{path}/promote", json={"source": "store", "override": "A test"}))
    assert actions(service.site.registry, job["version"]) == ["added", "refused", "overridden"]
    assert service.get(path)["stage"] == "live"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("sepsis/train", {"source": "cohort"}, 400),
        ("sepsis/train", {"source": "http://127.0.0.1:9/fhir"}, 400),
        ("sepsis/train", {"source": "store", "from": "model"}, 400),
        ("onset/train", {"source": "store", "options": {"times": "times.csv"}}, 400),
        ("onset/train", {"source": "store", "options": {"times\n": "times.csv"}}, 400),
        ("onset/train", {"source": "store", "options": {"times=times.csv": ""}}, 400),
        ("sepsis/train", {"source": "fhir"}, 409),
        ("nothing/train", {"source": "store"}, 404),
        ("sepsis/versions/v1/promote", {"source": "store"}, 404),
        ("sepsis/rollback", {}, 409),
    ],
)
def test_what_is_refused_starts_no_job(path, body, status):
    service = Service()
    assert service.request("POST", f"/v1/models/{path}", json=body).status_code == status
    assert service.get("/v1/models/jobs") == {"jobs": []}


def test_one_job_runs_at_a_time_at_low_priority_and_fails_if_it_is_killed(each_database):
    service, other = Service(), Service()
    started = service.request("POST", "/v1/models/sepsis/train", json={"source": "store"})
    assert other.request("POST", "/v1/models/insight/train", json={"source": "store"}).status_code == 409
    process = service.api.state.jobs._child.process
    eventually(lambda: os.getpriority(os.PRIO_PROCESS, process.pid) >= 10)
    process.kill()
    assert ended(other, started)["message"] == DIED
    again = other.request("POST", "/v1/models/sepsis/train", json={"source": "store"})
    assert "has kept no charts" in ended(other, again)["message"]


def test_any_replica_can_cancel_a_job_which_ends_its_process_and_frees_the_slot():
    service, other = Service(), Service()
    job = service.request("POST", "/v1/models/sepsis/train", json={"source": "store"}).json()
    cancelled = [other.request("POST", f"/v1/models/jobs/{job['id']}/cancel").json()["status"] for _ in range(2)]
    assert cancelled == ["cancelled", "cancelled"]
    service.api.state.jobs._child.watcher.join(120)
    assert service.api.state.jobs._child.process.returncode is not None
    assert service.get(f"/v1/models/jobs/{job['id']}")["status"] == "cancelled"
    assert other.request("POST", "/v1/models/sepsis/train", json={"source": "store"}).status_code == 202


def test_a_job_whose_replica_died_shows_as_failed(each_database):
    service = Service()
    with service.site.database.transaction() as connection:
        job = {"id": "j", "name": "sepsis", "actor": "an analyst", "request": {}, "message": "Starting"}
        open_job(connection, time.time() - DEAD_AFTER - 1, **job)
    assert service.get("/v1/models/jobs/j")["status"] == "failed"


def test_a_rollback_needs_a_key_and_is_recorded_under_it(registry, variant):
    put_live(registry, variant("v1"))
    service = Service(no_auth=False, api_keys=[key_hash("a-key")])
    assert service.request("POST", "/v1/models/sepsis/rollback").status_code == 401
    answer = service.request(
        "POST", "/v1/models/sepsis/rollback", json={"reason": "Too many alerts"}, headers={"X-API-Key": "a-key"}
    )
    assert answer.json()["live"] is None
    event = registry.version("sepsis", "v1").log[-1]
    assert (event.actor, event.reason) == (f"key {key_hash('a-key')[:19]}", "Too many alerts")
