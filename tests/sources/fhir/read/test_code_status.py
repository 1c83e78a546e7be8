"""Comfort care silences alerts, so only an unambiguous code status counts."""

import pytest

from app.terminology.concepts import SNOMED
from tests.support.feeds import add_answer, add_result, monitored, periods_of
from tests.support.story import Story, coded, when


def test_comfort_care_is_a_code_status_until_the_next_and_never_a_nursing_order():
    story = Story().add("ServiceRequest", status="active", code={"text": "Comfort care"}, authoredOn=when(-9))
    story.last["category"] = [{"text": "Nursing"}]
    for at, status in ((-6, "Comfort measures only"), (-2, "Full code")):
        add_answer(story, "", {"text": status}, at).last["code"] = {"text": "Code status"}
    assert periods_of(story, "comfort_care") == [(-6, -2)]


@pytest.mark.parametrize(("full_code_at", "silenced"), [(-3, False), (-8, False), (-10, True)])
def test_a_return_to_full_treatment_ends_comfort_care(full_code_at, silenced):
    story = monitored()
    for name, at in (("Comfort measures only", -8), ("Full code", full_code_at)):
        story.add("ServiceRequest", status="active", intent="order", code={"text": name}, authoredOn=when(at))
    assert story.assess().comfort_care == silenced


@pytest.mark.parametrize(
    ("name", "category", "silenced"),
    [
        ("Comfort care", [], False),
        ("Comfort care", [{"text": "Code Status"}], True),
        ("Comfort care only", [], True),
        ("Comfort care only", [coded("9632001", SNOMED)], False),
    ],
)
def test_comfort_care_silences_only_as_a_code_status(name, category, silenced):
    order = {"status": "active", "code": {"text": name}, "category": category, "authoredOn": when(-8)}
    assert monitored().add("ServiceRequest", **order).assess().comfort_care == silenced


def test_comfort_care_as_the_answer_to_code_status():
    assert add_result(monitored(), {"text": "Code status"}, valueString="Comfort care").assess().comfort_care
