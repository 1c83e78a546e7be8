"""When a patient's own signs first left their baseline, and how the card says it."""

import pytest

from app.assessment.assess import assess
from app.cards.predictions import onset_sentence
from tests.support.story import Story, seconds, shipped_config

FEBRILE = {"temperature": 38.9, "heart_rate": 116}


def onset(story, suspected=-4, at=0):
    return assess(story.infection(suspected).chart(), seconds(at), shipped_config()).onset


def test_new_signs_are_dated_from_the_first_and_named_in_order():
    found = onset(Story(-60).vitals(end=-14).vitals(-14, -10, temperature=38.6).vitals(-10, **FEBRILE))
    assert (found.first_signs.hours, found.first_signs.signs) == (14, ["fever", "heart rate"])
    assert onset_sentence(found).endswith("First signs about 14 h ago: fever, heart rate.")


def test_a_patient_who_came_in_ill_is_said_to_have():
    found = onset(Story(-6).vitals(**FEBRILE))
    assert found.first_signs.on_arrival
    assert onset_sentence(found).endswith("Already ill on arrival.")


@pytest.mark.parametrize("admitted", [-50, -150])
def test_a_fast_heart_since_admission_is_this_patients_baseline(admitted):
    story = Story(admitted).vitals(end=-9, heart_rate=104).vitals(-9, heart_rate=106, temperature=38.7)
    first = onset(story).first_signs
    assert (first.hours, first.signs, first.on_arrival) == (9, ["fever"], False)


@pytest.mark.parametrize(
    "story",
    [
        Story(-60).vitals(),
        Story(-60).vitals(end=-40).vitals(-40, -30, **FEBRILE).vitals(-30),
        Story(-60).vitals(end=-8).vitals(-8, -7, heart_rate=140).vitals(-7),
        Story(-60).vitals(end=-12, heart_rate=88).vitals(-12, heart_rate=93),
        Story(-60, years=4).vitals(end=-12).vitals(-12, **FEBRILE),
    ],
    ids=["no sign", "a fever that passed", "one reading", "barely over the limit", "a child"],
)
def test_nothing_is_said_without_a_sign_that_stands_out(story):
    assert onset(story).first_signs is None


def test_days_later_the_moment_and_the_first_signs_have_not_moved():
    def story():
        return Story(-200).vitals(end=-130).vitals(-130, -90, **FEBRILE).vitals(-90, -20).vitals(-20, **FEBRILE)

    soon, late = onset(story(), -120, at=-100), onset(story(), -120)
    assert (late.kind, late.at, late.first_signs.at) == ("estimate", soon.at, soon.first_signs.at)
    assert "days ago" in onset_sentence(late)
