"""Reports, diagnoses, merged records and unknown codes are fetched, and a server without them is no worse off."""

import httpx
import pytest

from app.sources.fhir.client.requests import LONGEST_GET
from app.sources.fhir.search.parts import EXTRA_PARTS
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story, coded, period, when
from tests.support.vendor_servers import SERVERS, Hapi, outcome

each_vendor = pytest.mark.parametrize("vendor", SERVERS)
LABORATORY = [coded("laboratory", "http://terminology.hl7.org/CodeSystem/observation-category")]


def assessed(service):
    return service.get("/v1/patients/p/assessment")


def polled(service):
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    return service.poll(0).poll(0.02).get("/v1/census")["patients"][0]["state"]


@each_vendor
def test_a_culture_that_is_only_a_report(vendor):
    story = Story().well().doses(-4).measure(-3, creatinine=2.4)
    story.add("DiagnosticReport", status="final", code=coded("600-7"), effectiveDateTime=when(-4))
    service = SERVERS[vendor]([story.resources]).service(vendor)
    assert (assessed(service)["state"], polled(service)) == ("sepsis", "sepsis")


@pytest.mark.parametrize("began", [-4, -200], ids=["lately", "over a week ago"])
def test_a_vasopressor_that_is_only_a_statement(began):
    story = Story(-240).septic().measure(-20, weight=80).measure(-2, lactate=4.6)
    drug = {"reference": "Medication/m"}
    story.add("MedicationStatement", status="active", medicationReference=drug, effectivePeriod=period(began))
    ehr = Hapi([story.resources, [{"resourceType": "Medication", "id": "m", "code": {"text": "Norepinephrine"}}]])
    service = ehr.service()
    assert (assessed(service)["state"], polled(service)) == ("septic-shock", "septic-shock")


@each_vendor
def test_a_lactate_under_an_unknown_code_is_fetched_and_doubted(vendor):
    story = Story().vitals().infection(-4).measure(-3, creatinine=2.4, weight=80).infuse()
    ehr = SERVERS[vendor]([story.resources])
    story.observe("0", 6, "mmol/L", category=LABORATORY)
    ehr.resources.append(story.last | {"code": coded("LAC9", "urn:lab") | {"text": "Lactate"}})
    found = assessed(ehr.service(vendor))
    assert [(it["reason"], it["concepts"]) for it in found["doubts"]] == [("unknown-code", ["lactate"])]


@pytest.mark.parametrize("old_id_is_known", [True, False])
def test_care_that_is_filed_under_a_replaced_id(old_id_is_known):
    story, old = Story().well().measure(-3, creatinine=2.4), Story(id="old", admitted=None).infection(-4)
    story.resources[0]["link"] = [{"type": "replaces", "other": {"reference": "Patient/old"}}]
    service = Hapi([story.resources, old.resources if old_id_is_known else old.resources[1:]]).service()
    assert (assessed(service)["state"], assessed(service)["cannot_assess"]) == ("sepsis", [])
    assert polled(service) == "sepsis"


@pytest.mark.parametrize(
    "response",
    [*map(httpx.Response, (400, 401, 403, 404, 501)), searchset([outcome("59204", kind="suppressed")])],
    ids=["400", "401", "403", "404", "501", "withheld"],
)
def test_a_server_that_lacks_the_extra_types_leaves_no_gap(response):
    ehr = FaultyEhr(Story().well().resources, lambda it: response if it.url.path.endswith(EXTRA_PARTS) else None)
    service = Service(ehr)
    assert (assessed(service)["state"], service.headlines(fhirServer=EHR)) == ("no-sepsis", [])
    assert all(map(ehr.asked, EXTRA_PARTS))
    assert polled(service) == "no-sepsis"


def test_a_server_that_has_reports_and_fails_to_send_them_leaves_one():
    ehr = FaultyEhr(Story().well().resources, lambda it: httpx.Response(500) if "Report" in it.url.path else None)
    assert "laboratory reports" in assessed(Service(ehr))["cannot_assess"][0]


@pytest.mark.parametrize("server", [{}, {"fhirServer": EHR}])
@pytest.mark.parametrize("extra", [{}, {"conditions": outcome(None, "error")}])
def test_a_prefetch_without_the_extra_types_is_complete(server, extra):
    ehr = FaultyEhr(Story().well().resources)
    prefetch = {"patient": ehr.resources[0], "encounters": searchset(ehr.of("Encounter"))}
    prefetch |= {"observations": searchset(ehr.of("Observation"))} | extra
    prefetch |= dict.fromkeys(["medicationAdministrations", "medicationRequests", "procedures", "serviceRequests"])
    assert (Service(ehr).headlines(prefetch=prefetch | {"specimens": None}, **server), ehr.requests) == ([], [])


def test_a_report_is_fetched_when_the_prefetch_has_an_antibiotic_and_no_culture():
    story = Story().vitals().doses(-4).measure(-3, creatinine=2.4)
    story.add("DiagnosticReport", status="final", code=coded("600-7"), effectiveDateTime=when(-5))
    ehr = FaultyEhr(story.resources)
    prefetch = dict.fromkeys(["medicationRequests", "procedures", "serviceRequests", "specimens"])
    prefetch |= {"patient": ehr.resources[0], "encounters": searchset(ehr.of("Encounter"))}
    prefetch |= {"observations": searchset(ehr.of("Observation"))}
    prefetch |= {"medicationAdministrations": searchset(ehr.of("MedicationAdministration"))}
    assert "Sepsis" in str(Service(ehr).headlines(prefetch=prefetch, fhirServer=EHR))
    assert not ehr.asked("Observation")


@pytest.mark.parametrize("vendor", ["epic", "oracle"])
def test_searches_by_code_are_few_and_short_where_a_server_takes_no_post(vendor):
    ehr = SERVERS[vendor]([Story().well().resources])
    assessed(ehr.service(vendor, mimic_overlay=False))
    by_code = {it.url.params["code"]: it.url for it in ehr.requests if "code" in it.url.params}
    assert 0 < len(by_code) <= 3
    assert max(len(url.query) for url in by_code.values()) <= LONGEST_GET
