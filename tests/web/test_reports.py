"""Who may read a report's files, and how long they are kept."""

import time

import pytest

from app.access.keys import key_hash
from app.store import reports, retention
from tests.support.service import Service
from tests.support.unit import read, watching

ROLES = ("admin", "monitoring", "clinician")


@pytest.fixture
def written(jobs):
    """A service with a key named for each role, and the address of an alert report's files."""
    polled = watching().poll(0)
    service = Service(polled.ehr, no_auth=False, api_keys=[f"{key_hash(role)}:{role}" for role in ROLES])
    started = [service.request("POST", "/reports/replay", data={"source": "store"}, token=role) for role in ROLES]
    assert [answer.status_code for answer in started] == [303, 403, 403]
    jobs.finish()
    (job,) = polled.get("/v1/models/jobs")["jobs"]
    assert job["status"] == "succeeded", job["message"]
    return service, f"/reports/{job['id']}"


def statuses(service, path):
    return [service.request("GET", path, token=role).status_code for role in ROLES]


def test_patient_data_needs_the_role_clinician_and_each_patient_in_it_is_audited(written):
    service, files = written
    assert statuses(service, f"{files}/report.html") == [200, 200, 403]
    assert "review.html" not in service.request("GET", "/reports", token="admin").text
    for name in ("review.html", "alerts.csv", "stays.csv"):
        assert statuses(service, f"{files}/{name}") == [403, 403, 200]
    review = service.request("GET", f"{files}/review.html", token="clinician")
    assert "sandbox" in review.headers["content-security-policy"]
    entries = service.request("GET", "/v1/audit", token="admin").json()["entries"]
    seen = {entry["patient_id"] for entry in entries if entry["action"].startswith("GET /reports/")}
    assert {"well", "septic", "shock"} <= seen


@pytest.mark.usefixtures("each_database")
def test_a_purge_and_retention_take_the_files_that_name_patients_and_leave_the_report(written):
    service, files = written

    def kept():
        with service.site.database.reading() as connection:
            return [file.name for listed in reports.by_job(connection).values() for file in listed]

    service.request("DELETE", "/v1/patients/well", token="admin").raise_for_status()
    assert (statuses(service, f"{files}/stays.csv")[2], "alerts.csv" in kept()) == (404, True)
    retention.forget_before(service.site.database, time.time() + 1)
    assert kept() == ["report.html"]


@pytest.mark.parametrize(
    ("settings", "where"),
    [
        ({"units": {"MICU": {"silent": True}, "SICU": {}}}, "in MICU."),
        ({"silent": True, "units": {"MICU": {"silent": False}}}, "everywhere but MICU."),
        ({}, None),
    ],
)
def test_every_page_says_where_silent_mode_is_on(settings, where):
    service = Service(**settings)
    for path in ("/", "/models", "/reports"):
        assert (f"Silent mode is on {where or ''}" in read(service, path)) == bool(where)
