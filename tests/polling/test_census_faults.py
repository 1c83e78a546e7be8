"""Faults of the census and the clock that raise no error."""

import asyncio
import time
from email.utils import formatdate

import httpx
import pytest

from app.polling.clock import SteadyClock
from tests.support.service import FaultyEhr, Service, searchset
from tests.support.story import Story


def placed(story, *places):
    """Give the story's Encounter these locations, each as its id, name and status."""
    story.resources[1]["location"] = [
        {"location": {"reference": f"Location/{id}", "display": name}, "status": status} for id, name, status in places
    ]
    return story


def in_icu(story):
    return placed(story, ("icu", None, "active"))


def census(service):
    return {bed["patient_id"]: bed for bed in service.get("/v1/census")["patients"]}


def topics(service):
    return sorted(alert["topic"] for alert in service.alerts())


@pytest.mark.parametrize("emptied", ["location", "patient"], ids=["the census search", "every Encounter search"])
def test_an_empty_census_holds_the_beds_and_is_an_operational_alert(emptied):
    ehr = FaultyEhr(in_icu(Story().in_shock()).resources)
    service = Service(ehr, census_locations=["icu"]).poll(0)
    (alert,) = service.alerts()
    service.request("POST", f"/v1/alerts/{alert['id']}/acknowledge")

    def empty(request):
        if request.url.path.endswith("Encounter") and {"location", emptied} & request.url.params.keys():
            return searchset([])
        return None

    ehr.fault = empty
    assert (topics(service.poll()), bool(census(service)["p"]["missing_since"])) == (
        ["censusdropped", "septicshock"],
        True,
    )
    ehr.fault = lambda request: None
    assert [(it["id"], it["status"]) for it in service.poll().alerts()] == [(alert["id"], "acknowledged")]
    assert census(service)["p"]["missing_since"] is None


@pytest.mark.parametrize(
    ("places", "held"),
    [
        ([("icu", None, "completed"), ("7731", "Main OR 4", "active")], True),
        ([("icu", None, "completed"), ("theatre-2", None, "active")], True),
        ([("icu", None, "reserved"), ("7732", "Suite B", "active")], True),
        ([("icu", None, "completed"), ("7733", "Orthopaedic ward", "active")], False),
    ],
)
def test_a_bed_is_held_for_a_trip_to_theatre_but_not_for_ever_or_for_a_transfer(places, held):
    story = in_icu(Story().in_shock())
    service = Service(FaultyEhr(story.resources), census_locations=["icu"], census_hold_hours=2).poll(0)
    placed(story, *places)
    assert (bool(census(service.poll())), topics(service)) == (held, ["septicshock"] if held else [])
    assert census(service.poll(2.1)) == {}


def test_a_list_that_loses_everyone_is_held_and_one_that_loses_one_patient_is_believed():
    listed = {"resourceType": "List", "id": "icu", "entry": [{"item": {"reference": f"Patient/{it}"}} for it in "ab"]}
    ehr = FaultyEhr([listed, *Story(id="a").well().resources, *Story(id="b").well().resources])
    service, entries = Service(ehr, census_list="icu").poll(0), listed["entry"]
    listed["entry"] = []
    assert (sorted(census(service.poll())), topics(service)) == (["a", "b"], ["censusdropped"])
    listed["entry"] = entries[:1]
    assert (sorted(census(service.poll())), topics(service)) == (["a"], [])


def test_a_misspelt_location_is_named_in_the_first_cycle_and_an_empty_unit_is_not(logged):
    ehr = FaultyEhr([{"resourceType": "Location", "id": "empty"}, *in_icu(Story().well()).resources])
    service = Service(ehr, census_locations=["icu", "empty", "mciu"]).poll(0)
    (alert,) = service.alerts()
    assert (list(census(service)), "no Location mciu," in alert["summary"]) == (["p"], True)
    assert "mciu" in logged.getvalue()


def test_a_misspelt_list_is_an_alert_in_the_first_cycle():
    assert topics(Service(FaultyEhr([]), census_list="mciu").poll(0)) == ["censusunknown"]


def test_polling_goes_on_after_a_restart_with_the_clock_five_hours_back():
    ehr = FaultyEhr(in_icu(Story().well()).resources)
    service = Service(ehr, census_locations=["icu"]).poll(0)
    service.now -= 5 * 3600
    assert census(service)["p"]["stale"]
    ehr.resources += in_icu(Story(id="q").well()).resources
    assert {id: bed["data_age_seconds"] for id, bed in census(service.poll()).items()} == {"p": 0, "q": 0}


def test_the_clock_follows_a_step_back_only_when_the_ehr_agrees(monkeypatch):
    clock, true_time = SteadyClock(), time.time
    monkeypatch.setattr(time, "time", lambda: true_time() - 5 * 3600)

    def hours_behind_after(date):
        asyncio.run(clock.compare_with(httpx.Response(200, headers={"Date": date})))
        return round((true_time() - clock()) / 3600)

    dates = ("soon", formatdate(true_time(), usegmt=True), formatdate(time.time(), usegmt=True))
    assert list(map(hours_behind_after, dates)) == [0, 0, 5]
    monkeypatch.undo()
    assert hours_behind_after("") == 0
