"""The same patient, written three ways, gets the same assessment by every route."""

import json
from functools import cache, partial

import httpx
import msgspec
import pytest

from app.assessment.assess import assess
from app.cards.card import card_for
from tests.support.command import run
from tests.support.service import EHR, Service
from tests.support.story import bundle, chart_of, seconds, shipped_config, when
from tests.support.vendor_servers import SERVERS, Epic, Hapi, Oracle
from tests.support.vendor_shapes import SHAPES, patients

PATIENTS = patients()
SET_UPS = {
    "hapi": (Hapi, None),
    "epic": (Epic, "epic"),
    "oracle": (Oracle, "oracle"),
    "epic with no profile": (Epic, None),
    "oracle with no profile": (Oracle, None),
    "a lenient oracle with no profile": (partial(Oracle, lenient=True), None),
}
set_ups = pytest.mark.parametrize(("server", "profile"), SET_UPS.values(), ids=SET_UPS)


@cache
def expected(patient_id):
    return assess(chart_of(PATIENTS[patient_id], patient_id), seconds(0), shipped_config())


def as_json(assessment):
    return json.loads(msgspec.json.encode(assessment))


def words(cards):
    return [(it["indicator"], it["summary"], it["detail"]) for it in filter(None, cards)]


def test_the_patients_are_what_they_are_called():
    assert {
        patient_id: (expected(patient_id).state, expected(patient_id).cannot_assess) for patient_id in PATIENTS
    } == {
        "shock": ("septic-shock", []),
        "sepsis": ("sepsis", []),
        "well": ("no-sepsis", []),
        "child": ("septic-shock", []),
    }
    # 4 needs the dose, 3 the tube and the FiO2, and 2 that the venous gas is left out.
    assert (expected("shock").sofa.cardiovascular, expected("shock").sofa.respiration) == (4, 3)
    assert (expected("sepsis").sofa.respiration, expected("sepsis").sofa.cns) == (2, 1)
    assert expected("child").definition == "phoenix"


@pytest.mark.parametrize("vendor", SHAPES)
def test_exported_as_ndjson(vendor, tmp_path):
    lines = (json.dumps(it) for resources in PATIENTS.values() for it in SHAPES[vendor](resources))
    (tmp_path / "export.ndjson").write_text("\n".join(lines))
    for patient_id in PATIENTS:
        found = run("assess", tmp_path / "export.ndjson", "--patient", patient_id, "--at", when(0), "--json")
        assert json.loads(found.out) == as_json(expected(patient_id))


@pytest.mark.parametrize("vendor", SHAPES)
def test_posted_with_default_settings(vendor):
    service = Service()
    for patient_id, resources in PATIENTS.items():
        written = SHAPES[vendor](resources)
        assert service.request("POST", "/v1/assessments", json=bundle(written)).json() == as_json(expected(patient_id))
        support = [(it.concept, it.start, it.end) for it in chart_of(written, patient_id).treatments]
        assert support == [(it.concept, it.start, it.end) for it in chart_of(resources, patient_id).treatments]


@set_ups
def test_rest_and_the_hook(server, profile):
    service = server().service(profile)
    for patient_id in PATIENTS:
        assert service.get(f"/v1/patients/{patient_id}/assessment") == as_json(expected(patient_id))
        assert words(service.hook(patient_id, fhirServer=EHR).json()["cards"]) == words(
            [as_json(card_for(expected(patient_id), linked=True))]
        )


@set_ups
def test_the_poller_and_a_hook_on_its_copy(server, profile):
    service = server().service(profile)
    service.request("PUT", "/v1/census", json={"patients": list(PATIENTS)})
    service.poll(-0.02).poll(0)
    listed = {it["patient_id"]: (it["state"], it["score"]) for it in service.get("/v1/census")["patients"]}
    assert listed == {
        patient_id: (expected(patient_id).state, expected(patient_id).score.total) for patient_id in PATIENTS
    }
    for patient_id in PATIENTS:
        assert words(service.hook(patient_id, fhirServer=EHR).json()["cards"]) == words(
            [as_json(card_for(expected(patient_id), linked=True))]
        )


@pytest.mark.parametrize("vendor", SERVERS)
def test_a_profile_is_never_refused_by_its_own_vendor(vendor):
    ehr = SERVERS[vendor]()
    service = ehr.service(vendor)
    service.request("PUT", "/v1/census", json={"patients": ["shock"]})
    service.poll(0).get("/v1/patients/sepsis/assessment")
    assert (len(ehr.requests) > 10, ehr.refusals) == (True, [])
    assert not [it for it in ehr.requests if b"_lastUpdated" in it.url.query + it.content]


@pytest.mark.parametrize("vendor", SERVERS)
@pytest.mark.parametrize("configured", [True, False])
def test_the_prefetch_that_a_profile_asks_for_is_enough(vendor, configured):
    ehr = SERVERS[vendor]()
    ehr.largest_page = ehr.default_page = 1000
    ehr.page_length = lambda *_: 1000
    templates = Service(fhir_profile=vendor).get("/cds-services")["services"][0]["prefetch"]
    service = Service(fhir_profile=vendor) if configured else Service()
    for patient_id in ("shock", "well"):
        asked = {key: f"{EHR}/{it.replace('{{context.patientId}}', patient_id)}" for key, it in templates.items()}
        prefetch = {key: ehr(httpx.Request("GET", url)).json() for key, url in asked.items()}
        if vendor == "epic":  # no search brings these
            prefetch["drugs"] = bundle([it for it in ehr.resources if it["resourceType"] == "Medication"])
        assert [it[0] for it in service.headlines(patient_id, prefetch=prefetch)] == (
            ["critical"] if patient_id == "shock" else []
        )
    assert ehr.refusals == []
