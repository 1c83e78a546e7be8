"""Admitting patients to the census, polling them, and what shows when polling fails."""

import asyncio
import time

import httpx
import pytest

from app.sources.fhir.client.rate_limit import RateLimiter
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.standin import StandIn
from tests.support.story import Story, period


def beds(service):
    return {it["patient_id"]: it for it in service.get("/v1/census")["patients"]}


def push_roster(service, *ids):
    return service.request("PUT", "/v1/census", json={"patients": list(ids)})


def in_bed(story, *places):
    story.resources[1]["location"] = [{"location": {"reference": f"Location/{id}"}, **more} for id, more in places]
    return story


def test_admission_transfer_and_discharge_by_location():
    bed = {"resourceType": "Location", "id": "b1", "name": "Bed 1", "partOf": {"reference": "Location/icu"}}
    ill = in_bed(Story().septic(), ("icu", {}))
    gone = in_bed(Story(id="gone").well(), ("icu", {"period": period(-20, -3)}), ("ward", {}))
    expected = in_bed(Story(id="expected").well(), ("icu", {"status": "planned"}))
    service = Service(FaultyEhr([bed, *ill.resources, *gone.resources, *expected.resources]), census_locations=["icu"])
    assert {id: (it["place"], it["state"]) for id, it in beds(service.poll()).items()} == {"p": ("icu", "sepsis")}

    in_bed(ill, ("icu", {"status": "completed"}), ("b1", {"status": "active"}))
    assert (beds(service.poll())["p"]["place"], len(service.alerts(closed=True))) == ("Bed 1", 1)
    ill.resources[1]["status"] = "finished"
    assert (beds(service.poll()), service.alerts(closed=True)[0]["closed_as"]) == ({}, "left")
    assert push_roster(service, "p").status_code == 409


def test_a_census_from_a_list_sickest_first():
    items = [{"item": {"reference": it}} for it in ("Patient/a", "Encounter/p-1")]
    listed = {
        "resourceType": "List",
        "id": "icu",
        "entry": [*items, {"item": {"reference": "Patient/x"}, "deleted": True}],
    }
    ehr = FaultyEhr([listed, *Story(id="a").well().resources, *Story().in_shock().resources])
    assert list(beds(Service(ehr, census_list="icu").poll())) == ["p", "a"]


def test_a_census_that_cannot_be_read_discharges_nobody_and_is_itself_an_alert():
    ehr = FaultyEhr(in_bed(Story().well(), ("icu", {})).resources)
    service = Service(ehr, census_locations=["icu"]).poll(0)
    ehr.fault = lambda request: httpx.Response(403) if "location" in request.url.params else None
    assert (list(beds(service.poll(0.2))), service.get("/v1/census")["stale"]) == (["p"], True)
    assert [it["topic"] for it in service.poll().alerts()] == ["censusstale"]
    ehr.fault = lambda request: None
    assert service.poll().alerts() == []


def test_a_roster_that_nobody_refreshes_goes_stale():
    service = Service(FaultyEhr(Story().well().vitals(0, 14).resources))
    push_roster(service, {"patient_id": "p", "place": "Bed 4"})
    assert [[it["topic"] for it in service.poll(at).alerts()] for at in (11, 13)] == [[], ["censusstale"]]


def test_stale_data_is_shown_as_stale_and_ends_no_alert():
    ehr = FaultyEhr(Story().in_shock().resources + Story(id="q").well().resources)
    service = Service(ehr)
    push_roster(service, "p", "q")
    service.poll(0)
    ehr.fault = lambda request: httpx.Response(401)
    found = beds(service.poll(0.25))
    assert [(it["state"], it["stale"], it["data_age_seconds"]) for it in found.values()] == [
        ("septic-shock", True, 900),
        ("cannot-assess", True, 900),
    ]
    assert found["p"]["summary"].endswith("Incomplete data")
    assert [it["topic"] for it in service.alerts()] == ["septicshock", "chartsstale"]
    metrics = service.request("GET", "/metrics").text
    for line in (
        "data_age_seconds 900.0",
        'alerts{status="open",topic="septicshock"} 1.0',
        'abstentions{model="sepsis"} 1.0',
    ):
        assert f"sepsis_cds_{line}" in metrics
    assert "sepsis_cds_fhir_errors_total 0.0" not in metrics


def test_while_the_ehr_is_down_a_hook_shows_the_stored_shock_as_stale():
    ehr = FaultyEhr(Story().in_shock().resources)
    service = Service(ehr)
    push_roster(service, "p")
    service.poll(0).now += 900
    ehr.fault = lambda request: httpx.Response(501)
    (card,) = service.hook(fhirServer=EHR).json()["cards"]
    assert (card["indicator"], "last read in full 15 min ago" in card["detail"]) == ("critical", True)
    assert service.headlines(fhirServer=EHR, fhirAuthorization={"access_token": "unproven"})[0][0] == "warning"


def test_a_dead_poller_does_not_leave_a_well_patient_looking_well():
    service = Service(FaultyEhr(Story().well().resources))
    push_roster(service, "p")
    service.poll().now += 3600
    assert (beds(service)["p"]["state"], beds(service)["p"]["stale"]) == ("cannot-assess", True)


def test_one_patient_who_hangs_holds_up_nobody_in_this_cycle_or_the_next():
    ehr = FaultyEhr(Story().septic().resources)
    release = asyncio.Event()

    async def answer(request):
        if b"stuck" in request.url.raw_path + request.content:
            await release.wait()
        return ehr(request)

    service = Service(answer)
    push_roster(service, "stuck", "missing", "p")

    async def two_cycles():
        first = asyncio.create_task(service.scheduler.cycle())
        while len(service.scheduler.poller.in_progress) != 1:
            await asyncio.sleep(0.05)
        service.now += 60
        await asyncio.wait_for(service.scheduler.cycle(), 30)
        assert not first.done()
        release.set()
        await first

    service.run(two_cycles())
    found = beds(service)
    assert (found["p"]["state"], found["p"]["data_age_seconds"]) == ("sepsis", 0)
    assert found["missing"]["error"] == "the EHR has no such patient"


@pytest.fixture
def date_aware_ehr():
    """A polled patient on a server that honours dates: the story, the server, its requests and the service."""
    story, server, requests = Story(-200).vitals(every=2).measure(-100, creatinine=1), StandIn(), []
    server.add(story.resources)

    def answer(request):
        requests.append(request)
        if request.headers.get("authorization") == "Bearer outsider":
            return httpx.Response(403)
        body = server.answer(request.url.path, request.url.query.decode(), request.content)
        requests[-1].size = len(body)
        return httpx.Response(200, content=body)

    service = Service(answer, reread_minutes=1e6)
    server.clock = lambda: service.now
    push_roster(service, "p")
    return story, server, requests, service.poll(0)


def test_a_poll_is_one_small_request_and_still_catches_a_late_result(date_aware_ehr):
    story, server, requests, service = date_aware_ehr
    first_read = sum(it.size for it in requests)
    requests.clear()
    server.add(story.measure(-20, issued=0.01, platelets=40).resources)
    assert beds(service.poll())["p"]["score"] == 3
    (request,) = requests
    assert request.size < first_read / 20
    assert b"_lastUpdated" not in request.content


def test_a_change_behind_the_recent_window_is_caught_at_the_next_full_read(date_aware_ehr):
    story, server, _, service = date_aware_ehr
    server.add(story.measure(-10, map=50).resources)
    assert beds(service.poll())["p"]["score"] == 0
    service.site.settings = service.site.settings.model_copy(update={"reread_minutes": 30})
    assert beds(service.poll(0.6))["p"]["score"] == 1


def test_a_hook_is_answered_from_the_store_plus_a_top_up_that_its_own_token_must_pass(date_aware_ehr):
    story, server, requests, service = date_aware_ehr
    first_read = sum(it.size for it in requests)
    requests.clear()
    server.add(story.infection(-1).measure(0, creatinine=3).resources)
    assert service.headlines(fhirServer=EHR)[0][1].startswith("Sepsis, day 1")
    assert sum(it.size for it in requests) < first_read / 20
    ((_, summary),) = service.headlines(fhirServer=EHR, fhirAuthorization={"access_token": "outsider"})
    assert summary.startswith("Sepsis cannot be assessed")


def test_the_pace_is_kept_and_retry_after_pauses_everyone():
    async def times(rate_limiter):
        async def one():
            await rate_limiter.acquire()
            return time.monotonic()

        return await asyncio.gather(*(one() for _ in range(30)))

    start = time.monotonic()
    assert max(asyncio.run(times(RateLimiter(100)))) - start >= 0.23

    seen = []

    def fault(request):
        seen.append(time.monotonic())
        return httpx.Response(429, headers={"Retry-After": "1"}) if len(seen) == 1 else searchset([])

    service = Service(FaultyEhr([], fault), fhir_requests_per_second=20)
    push_roster(service, "a", "b")
    service.poll()
    assert seen[2] - seen[0] >= 1
