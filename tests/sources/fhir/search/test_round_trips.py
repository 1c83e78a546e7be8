"""How long a clinician waits is how many requests follow one another."""

import asyncio

import pytest

from tests.support.service import EHR, Service
from tests.support.story import Story
from tests.support.vendor_servers import SERVERS, Hapi


class Counting:
    """Answers only when nobody has anything more to ask, so each answering is one round trip."""

    def __init__(self, ehr):
        self.ehr, self.trips, self._waiting = ehr, 0, []

    async def __call__(self, request):
        self._waiting.append(turn := asyncio.Event())
        if len(self._waiting) == 1:
            for _ in range(200):
                await asyncio.sleep(0)
            waiting, self._waiting, self.trips = self._waiting, [], self.trips + 1
            for it in waiting:
                it.set()
        await turn.wait()
        return self.ehr(request)

    def of_a_hook(self, service):
        self.trips = 0
        ((indicator, _),) = service.headlines(fhirServer=EHR)
        return indicator, self.trips


def three_days():
    return Story(-72).septic().measure(-20, weight=80).measure(-2, lactate=4.6)


@pytest.mark.parametrize("make", SERVERS)
def test_a_polled_patient_is_at_most_two_deep(make):
    story = three_days()
    ehr = Counting(SERVERS[make]([story.resources]))
    service = Service(ehr, fhir_profile=make, mimic_overlay=make == "hapi")
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    service.poll(-0.02)
    assert ehr.of_a_hook(service) in [("warning", 1), *[("warning", 2)] * (make != "hapi")]
    ehr.ehr.add(story.infuse().resources)  # at Epic, a drug that has not been read before
    assert ehr.of_a_hook(service) in [("critical", 1), ("critical", 2)]


def test_a_new_patient_with_a_short_stay_is_one_deep_on_hapi():
    ehr = Counting(Hapi([three_days().infuse().resources]))
    assert ehr.of_a_hook(Service(ehr)) == ("critical", 1)


def read(ehr, **settings):
    return Service(ehr, **settings).get("/v1/patients/p/assessment")


@pytest.mark.parametrize("page", [30, 110, 254, 255, 256, 509])
def test_any_page_size_brings_the_whole_record(page):
    story = three_days().infuse()
    paged = Hapi([story.resources])
    paged.most = page
    assert read(paged) == read(Hapi([story.resources]))
    assert any(b"date=" in it.content for it in paged.requests) == (page == 30)  # too many pages: ask by date


def test_an_entry_that_slips_between_two_offsets_is_not_lost():
    story = Story(-24).vitals(end=-12).measure(-1, lactate=6).vitals(-12)
    ehr = Hapi([story.resources])
    ehr.most = 84  # the lactate is the first entry past the first page

    def deleting(request):
        if b"_offset=83" in request.content:
            del ehr.resources[2:4]
        return ehr(request)

    assert read(deleting)["values"]["lactate"]["value"] == 6


def test_a_long_admission_is_read_from_its_start():
    story = Story(-24 * 20).vitals(-6).infection(-24 * 19).measure(-24 * 19, creatinine=5.5)
    story.ventilate(-24 * 19, -24 * 18).measure(-24 * 200, creatinine=3)
    ehr = Hapi([story.resources])
    ehr.most = 5
    found = read(ehr)
    assert (found["state"], found["infection"]["hours"] > 24 * 18, len(found["chronic"])) == ("sepsis", True, 1)
