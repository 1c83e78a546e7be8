"""What a server refuses, withholds or leaves out is never taken for a well patient."""

import httpx
import pytest

from app.check.advice import next_steps
from app.check.analysis import analyse_sample
from app.check.server import sample_server
from app.errors import ConfigurationError
from app.settings import Settings
from app.site import Site
from app.sources.fhir.profiles import profile_named
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story, bundle, coded
from tests.support.vendor_servers import SERVERS, Epic, Hapi, Oracle, outcome
from tests.support.vendor_shapes import EPIC, patients

PATIENTS = patients()
either_profile = pytest.mark.parametrize("profile", ["epic", None])


def state(service, id="well"):
    found = service.get(f"/v1/patients/{id}/assessment")
    return found["state"], bool(found["cannot_assess"])


@either_profile
@pytest.mark.parametrize("how", ["refuses", "withholds"])
@pytest.mark.parametrize("what", ["vital-signs", "laboratory", "LDA", "MedicationAdministration", "ServiceRequest"])
def test_what_the_app_is_not_registered_for(profile, how, what):
    assert state(Epic([PATIENTS["well"]], **{how: [what]}).service(profile)) == ("cannot-assess", True)


@either_profile
def test_one_refused_category_does_not_cost_the_others(profile):
    assert state(Epic([PATIENTS["shock"]], refuses=["LDA"]).service(profile), "shock") == ("septic-shock", True)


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


def test_a_refused_specimen_search_is_excused_only_in_a_make_that_has_none():
    ehr = FaultyEhr(PATIENTS["well"], lambda it: httpx.Response(400) if "Specimen" in it.url.path else None)
    assert (state(Service(ehr)), state(Oracle().service())) == (("cannot-assess", True), ("no-sepsis", False))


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


@pytest.mark.parametrize("make", ["epic", "oracle"])
def test_a_census_by_location_that_the_server_has_not_is_stale_and_not_empty(make):
    service = SERVERS[make]().service(make, census_locations=["icu"]).poll(-1).poll(0)
    assert [it["topic"] for it in service.alerts()] == ["censusstale"]


def test_cards_keep_to_epics_rules_and_order_from_the_sites_preference_list(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "epic"\n[orders]\ncodes = { lactate = "LAB95" }\n')
    story = Story().vitals().infection(-4).measure(-4, creatinine=2.4).infuse()
    orders = {}
    for profiles in ({}, {EHR: str(tmp_path / "ours.toml")}):
        (card,) = Epic([story.resources]).service(fhir_profiles=profiles).hook(fhirServer=EHR).json()["cards"]
        topic = card["source"]["topic"]["code"]
        assert (card["selectionBehavior"], topic.isalnum(), len(topic) <= 100) == ("any", True, True)
        ((action,),) = (it["actions"] for it in card["suggestions"])
        assert action["description"] == "Order lactate"
        orders[bool(profiles)] = action["resource"]
    assert (orders[False]["code"]["coding"], "category" in orders[False]) == (coded("32693-4")["coding"], False)
    assert orders[True]["code"]["coding"] == [
        {"system": "urn:com.epic.cdshooks.action.code.system.preference-list-item", "code": "LAB95"}
    ]
    assert orders[True]["category"][0]["coding"][0]["code"] == "inpatient"


def test_a_site_may_say_that_it_has_no_lines_and_airways(tmp_path):
    (tmp_path / "ours.toml").write_bytes(b'\xef\xbb\xbfextends = "epic"\r\n[observations]\r\ndevices = []\r\n')
    ehr = Epic([PATIENTS["well"]])
    assert state(ehr.service(str(tmp_path / "ours.toml"))) == ("no-sepsis", False)
    assert (len(ehr.requests) > 5, [it for it in ehr.requests if "LDA" in str(it.url)]) == (True, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pagesize = 1", "unknown field `pagesize`"),
        ('extends = "meditech"', "no profile is named 'meditech'"),
        ('fall_back_to = ["x"]', "no profile is named 'x'"),
        ('[orders]\ncodes = { lactate = "1" }', "codes need a system"),
        ('[observations]\nbedside = [{ codes = true, but = ["pulse"] }]', "unknown concepts: pulse"),
        ("batch = yes", "line 1"),
    ],
)
def test_a_wrong_profile_is_named(tmp_path, text, cause):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        profile_named(str(tmp_path / "ours.toml"))


@pytest.mark.parametrize("make", ["epic", "oracle"])
def test_check_names_the_make_and_with_its_profile_finds_no_needed_search_refused(make):
    steps = {}
    for profile in ("hapi", make):
        site = Site(Settings(fhir_profile=profile))
        sample = sample_server(EHR, site, None, ["shock"], httpx.MockTransport(SERVERS[make]()))
        steps[profile] = " ".join(next_steps(analyse_sample(sample, site)[0], has_codes=True))
    assert f'fhir_profile = "{make}"' in steps["hapi"]
    assert ("fhir_profile" in steps[make], "administrator" in steps[make]) == (False, False)


def test_a_profile_may_call_its_fingerprints_signs(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "epic"\nsigns = ["urn:ours"]')
    assert profile_named(str(tmp_path / "ours.toml")).fingerprints == ("urn:ours",)


def test_a_profile_as_people_type_it(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "Epic"\npage_size = "200"')
    assert profile_named(str(tmp_path / "ours.toml")).page_size == 200
