import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, OperationalError

from app.store import audit
from tests.support.identity import Hospital
from tests.support.service import Service
from tests.support.story import Story

NURSE = "user nurse (u-1)"


class Unit:
    def __init__(self):
        self.hospital = hospital = Hospital(Story().in_shock().resources)
        self.service = Service(hospital, no_auth=False, fhir_token=hospital.access_token(), **hospital.settings())
        self.admin("PUT", "/v1/census", json={"patients": ["p"]})
        self.service.poll()

    def admin(self, method, path, **more):
        return self.service.request(method, path, token=self.hospital.bearer("admin", sub="u-2"), **more)

    def nurse(self, method, path):
        return self.service.request(method, path, token=self.hospital.bearer("clinician"))

    def trail(self, query=""):
        entries = self.admin("GET", f"/v1/audit?{query}").json()["entries"]
        return [(it["actor"], it["action"], it["status"], it["patient_id"]) for it in entries[::-1]]


@pytest.mark.usefixtures("each_database")
def test_each_access_and_each_refusal_is_recorded():
    unit = Unit()
    alert = unit.nurse("GET", "/v1/alerts").json()["alerts"][0]["id"]
    for path in ("/v1/census", "/v1/census", "/v1/patients/p/assessment", "/v1/patients/p/history", "/v1/audit"):
        unit.nurse("GET", path)
    unit.nurse("POST", f"/v1/alerts/{alert}/acknowledge")
    unit.service.poll(1)
    unit.nurse("GET", "/v1/census")
    token = unit.hospital.client_token("http://localhost/cds-services/sepsis-risk")
    unit.service.hook(token=token, fhirServer=unit.hospital.fhir_url)
    assert unit.trail() == [
        (NURSE, "GET /v1/alerts", 200, "p"),
        (NURSE, "GET /v1/census", 200, "p"),
        (NURSE, "GET /v1/patients/{patient_id}/assessment", 200, "p"),
        (NURSE, "GET /v1/patients/{patient_id}/history", 200, "p"),
        (NURSE, "GET /v1/audit", 403, None),
        (NURSE, "POST /v1/alerts/{alert_id}/acknowledge", 200, "p"),
        (NURSE, "GET /v1/census", 200, "p"),
        (f"client {unit.hospital.origin}/cds for Practitioner/1", "POST /cds-services/{service_id}", 200, "p"),
    ]
    assert [len(unit.trail(it)) for it in ("patient=p", "patient=q", "actor=client", "limit=2", "before=3")] == [
        7,
        0,
        1,
        2,
        2,
    ]


@pytest.mark.usefixtures("each_database")
def test_the_trail_cannot_be_changed_and_outlasts_a_purge_without_the_id():
    unit = Unit()
    unit.nurse("GET", "/v1/census")
    for statement in ("DELETE FROM audit", "UPDATE audit SET actor = 'nobody'"):
        with pytest.raises(DBAPIError, match="append-only"), unit.service.site.database.transaction() as connection:
            connection.execute(text(statement))
    unit.admin("DELETE", "/v1/patients/p")
    assert unit.trail("patient=p") == [(NURSE, "GET /v1/census", 200, None), ("user nurse (u-2)", "purge", None, None)]


def test_what_cannot_be_recorded_is_not_shown_except_a_card(monkeypatch):
    def fail(*_, **__):
        raise OperationalError("", {}, Exception())

    unit = Unit()
    monkeypatch.setattr(audit, "record", fail)
    assert [unit.nurse("GET", "/v1/census").status_code for _ in range(2)] == [503, 503]
    token = unit.hospital.bearer("clinician")
    assert unit.service.headlines(token=token, fhirServer=unit.hospital.fhir_url)[0][0] == "critical"


def test_a_bed_left_from_another_server_is_recorded_as_that_servers_patient():
    hospital = Unit().hospital
    moved = Service(hospital, fhir_url=f"{hospital.origin}/other")
    moved.get("/v1/census")
    assert [it["source"] for it in moved.get("/v1/audit")["entries"]] == [f"{hospital.fhir_url}/"]
