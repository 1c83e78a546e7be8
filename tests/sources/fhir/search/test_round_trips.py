"""Counts the requests that follow one another, since that is how long a clinician waits."""

import asyncio

import pytest

from tests.support.service import EHR, Service
from tests.support.story import Story
from tests.support.vendor_servers import SERVERS, Hapi


class RoundTripCounter:
    """Answers only when nobody has anything more to ask, so that each round of responses is one round trip."""

    def __init__(self, ehr):
        self.ehr, self.trips, self._waiting = ehr, 0, []

    async def __call__(self, request):
        self._waiting.append(turn := asyncio.Event())
        if len(self._waiting) == 1:
            for _ in range(200):
                await asyncio.sleep(0)
            waiting, self._waiting, self.trips = self._waiting, [], self.trips + 1
            for event in waiting:
                event.set()
        await turn.wait()
        return self.ehr(request)

    def indicator_and_trips(self, service):
        self.trips = 0
        ((indicator, _),) = service.headlines(fhirServer=EHR)
        return indicator, self.trips


def three_days():
    return Story(-72).septic().measure(-20, weight=80).measure(-2, lactate=4.6)


@pytest.mark.parametrize("vendor", SERVERS)
def test_a_polled_patient_takes_at_most_two_round_trips(vendor):
    story = three_days()
    ehr = RoundTripCounter(SERVERS[vendor]([story.resources]))
    service = Service(ehr, fhir_profile=vendor, mimic_overlay=vendor == "hapi")
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    service.poll(-0.02)
    indicator, trips = ehr.indicator_and_trips(service)
    assert indicator == "warning"
    assert 1 <= trips <= (1 if vendor == "hapi" else 2)
    ehr.ehr.add(story.infuse().resources)  # at Epic, a drug that has not been read before
    assert ehr.indicator_and_trips(service) in [("critical", 1), ("critical", 2)]


def test_a_new_patient_with_a_short_stay_takes_one_round_trip_on_hapi():
    ehr = RoundTripCounter(Hapi([three_days().infuse().resources]))
    assert ehr.indicator_and_trips(Service(ehr)) == ("critical", 1)


def read(ehr, **settings):
    return Service(ehr, **settings).get("/v1/patients/p/assessment")


@pytest.mark.parametrize("page", [30, 110, 254, 255, 256, 509])
def test_any_page_size_brings_the_whole_record(page):
    story = three_days().infuse()
    paged = Hapi([story.resources])
    paged.largest_page = page
    assert read(paged) == read(Hapi([story.resources]))
    assert any(b"date=" in it.content for it in paged.requests) == (page == 30)  # too many pages: ask by date


def test_an_entry_that_slips_between_two_offsets_is_not_lost():
    story = Story(-24).vitals(end=-12).measure(-1, lactate=6).vitals(-12)
    ehr = Hapi([story.resources])
    ehr.largest_page = 84  # the lactate is the first entry past the first page

    def deleting(request):
        if b"_offset=83" in request.content:
            del ehr.resources[2:4]
        return ehr(request)

    assert read(deleting)["values"]["lactate"]["value"] == 6


def test_a_long_admission_is_read_from_its_start():
    story = Story(-24 * 20).vitals(-6).infection(-24 * 19).measure(-24 * 19, creatinine=5.5)
    story.ventilate(-24 * 19, -24 * 18).measure(-24 * 200, creatinine=3)
    ehr = Hapi([story.resources])
    ehr.largest_page = 5
    found = read(ehr)
    assert (found["state"], found["infection"]["hours"] > 24 * 18, len(found["chronic"])) == ("sepsis", True, 1)
