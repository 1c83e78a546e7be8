"""Real patients in a real HAPI server, in the ICU now."""

import json
import time

import httpx
import pytest

from app.chart.time import iso, parse_moment
from tests.support import mimic
from tests.support.command import run, timeline
from tests.support.service import Service
from tests.support.story import Story, bundle

# The patient, and the moment of their stay that is moved to the present.
MOMENTS = {
    "septic-shock": ("a7bbf9a2-f7fe-5815-a637-fa59bd70b374", "2111-11-14T14:00:00Z"),
    "sepsis": ("cd462e42-c070-5235-ae76-c37733a451be", "2189-06-10T01:00:00Z"),
    "no-sepsis": ("13df78e7-150e-5eb7-be5f-5f62b2baee87", "2177-03-15T22:00:00Z"),
}


@pytest.fixture(scope="module")
def patients(hapi, shared_data):
    folder = shared_data / "mimic-iv-fhir"
    lines = mimic.read_patients(folder, [id for id, _ in MOMENTS.values()])
    loaded = {}
    for state, (id, moment) in MOMENTS.items():
        now = int(time.time())
        resources = mimic.charted_by(now, mimic.shifted(lines[id], now - parse_moment(moment)))
        loaded[state] = id, mimic.with_what_they_refer_to(folder, resources)
        mimic.load(hapi, loaded[state][1])
    return loaded


@pytest.mark.parametrize(
    ("state", "cards"),
    [("septic-shock", [("critical", "septicshock")]), ("sepsis", [("info", "sepsis")]), ("no-sepsis", [])],
)
def test_patient_view_with_no_prefetch(hapi, patients, state, cards):
    answer = Service(clock=time.time, fhir_url=hapi, fhir_timeout=60).hook(patients[state][0], fhirServer=hapi).json()
    assert [(it["indicator"], it["source"]["topic"]["code"]) for it in answer["cards"]] == cards


@pytest.mark.parametrize("state", MOMENTS)
def test_prefetch_rest_and_the_command_line_agree(hapi, patients, state, tmp_path):
    (id, resources), now = patients[state], int(time.time())
    service = Service(clock=lambda: now, fhir_url=hapi, fhir_timeout=60)
    (tmp_path / "chart.json").write_text(json.dumps(bundle(resources)))

    fetched = service.request("GET", f"/v1/patients/{id}/assessment").json()
    assert (fetched["state"], fetched["cannot_assess"]) == (state, [])
    assert service.request("POST", "/v1/assessments", json=bundle(resources)).json() == fetched
    for source in (hapi, tmp_path / "chart.json"):
        assert json.loads(run("assess", source, "--patient", id, "--at", iso(now), "--json").out) == fetched

    # As an EHR would: our own templates, first pages only.
    templates = service.request("GET", "/cds-services").json()["services"][0]["prefetch"]
    prefetch = {
        key: httpx.get(f"{hapi}/{query.replace('{{context.patientId}}', id)}", timeout=60).json()
        for key, query in templates.items()
    }
    answers = [
        [(card["indicator"], card["summary"], card["detail"]) for card in service.hook(id, **fields).json()["cards"]]
        for fields in (
            {"fhirServer": hapi},
            {"fhirServer": hapi, "prefetch": prefetch},
            {"prefetch": {"all": bundle(resources)}},
        )
    ]
    assert answers[0] == answers[1] == answers[2]


def test_a_retracted_lactate_is_gone_at_once(hapi):
    story = Story(id=f"retracted-{time.time_ns()}").well().measure(lactate=9)
    service = Service(fhir_url=hapi, fhir_timeout=60)
    mimic.load(hapi, story.resources)
    assert service.headlines(story.id, fhirServer=hapi)[0][1].startswith("Hypoperfusion")
    mimic.load(hapi, [story.last | {"status": "entered-in-error"}])
    assert service.headlines(story.id, fhirServer=hapi) == []


def test_simulated_patients_give_the_same_timeline_from_a_server_as_from_files(hapi, tmp_path):
    cohort = ("--patients", 2, "--seed", 99)
    assert (
        run("simulate", "--to", hapi, *cohort).status == run("simulate", "--out", tmp_path / "in", *cohort).status == 0
    )
    from_files = timeline(tmp_path / "in", tmp_path)
    ids = {row["patient_id"] for row in from_files}
    assert len(ids) == 2
    assert [row for row in timeline(hapi, tmp_path) if row["patient_id"] in ids] == from_files
