"""Diagnoses, and when each became known."""

import pytest

from app.terminology.concepts import SNOMED
from tests.support.feeds import hours_from_now, monitored
from tests.support.story import Story, coded, period, when


@pytest.mark.parametrize(
    ("fields", "known"),
    [
        ({"recordedDate": when(-3), "onsetDateTime": when(-9)}, -3),
        ({"recordedDate": "2027-01-02"}, -10),  # the day of admission
        ({"category": [coded("problem-list-item")]}, -float("inf")),
        ({"category": [coded("encounter-diagnosis")]}, float("inf")),
    ],
)
def test_when_a_diagnosis_became_known(fields, known):
    (diagnosis,) = Story(-10).add("Condition", code=coded("19943007", SNOMED), **fields).chart().diagnoses
    assert (hours_from_now(diagnosis.known), "cirrhosis" in diagnosis.groups) == (known, True)


@pytest.mark.parametrize(
    ("onset", "state"), [("2019-03-01", "no-sepsis"), ("2019", "no-sepsis"), (when(-30), "sepsis")]
)
def test_a_past_sepsis_that_is_written_down_today(onset, state):
    story = monitored().measure(-4, platelets=40)
    story.add("Condition", code={"text": "Sepsis"}, recordedDate=when(-5), onsetDateTime=onset)
    assert story.assess().state == state


def admitted_for(**reason):
    story = monitored().measure(-4, platelets=40)
    story.resources[1] |= reason
    return story


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ({"reasonCode": [{"text": "Fall"}, coded("91302008", SNOMED)]}, "sepsis"),
        ({"reasonCode": [{"text": "Urosepsis"}]}, "sepsis"),
        ({"reasonReference": [{"reference": "Condition/not-sent", "display": "Septic shock"}]}, "sepsis"),
        ({"reasonCode": [{"text": "Rule out sepsis"}]}, "no-sepsis"),
        ({"reasonCode": [{"text": "Pneumonia"}]}, "no-sepsis"),
        ({"reasonCode": 7}, "no-sepsis"),
        ({"reasonCode": [{"text": "Sepsis"}], "period": {"start": "yesterday"}}, "cannot-assess"),
    ],
)
def test_sepsis_as_the_reason_for_admission(reason, state):
    assert admitted_for(**reason).assess().state == state


@pytest.mark.parametrize(("fields", "state"), [({}, "sepsis"), ({"recordedDate": when(-1)}, "no-sepsis")])
def test_a_reason_that_is_a_condition_is_known_from_admission_unless_it_was_recorded_later(fields, state):
    story = admitted_for(reasonReference=[{"reference": "Condition/c"}])
    assert story.add("Condition", id="c", code={"text": "Sepsis"}, **fields).assess(-2).state == state


@pytest.mark.parametrize(("setting", "start", "end"), [("IMP", -900, -800), ("AMB", -30, -29)])
def test_the_reason_for_an_earlier_admission_or_a_clinic_visit_is_history(setting, start, end):
    earlier = {"class": {"code": setting}, "period": period(start, end), "reasonCode": [{"text": "Sepsis"}]}
    assert admitted_for().add("Encounter", status="finished", **earlier).assess().state == "no-sepsis"


def test_a_transfer_that_repeats_the_reason_is_no_new_diagnosis_and_a_reason_is_no_discharge_code():
    reason = {"reasonCode": [coded("A41.9", "http://hl7.org/fhir/sid/icd-10-cm")]}
    story = admitted_for(**reason).add("Encounter", period=period(-2), partOf={"reference": "Encounter/p-1"}, **reason)
    assert [(hours_from_now(found.known), found.code) for found in story.chart().diagnoses] == [(-12, "")]
