"""Encounters: admissions, clinic visits, emergency care and time in the ICU."""

import pytest

from app.chart.stays import all_stays
from tests.support.feeds import hours_from_now, monitored
from tests.support.story import Story, coded, period, seconds
from tests.support.vendor_shapes import EPIC


@pytest.mark.parametrize(
    ("name", "kinds"), [("Inpatient", ["ward"]), ("Emergency", ["emergency"]), ("Support OP Encounter", [])]
)
def test_epics_own_encounter_classes(name, kinds):
    story = Story()
    story.last["class"] = {"system": EPIC, "code": "13", "display": name}
    assert [encounter.kind for encounter in story.chart().encounters] == kinds


@pytest.mark.parametrize(("began", "refers"), [(-480, False), (-30, False), (-30, True)])
def test_a_clinics_care_is_history_though_the_visit_was_never_closed(began, refers):
    clinic = {"class": {"code": "AMB"}, "hospitalization": {"dischargeDisposition": {"text": "Home"}}}
    story = monitored().add("Encounter", id="clinic", status="in-progress", period=period(began), **clinic)
    story.culture(began, "Urine culture").order("Ciprofloxacin", began)
    for resource in story.resources[-2:] if refers else ():
        resource["encounter"] = {"reference": "Encounter/clinic"}
    assessment = story.assess()
    assert (assessment.state, assessment.admitted_at.timestamp()) == ("no-sepsis", seconds(-12))


def test_day_surgery_that_led_to_intensive_care_is_an_admission():
    story = Story(None).add("Encounter", id="day", period=period(-30), **{"class": {"code": "AMB"}})
    story.add("Encounter", period=period(-20), partOf={"reference": "Encounter/day"}, **{"class": {"code": "ACUTE"}})
    assert [hours_from_now(stay.admitted) for stay in all_stays(story.chart())] == [-30]


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ([("Ward 5", -250, -10), ("MICU", -10, None)], [(-10, 0, "MICU")]),
        ([("MICU", -250, -200), ("Ward 5", -200, None)], [(-250, -200, "MICU")]),
        ([("MICU", -250, None), ("Ward 5", -200, None), ("SICU", -5, None)], [(-250, -200, "MICU"), (-5, 0, "SICU")]),
        ([("Ward 5", -250, -20), ("MICU 1", -20, -8), ("MICU 2", -8, None)], [(-20, 0, "MICU 2")]),
    ],
)
def test_icu_hours_go_by_the_periods_of_the_locations(moves, expected):
    story = Story(-250)
    story.last["location"] = [{"location": {"display": unit}, "period": period(*span)} for unit, *span in moves]
    stays = all_stays(story.measure(0, heart_rate=80).chart())
    assert [(hours_from_now(stay.start), hours_from_now(stay.end), stay.unit) for stay in stays] == expected
    assert {hours_from_now(stay.admitted) for stay in stays} == {-250}


def septic_in(**encounter):
    story = Story(None).vitals(-10).culture(-8).give("Ceftriaxone", -7).measure(-7, platelets=40)
    return story.add("Encounter", **{"status": "in-progress", "period": period(-10)} | encounter)


@pytest.mark.parametrize(("kind", "state"), [("Emergency department visit", "sepsis"), ("Office visit", "no-sepsis")])
def test_emergency_care_that_is_classed_as_outpatient(kind, state):
    assert septic_in(type=[{"text": kind}], **{"class": {"code": "AMB"}}).assess().state == state


def test_waiting_for_a_bed_after_the_emergency_visit_was_closed():
    assert (
        septic_in(status="finished", period=period(-10, -4), **{"class": {"code": "EMER"}}).assess().state == "sepsis"
    )


@pytest.mark.parametrize(
    ("reference", "described", "hours"),
    [
        ({"display": "CTICU"}, {}, 10),
        ({"display": "Intensivstation 2"}, {}, 10),
        ({"display": "ICU step-down"}, {}, None),
        ({"reference": "Location/l"}, {"name": "Neuro ICU"}, 10),
        (
            {"reference": "Location/l"},
            {"type": [coded("ICU", "http://terminology.hl7.org/CodeSystem/v3-RoleCode")]},
            10,
        ),
        ({"reference": "Location/l"}, {"name": "5 West"}, None),
    ],
)
def test_an_icu_by_its_name_or_its_location(reference, described, hours):
    story = Story(-240)
    story.last["location"] = [{"location": reference, "period": period(-10)}]
    story.resources.append({"resourceType": "Location", "id": "l"} | described)
    in_icu = [
        (seconds(0) - encounter.start) / 3600 for encounter in story.chart().encounters if encounter.kind == "icu"
    ]
    assert in_icu == ([hours] if hours else [])
