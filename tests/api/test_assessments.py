"""Assessments and timelines over REST."""

import csv
import json
import re

import httpx
import pytest

from tests.support.command import timeline
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story, bundle


def post(resources, query=""):
    return Service().request("POST", f"/v1/assessments{query}", json=bundle(resources))


def test_an_assessment_has_its_documented_fields():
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
def test_a_time_may_be_in_any_zone(at):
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
def test_a_body_that_is_not_a_bundle_is_a_400(body):
    assert Service().request("POST", "/v1/assessments", content=body).status_code == 400


def test_no_server_is_a_503_no_patient_a_404_and_a_refusal_a_502():
    path = "/v1/patients/p/assessment"
    refusing = FaultyEhr([], lambda request: httpx.Response(401))
    assert [Service(ehr).request("GET", path).status_code for ehr in (None, FaultyEhr([]), refusing)] == [503, 404, 502]


def test_openapi_describes_every_message_it_refers_to():
    response = Service().request("GET", "/openapi.json")
    assert (
        set(re.findall(r"#/components/schemas/(\w+)", response.text)) <= response.json()["components"]["schemas"].keys()
    )
    assert "sofa" in response.json()["components"]["schemas"]["Assessment"]["properties"]


def test_a_patients_timeline_is_the_same_as_the_commands(tmp_path):
    resources = Story().in_shock().resources
    (tmp_path / "chart.json").write_text(json.dumps(bundle(resources)))
    response = Service(FaultyEhr(resources)).request("GET", "/v1/patients/p/timeline")
    assert list(csv.DictReader(response.text.splitlines())) == timeline(tmp_path / "chart.json", tmp_path)
    assert "septic-shock" in response.text


def test_a_timeline_is_never_made_of_part_of_a_chart():
    ehr = FaultyEhr(Story().in_shock().resources, lambda it: httpx.Response(403) if "Medic" in it.url.path else None)
    assert Service(ehr).request("GET", "/v1/patients/p/timeline").status_code == 502
