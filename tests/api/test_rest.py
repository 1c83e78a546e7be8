import re

import httpx
import pytest

from app.api.keys import key_hash, new_key
from tests.service import FaultyEhr, Service
from tests.story import Story, bundle


def post(resources, query=""):
    return Service().request("POST", f"/v1/assessments{query}", json=bundle(resources))


def test_the_public_fields():
    found = post(Story().septic().resources).json()
    assert (found["state"], found["sofa"]["total"], found["sofa"]["renal"], found["sofa"]["liver"]) == (
        "sepsis",
        2,
        2,
        None,
    )
    assert (
        found["risks"]["sepsis"].items()
        >= {"probability": None, "ppv": None, "grade": "public", "alert": False}.items()
    )
    assert found["onset"].keys() >= {"hours", "interval", "grade"}


@pytest.mark.parametrize("at", ["2027-01-02T05:00:00Z", "2027-01-02T10:30:00%2B05:30", "2027-01-02T10:30:00+05:30"])
def test_at(at):
    found = post(Story().septic().resources, f"?at={at}").json()
    assert (found["time"], found["state"]) == ("2027-01-02T05:00:00Z", "no-sepsis")


@pytest.mark.parametrize("at", ["2027-01-02", "2027-01-02T05:00:00", "noon", "0001-01-01T00:00:00Z"])
def test_an_ambiguous_time_is_refused(at):
    response = post(Story().resources, f"?at={at}")
    assert (response.status_code, "zone" in response.json()["detail"]) == (400, True)


def test_two_patients_are_never_mixed():
    both = Story().well().resources + Story(id="q").in_shock().resources
    assert post(both).status_code == 400
    assert [post(both, f"?patient={id}").json()["state"] for id in "pq"] == ["no-sepsis", "septic-shock"]
    assert post(both, "?patient=r").status_code == 404


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"resourceType": "Patient"}', b'{"resourceType": "Bundle", "entry": 3}']
)
def test_a_body_that_is_not_a_bundle(body):
    assert Service().request("POST", "/v1/assessments", content=body).status_code == 400


def test_no_server_no_patient_and_no_answer():
    path = "/v1/patients/p/assessment"
    refusing = FaultyEhr([], lambda request: httpx.Response(401))
    assert [Service(ehr).request("GET", path).status_code for ehr in (None, FaultyEhr([]), refusing)] == [503, 404, 502]


def test_openapi_describes_every_message_it_refers_to():
    response = Service().request("GET", "/openapi.json")
    assert (
        set(re.findall(r"#/components/schemas/(\w+)", response.text)) <= response.json()["components"]["schemas"].keys()
    )
    assert "sofa" in response.json()["components"]["schemas"]["Assessment"]["properties"]


def test_every_route_but_health_needs_a_key():
    key = new_key()
    service = Service(no_auth=False, api_keys=[key_hash(key)])
    paths = service.request("GET", "/openapi.json", headers={"Authorization": f"Bearer {key}"}).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods] + [("get", "/openapi.json")]
    assert len(routes) >= 6
    for method, path in routes:
        for offered in ({}, {"Authorization": "Bearer "}, {"X-API-Key": key_hash(key)}, {"X-API-Key": new_key()}):
            assert service.request(method, path, headers=offered).status_code == (
                200 if path in ("/health", "/ready") else 401
            )
        assert service.request(method, path, headers={"X-API-Key": key}).status_code != 401


def test_with_no_key_set_nobody_gets_in():
    assert Service(no_auth=False).request("GET", "/cds-services", headers={"X-API-Key": ""}).status_code == 401


def test_no_auth_is_for_loopback_callers_and_loopback_names():
    assert Service().request("GET", "/cds-services").headers["cache-control"] == "no-store"
    assert Service().request("GET", "/cds-services", client="elsewhere").status_code == 401
    assert Service().request("GET", "/cds-services", headers={"Host": "rebound.example"}).status_code == 401
