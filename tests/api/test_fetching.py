"""Fetching a chart over REST from a FHIR server that pages, fails or refuses."""

import asyncio

import httpx
import pytest

from app.errors import AuthServerError
from app.oauth import SMART, AuthServer
from app.sources.fhir.client.requests import connection_pool
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story


def assessment(ehr, **settings):
    return Service(ehr, **settings).request("GET", "/v1/patients/p/assessment").json()


def paged(story, link, second_page):
    """Return an EHR that puts the medications on a second page."""

    def fault(request):
        if request.url.path.endswith("MedicationAdministration"):
            return searchset([], next=link)
        return second_page() if "page" in request.url.params else None

    return FaultyEhr(story.resources, fault)


@pytest.mark.parametrize("link", [f"{EHR}?page=2", "?page=2", "/fhir?page=2"])
def test_next_is_followed_absolute_or_relative(link):
    story = Story().in_shock()
    assert assessment(paged(story, link, lambda: searchset(story.resources)))["state"] == "septic-shock"


@pytest.mark.parametrize(
    ("link", "second_page", "cause"),
    [
        ("http://127.0.0.1:10/fhir?page=2", None, "on another server"),
        ("?page=2", httpx.Response(500), "answered 500"),
        ("?page=2", httpx.Response(410), "answered 410"),
        ("?page=2", httpx.Response(302, headers={"Location": "http://127.0.0.1:10/"}), "answered 302"),
        ("?page=2", httpx.Response(200, content=b'{"resourceType": "Bundle", "entry": [{'), "cut short"),
        ("?page=2", searchset([], next="?page=2"), "pages repeat"),
    ],
)
def test_a_failed_page_is_never_normal_data(link, second_page, cause):
    ehr = paged(Story().well(), link, lambda: second_page)
    found = assessment(ehr)
    assert (found["state"], cause in found["cannot_assess"][0]) == ("cannot-assess", True)
    assert {it.url.port for it in ehr.requests} == {9}


@pytest.mark.parametrize(
    "first", [httpx.Response(410), httpx.Response(503), httpx.Response(429, headers={"Retry-After": "0"})]
)
def test_a_transient_fault_is_retried_and_an_expired_search_begun_again(first):
    story = Story().in_shock()
    answers = iter([first, searchset(story.resources)])
    found = assessment(paged(story, "?page=2", lambda: next(answers)))
    assert (found["state"], found["cannot_assess"]) == ("septic-shock", [])


def test_a_long_retry_after_is_not_waited_for_or_defied():
    ehr = paged(Story().well(), "?page=2", lambda: httpx.Response(429, headers={"Retry-After": "120"}))
    assert (assessment(ehr)["state"], len(ehr.asked("page=2"))) == ("cannot-assess", 1)


def test_a_refused_search_for_results_does_not_succeed_with_no_labs():
    ehr = FaultyEhr(Story().well().resources, lambda it: httpx.Response(400) if "Observation" in it.url.path else None)
    assert "vital signs and results could not be read" in assessment(ehr)["cannot_assess"][0]


def test_a_type_the_server_lacks_can_be_declared():
    ehr = FaultyEhr(Story().well().resources, lambda it: httpx.Response(404) if "Specimen" in it.url.path else None)
    assert [assessment(ehr, **it)["state"] for it in ({}, {"fhir_lacks": ["Specimen"]})] == [
        "cannot-assess",
        "no-sepsis",
    ]


def test_a_medication_that_no_include_brings_is_read_once():
    story = Story().septic().measure(lactate=4)
    for start in (-3, -2):
        story.infuse(start=start, medicationCodeableConcept=None, medicationReference={"reference": "Medication/7"})
    story.resources.append({"resourceType": "Medication", "id": "7", "code": {"text": "Norepinephrine"}})
    ehr = FaultyEhr(story.resources, lambda it: httpx.Response(400) if "_include" in it.url.params else None)
    assert (assessment(ehr)["state"], len(ehr.asked("Medication/7"))) == ("septic-shock", 1)


def test_searches_name_our_codes_end_in_z_and_pass_the_cache():
    ehr = FaultyEhr(Story().well().resources, lambda it: httpx.Response(400) if b"_offset" in it.content else None)
    assessment(ehr)
    forms = [httpx.QueryParams(it.content.decode() or it.url.query) for it in ehr.asked("Observation")]
    forms = [it for it in forms if it.get("category") not in ("LDA", "laboratory")]
    assert len([it for it in forms if "date" in it]) == 4
    assert all("http://loinc.org|" in form["code"] for form in forms)
    assert all("|" not in form["code"].rpartition(",")[2] for form in forms)  # see Terminology.search_value
    assert all(date.endswith("Z") for form in forms for date in form.get_list("date"))
    assert {it.headers["cache-control"] for it in ehr.requests} == {"no-cache"}


def test_a_patient_id_stays_text_in_a_query():
    ehr = FaultyEhr([], lambda it: searchset([]))
    Service(ehr).hook("a,b&patient=c/../d", fhirServer=EHR)
    assert ehr.asked("Patient/")[0].url.raw_path == b"/fhir/Patient/a%2Cb%26patient%3Dc%2F..%2Fd"
    assert ehr.asked("Encounter")[0].url.params.get_list("patient") == [r"a\,b&patient=c/../d"]


def test_the_same_page_under_ever_new_links_is_not_followed():
    story = Story().in_shock()
    ehr = paged(story, "?page=2", lambda: searchset(story.resources, next=f"?page={len(ehr.requests)}"))
    assert ("pages repeat" in assessment(ehr)["cannot_assess"][0], len(ehr.asked("page="))) == (True, 2)


@pytest.mark.parametrize(("chunk_bytes", "seconds", "reason"), [(1, 0.2, "in time"), (2**20, 30, "over the limit")])
def test_a_token_server_whose_answer_never_ends_is_given_up_on(chunk_bytes, seconds, reason):
    async def drip():
        while True:
            yield b" " * chunk_bytes
            await asyncio.sleep(0.01)

    async def discover():
        async with connection_pool(seconds, httpx.MockTransport(lambda _: httpx.Response(200, content=drip()))) as http:
            await AuthServer.discover(http, EHR, SMART, [])

    with pytest.raises(AuthServerError, match=reason):
        asyncio.run(asyncio.wait_for(discover(), 60))
