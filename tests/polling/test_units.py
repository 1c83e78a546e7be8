"""Which unit a bed is in, and what a unit may choose for itself."""

import httpx
import pytest

from app.errors import ConfigurationError
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story
from tests.support.unit import read


def location(id, name, part_of=None, kind=None):
    parent = {"partOf": {"reference": f"Location/{part_of}"}} if part_of else {}
    typed = {"physicalType": {"coding": [{"code": kind}]}} if kind else {}
    return {"resourceType": "Location", "id": id, "name": name, **parent, **typed}


def patient_at(id, *places):
    story = Story(-1, id=id)
    story.resources[1]["location"] = [{"location": {"reference": f"Location/{place}"}} for place in places]
    return story.resources


def placements(service, query=""):
    return {bed["patient_id"]: (bed["unit"], bed["place"]) for bed in service.get(f"/v1/census{query}")["patients"]}


def hospital():
    tree = [location("h", "Hospital"), location("m", "Medical ICU", "h", "wa"), location("n", "Neuro ICU", "h", "wa")]
    tree += [location(f"r{room}", f"Room {room}", "m") for room in (1, 2)]
    tree += [location("a1", "Bed A", "r1"), location("a2", "Bed A", "r2"), location("n1", "Bed A", "n")]
    return FaultyEhr([*tree, *patient_at("one", "a1", "r1", "m"), *patient_at("two", "a2"), *patient_at("three", "n1")])


@pytest.mark.parametrize("watched", [["h"], ["m", "n"], ["h", "m"]])
def test_a_bed_is_in_its_nearest_ward_and_takes_its_rooms_name_if_it_needs_it(watched):
    service = Service(hospital(), census_locations=watched).poll(0)
    neuro = {"three": ("Neuro ICU", "Bed A")}
    medical = {"one": ("Medical ICU", "Room 1, Bed A"), "two": ("Medical ICU", "Room 2, Bed A")}
    assert (placements(service), placements(service, "?unit=neuro-icu")) == (medical | neuro, neuro)


def test_settings_claim_a_unit_by_its_name_or_its_locations_and_a_misspelt_one_is_an_alert():
    units = {"MICU": {"census_locations": ["m"]}, "neuro_icu": {}, "SIUC": {}}
    service = Service(hospital(), census_locations=["n"], units=units).poll(0)
    assert {unit for unit, _ in placements(service).values()} == {"MICU", "neuro_icu"}
    assert ["the unit SIUC," in alert["summary"] for alert in service.alerts()] == [True]
    assert "this address is misspelt" in read(service, "/?unit=MCIU")


def test_two_units_with_one_name_gain_their_ids():
    ehr = FaultyEhr(
        [location("north", "ICU"), location("south", "ICU"), *patient_at("p", "north"), *patient_at("q", "south")]
    )
    service = Service(ehr, census_locations=["north", "south"]).poll(0)
    assert [unit for unit, _ in placements(service).values()] == ["ICU (north)", "ICU (south)"]


def test_a_list_is_a_unit():
    def listed(id, item, **more):
        return {"resourceType": "List", "id": id, "entry": [{"item": {"reference": item}}], **more}

    ehr = FaultyEhr(
        [
            listed("l1", "Patient/p", title="Burns"),
            listed("l2", "Encounter/q-1"),
            *patient_at("p"),
            *patient_at("q", "b"),
        ]
    )
    ehr.of("Encounter")[1]["location"][0]["location"]["display"] = "Bed 9"
    service = Service(ehr, census_list="l1", units={"CCU": {"census_list": "l2"}}).poll(0)
    assert placements(service) == {"p": ("Burns", None), "q": ("CCU", "Bed 9")}


def same_chart_in_two_units(story_of, **own_settings):
    """Return a service that polls the same chart in a unit with settings of its own, and in one without."""
    ehr = FaultyEhr(story_of(Story(id="own")).resources + story_of(Story(id="usual")).resources)
    service = Service(ehr, units={"Own": own_settings})
    roster = [{"patient_id": id, "unit": id} for id in ("own", "usual")]
    service.request("PUT", "/v1/census", json={"patients": roster})
    service.ehr = ehr
    return service.poll(0)


def alerted(service):
    return {alert["patient_id"] for alert in service.alerts()}


def test_a_unit_chooses_its_topics():
    service = same_chart_in_two_units(Story.septic, topics=["hypoperfusion"])
    assert (alerted(service), service.headlines("own")[0][0]) == ({"usual"}, "info")


def test_no_unit_can_switch_off_septic_shock():
    assert alerted(same_chart_in_two_units(Story.in_shock, topics=[])) == {"own", "usual"}


def test_a_unit_has_its_own_limits():
    assert alerted(
        same_chart_in_two_units(lambda story: story.well().measure(lactate=3.5), alert_limits={"lactate_high": 3})
    ) == {"own"}


def test_a_units_threshold_holds_everywhere_and_has_the_ppv_seen_at_that_threshold():
    service = same_chart_in_two_units(lambda story: story.vitals(heart_rate=95))
    usual = service.get("/v1/patients/usual/assessment")["risks"]["sepsis"]
    lower = round(usual["probability"] * 0.9, 4)
    service = same_chart_in_two_units(lambda story: story.vitals(heart_rate=95), thresholds={"sepsis": lower}).poll(0.2)
    own = service.get("/v1/patients/own/assessment")["risks"]["sepsis"]
    assert (own["threshold"], own["alert"], usual["alert"], alerted(service)) == (lower, True, False, {"own"})
    observed = service.site.config.models["sepsis"].with_threshold(lower).ppv  # None where too few were counted
    assert own["overall_ppv"] == (observed and pytest.approx(observed.overall.value, abs=0.001))
    assert own["overall_ppv"] != usual["overall_ppv"]
    assert (service.headlines("own")[0][0], "over its alert level" in read(service, "/patients/own")) == (
        "warning",
        True,
    )


def test_a_unit_says_how_old_a_chart_and_vital_signs_may_be():
    service = same_chart_in_two_units(Story.well, stale_seconds=1800, vitals_due_hours=0.5)
    service.ehr.fault = lambda request: httpx.Response(403)
    beds = {bed["patient_id"]: bed for bed in service.poll(0.2).get("/v1/census")["patients"]}
    assert (beds["own"]["stale"], beds["usual"]["stale"], beds["own"]["vitals_overdue"]) == (False, True, True)


@pytest.mark.parametrize(
    "wrong", [{"topics": ["spesis"]}, {"thresholds": {"spesis": 0.1}}, {"alert_limits": {"spesis": 1}}]
)
def test_a_misspelt_choice_is_refused_at_the_start(wrong):
    with pytest.raises(ConfigurationError, match="spesis"):
        Service(units={"MICU": wrong})
