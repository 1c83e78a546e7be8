"""`check` on a real HAPI server, and on servers that go wrong."""

import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs

import httpx
import pytest

from app.check.advice import next_steps
from app.check.analysis import analyse_sample
from app.check.server import sample_server
from app.errors import FhirServerError
from app.settings import Settings
from app.site import Site
from app.terminology.overlay import read_overlay
from tests.support import mimic
from tests.support.command import run
from tests.support.service import EHR, FaultyEhr, searchset
from tests.support.story import NOW, Story
from tests.support.vendor_servers import SERVERS


def ward(patient_id="p"):
    story = Story(id=patient_id).vitals(every=6).infection(-9).ventilate().order("Meropenem", -9)
    story.resources[1]["location"] = [{"location": {"reference": f"Location/{patient_id}-unit"}}]
    story.order("", -3, medicationReference={"reference": f"Medication/{patient_id}-drug"}).last.pop(
        "medicationCodeableConcept"
    )
    story.observe("", 2, "mmol/L").last["code"] = {"coding": [{"system": "urn:local", "code": "7", "display": "LACT"}]}
    story.resources += [
        {"resourceType": "Location", "id": f"{patient_id}-unit"},
        {"resourceType": "Medication", "id": f"{patient_id}-drug", "code": {"text": "Cefepime"}},
    ]
    return story


def sampled(ehr, limit=None, ids=(), **settings):
    return sample_server(EHR, Site(Settings(**settings)), limit, ids, httpx.MockTransport(ehr))


def outcomes(sample):
    return {it.name: it.outcome for it in sample.searches}


def test_hapi_honours_our_searches_and_its_local_code_is_proposed(hapi, tmp_path):
    story = ward(f"check-{time.time_ns()}")
    roster = {"resourceType": "List", "id": f"{story.id}-list", "status": "current", "mode": "working"}
    mimic.load(hapi, [*story.resources, roster])
    found = json.loads(run("check", hapi, "--patient", story.id, "--out", tmp_path / "draft.toml", "--json").out)
    assert {it["name"]: it["outcome"] for it in found["searches"] if it["outcome"] != "honoured"} == {
        "Specimen by patient": "untested",
        "Specimen by collected": "untested",
        "DiagnosticReport by patient": "untested",
        "DiagnosticReport by date": "untested",
        "MedicationDispense by patient": "untested",
        "MedicationStatement by patient": "untested",
        "Condition by patient": "untested",
    }
    assert read_overlay(found["draft"]).codes == {"urn:local": {"lactate": ["7"]}}


def test_on_hapi_the_sample_is_bounded_and_begins_with_recent_icu_patients(hapi, tmp_path):
    for number in range(3):
        story = Story(id=f"check-icu-{time.time_ns()}-{number}", admitted=(datetime.now(UTC) - NOW).days * 24 - 48)
        story.last["class"] = {"code": "ACUTE"}
        mimic.load(hapi, story.resources)
    text = run("check", hapi, "--patients", 2, "--out", tmp_path / "draft.toml").out
    assert "Read 2 patients (2 from recent ICU encounters)" in text


def test_a_server_that_ignores_everything_is_found_out_and_only_read():
    ehr = FaultyEhr(ward().resources + ward("q").resources)
    sample = sampled(ehr, limit=1)
    found = outcomes(sample)
    for name in ("Observation by patient", "Observation by code", "Observation by date", "_lastUpdated", "_include"):
        assert found[name] == "ignored"
    assert len(sample.records) == 1
    assert all(it.method == "GET" or it.url.path.endswith("/_search") for it in ehr.requests)


@pytest.mark.parametrize(
    ("url_part", "response", "name", "outcome"),
    [
        ("_lastUpdated", httpx.Response(400), "_lastUpdated", "refused"),
        ("_include", httpx.Response(400), "_include", "refused"),
        ("_search", httpx.Response(405), "POST search", "refused"),
        ("/List", httpx.Response(404), "List", "refused"),
        ("/Procedure", httpx.Response(403), "Procedure by patient", "refused"),
        ("location=", searchset([]), "Encounter by location", "failed"),
        ("/Observation?patient=p&_count=1", searchset([], next="http://127.0.0.1:7/fhir"), "paging", "failed"),
    ],
)
def test_each_fault_is_named(url_part, response, name, outcome):
    ehr = FaultyEhr(ward().resources, lambda request: response if url_part in str(request.url) else None)
    assert outcomes(sampled(ehr))[name] == outcome


def test_one_refused_parameter_is_not_blamed_on_the_others():
    ehr = FaultyEhr(ward().resources, lambda request: httpx.Response(400) if "code=" in str(request.url) else None)
    assert [name for name, it in outcomes(sampled(ehr)).items() if it == "refused"] == ["Observation by code"]


def test_a_server_that_lists_nobody_and_wants_a_category():
    def fault(request):
        parameters = parse_qs(request.url.query.decode() or request.content.decode()).keys()
        too_wide = "patient" not in parameters or (
            "/Observation" in request.url.path and not parameters & {"code", "category"}
        )
        return httpx.Response(400) if parameters and too_wide else None

    ehr = FaultyEhr(ward().resources, fault)
    with pytest.raises(FhirServerError, match="--patient ID"):
        sampled(ehr)
    (chart,) = sampled(ehr, ids=["p"]).charts(Site(Settings()).terminology)
    assert (len(chart.measurements.time), chart.gaps) == (28, [])


def test_authentication():
    def fault(request):
        return None if request.headers.get("Authorization") == "Bearer right" else httpx.Response(401)

    ehr = FaultyEhr(ward().resources, fault)
    with pytest.raises(FhirServerError, match="No token was sent"):
        sampled(ehr, fhir_token="right")  # but for no server in particular
    with pytest.raises(FhirServerError, match="did not accept the token"):
        sampled(ehr, fhir_url=EHR, fhir_token="wrong")
    assert "accepted" in sampled(ehr, fhir_url=EHR, fhir_token="right").connection


def test_a_web_page_is_no_fhir_server():
    with pytest.raises(FhirServerError, match="No FHIR server answers"):
        sampled(lambda request: httpx.Response(200, text="<html>"))


@pytest.mark.parametrize("vendor", ["epic", "oracle"])
def test_check_names_the_vendor_and_with_its_profile_finds_no_needed_search_refused(vendor):
    steps = {}
    for profile in ("hapi", vendor):
        site = Site(Settings(fhir_profile=profile))
        sample = sample_server(EHR, site, None, ["shock"], httpx.MockTransport(SERVERS[vendor]()))
        steps[profile] = " ".join(next_steps(analyse_sample(sample, site)[0], is_research=False))
    assert f'fhir_profile = "{vendor}"' in steps["hapi"]
    assert ("fhir_profile" in steps[vendor], "administrator" in steps[vendor]) == (False, False)
