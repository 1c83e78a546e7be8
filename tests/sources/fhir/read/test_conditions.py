"""Diagnoses, and when each became known."""

import pytest

from app.terminology.concepts import SNOMED
from tests.support.feeds import hours_from_now, monitored
from tests.support.story import Story, coded, when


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
