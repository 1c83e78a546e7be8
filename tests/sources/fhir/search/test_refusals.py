"""What a server refuses, withholds or leaves out is never taken for a well patient."""

import httpx
import pytest

from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story, bundle, coded
from tests.support.vendor_servers import SERVERS, Epic, Hapi, Oracle, outcome, state_and_doubt
from tests.support.vendor_shapes import EPIC, patients

PATIENTS = patients()
either_profile = pytest.mark.parametrize("profile", ["epic", None])


@either_profile
@pytest.mark.parametrize("how", ["refuses", "withholds"])
@pytest.mark.parametrize("what", ["vital-signs", "laboratory", "LDA", "MedicationAdministration", "ServiceRequest"])
def test_what_the_app_is_not_registered_for(profile, how, what):
    assert state_and_doubt(Epic([PATIENTS["well"]], **{how: [what]}).service(profile)) == ("cannot-assess", True)


@either_profile
def test_one_refused_category_does_not_cost_the_others(profile):
    assert state_and_doubt(Epic([PATIENTS["shock"]], refuses=["LDA"]).service(profile), "shock") == (
        "septic-shock",
        True,
    )


def test_withheld_data_shows_on_the_card_and_the_census():
    service = Epic([PATIENTS["well"]], withholds=["laboratory"]).service("epic")
    assert "withheld" in service.headlines("well", fhirServer=EHR)[0][1]
    service.request("PUT", "/v1/census", json={"patients": ["well"]})
    assert [it["state"] for it in service.poll(0).get("/v1/census")["patients"]] == ["cannot-assess"]


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (outcome("4101"), "no-sepsis"),
        (outcome("4101", "error", "not-found"), "no-sepsis"),
        (outcome("4122"), "no-sepsis"),
        (outcome(None, "information", "informational"), "no-sepsis"),
        (outcome("59204"), "cannot-assess"),
        (outcome("4119"), "no-sepsis"),
        (outcome("4113"), "cannot-assess"),
        (outcome("99999"), "cannot-assess"),
        (outcome(None, kind="suppressed"), "cannot-assess"),
        (outcome(None, "error"), "cannot-assess"),
        (outcome("4101") | {"issue": outcome("4101")["issue"] + outcome("59204")["issue"]}, "cannot-assess"),
        ({"resourceType": "OperationOutcome", "issue": "mangled"}, "cannot-assess"),
    ],
)
def test_an_outcome_inside_a_200(note, expected):
    posted = Service().request("POST", "/v1/assessments", json=bundle([*PATIENTS["well"], note]))
    assert posted.json()["state"] == expected


@either_profile
def test_a_server_that_takes_nothing_but_categories(profile):
    class Strict(Epic):
        def found(self, kind, query):
            return super().found(kind, query.remove("code") if kind == "Observation" else query)

    found = Strict([PATIENTS["shock"]]).service(profile).get("/v1/patients/shock/assessment")
    assert (found["state"], found["sofa"]["respiration"], found["cannot_assess"]) == ("septic-shock", 3, [])


def test_a_refused_specimen_search_is_excused_only_in_a_vendor_that_has_none():
    ehr = FaultyEhr(PATIENTS["well"], lambda it: httpx.Response(400) if "Specimen" in it.url.path else None)
    assert (state_and_doubt(Service(ehr)), state_and_doubt(Oracle().service())) == (
        ("cannot-assess", True),
        ("no-sepsis", False),
    )


def test_a_fallback_in_one_poll_loses_nothing_in_the_next():
    ehr = Hapi([Story(-120).vitals(-6).infection(-100, -90).measure(-100, creatinine=3).infuse(start=-99).resources])
    refusing = True

    def sometimes(request):
        dated = b"date=" in request.url.query + request.content or b"authoredon" in request.content
        return httpx.Response(400) if refusing and dated else ehr(request)

    service = Service(sometimes)
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    before = service.poll(0).get("/v1/census")["patients"][0]["state"]
    refusing = False
    assert before == service.poll(0.02).get("/v1/census")["patients"][0]["state"] == "sepsis"


@pytest.mark.parametrize("says_what_it_searched", [True, False])
def test_prefetched_vital_signs_alone_are_not_the_chart(says_what_it_searched):
    story = Story().well().measure(lactate=6)
    ehr = Epic([story.resources])
    vitals = ehr.found("Observation", httpx.QueryParams(patient="p", category="vital-signs"))
    link = f"{EHR}/Observation?patient=p&category=vital-signs" if says_what_it_searched else None
    prefetch = {"a": ehr.resources[0], "b": searchset(ehr.resources[1:2]), "c": searchset(vitals, self=link)}
    prefetch |= dict.fromkeys(["medicationAdministrations", "medicationRequests", "procedures", "serviceRequests"])
    assert "did not send laboratory results" in Service().headlines(prefetch=prefetch)[0][1]
    assert ehr.service().headlines(prefetch=prefetch, fhirServer=EHR)[0][1].startswith("Hypoperfusion")


def test_a_later_poll_sees_a_tube_that_epic_charts_under_the_default_profile():
    story = Story().septic().measure(-1, fio2=60, pao2=66)
    ehr = Epic([story.resources])
    service = ehr.service(reread_minutes=10_000)
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    before = service.poll(0).get("/v1/census")["patients"][0]["score"]
    ehr.add(story.ventilate(-2).resources)
    assert service.poll(0.02).get("/v1/census")["patients"][0]["score"] == before + 1


def test_epics_census_is_a_list_by_id_or_identifier():
    ehr = Epic()
    items = [{"item": {"reference": f"{EHR}/{it}"}} for it in ("Patient/shock", "Encounter/well-1")]
    listed = {"resourceType": "List", "id": "eL", "identifier": [{"system": EPIC, "value": "7"}], "entry": items}
    ehr.resources.append(listed)
    for name in ("eL", f"{EPIC}|7"):
        service = ehr.service("epic", census_list=name).poll()
        assert [it["patient_id"] for it in service.get("/v1/census")["patients"]] == ["shock", "well"]
    listed |= {"entry": [], "emptyReason": coded("withheld")}
    assert len(service.poll().poll().get("/v1/census")["patients"]) == 2


@pytest.mark.parametrize("vendor", ["epic", "oracle"])
def test_a_census_by_location_that_the_server_has_not_is_stale_and_not_empty(vendor):
    service = SERVERS[vendor]().service(vendor, census_locations=["icu"]).poll(-1).poll(0)
    assert [it["topic"] for it in service.alerts()] == ["censusstale"]
