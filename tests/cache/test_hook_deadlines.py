"""A polled patient's hook when the EHR is slow or down, with and without the user's own token."""

import asyncio
import time

import httpx
import pytest

from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story

USERS_TOKEN = {"fhirServer": EHR, "fhirAuthorization": {"access_token": "the-users"}}
SLOW = 0.4  # seconds: longer than a polled patient's hook waits for the chart, by default
NEVER = 600


def polled_patient_in_shock(*, patient_delay, search_delay, refused=None, **settings):
    """Return a service whose EHR has turned slow since the last poll, and answers 403 for the `refused` type."""
    ehr, delays = FaultyEhr(Story().in_shock().resources), {}

    async def answer(request):
        kind = request.url.path.split("/")[2] if request.url.path.count("/") > 1 else ""
        if not delays:
            return ehr(request)
        if kind == "Patient":
            await asyncio.sleep(delays["patient"])
        elif kind != refused:
            await asyncio.sleep(delays["search"])
        return httpx.Response(403) if kind == refused else ehr(request)

    service = Service(answer, polled_hook_deadline_seconds=0.5, fhir_timeout=NEVER, **settings)
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    service.poll(0)
    delays |= {"patient": patient_delay, "search": search_delay}
    return service


@pytest.mark.parametrize(
    ("search_delay", "call"),
    [(SLOW, USERS_TOKEN), (NEVER, USERS_TOKEN), (NEVER, {"fhirServer": EHR})],
    ids=["all is slow", "the searches hang", "no token"],
)
def test_a_slow_ehr_does_not_cost_the_card_or_use_up_the_ordinary_deadline(search_delay, call):
    patient_delay = SLOW if call is USERS_TOKEN else NEVER
    service = polled_patient_in_shock(patient_delay=patient_delay, search_delay=search_delay)
    began = time.monotonic()
    ((indicator, summary),) = service.headlines(**call)
    assert (indicator, summary.startswith("Septic shock")) == ("critical", True)
    assert time.monotonic() - began < service.site.settings.hook_deadline_seconds / 2


@pytest.mark.parametrize(
    "fault",
    [
        {"patient_delay": NEVER, "search_delay": NEVER, "hook_deadline_seconds": 0.8},
        {"patient_delay": SLOW, "search_delay": NEVER, "refused": "Patient", "hook_deadline_seconds": 0.8},
        {"patient_delay": SLOW, "search_delay": 0, "refused": "Observation"},
        {"patient_delay": 0, "search_delay": NEVER, "refused": "Observation", "hook_deadline_seconds": 0.8},
    ],
    ids=["no answer", "the Patient is refused", "the results are refused", "refused while others hang"],
)
def test_the_stored_chart_is_not_shown_to_a_token_that_has_not_passed_the_check(fault):
    (card,) = polled_patient_in_shock(**fault).hook(**USERS_TOKEN).json()["cards"]
    assert card["indicator"] == "warning"
    assert "4.6" not in card["summary"] + card["detail"]  # the stored lactate


def test_a_stale_stored_chart_is_not_shown_to_a_token_that_is_refused_the_results():
    service = polled_patient_in_shock(patient_delay=0, search_delay=0, refused="Observation", reread_minutes=1)
    service.now += 900
    (card,) = service.hook(**USERS_TOKEN).json()["cards"]
    assert "4.6" not in card["summary"] + card["detail"]


def test_a_token_that_may_not_use_the_stored_chart_has_the_ordinary_deadline_to_fetch_its_own():
    service = polled_patient_in_shock(patient_delay=SLOW, search_delay=0.1, refused="Specimen")
    assert service.headlines(**USERS_TOKEN)[0][0] == "critical"


def test_what_was_prefetched_counts_when_the_stored_chart_stands_in():
    story = Story().well()
    ehr = FaultyEhr(story.resources)
    service = Service(ehr)
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    service.poll(0).now += 900
    ehr.fault = lambda request: httpx.Response(501)
    story.measure(0.2, lactate=6)
    ((_, summary),) = service.headlines(fhirServer=EHR, prefetch={"observations": searchset(ehr.of("Observation"))})
    assert summary.startswith("Hypoperfusion")
