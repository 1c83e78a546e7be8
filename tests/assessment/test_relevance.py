"""A doubt reaches the card when it could change the state or hide an alert, and otherwise disturbs nobody."""

import numpy as np
import pytest

from app.alerts.situation import situation_of, situations_at
from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig, Batch
from app.chart.stays import stay_at
from tests.support.story import Story, coded, quantity, seconds


def patient():
    return Story(-30).vitals(every=2)


def unread(story, code, at=-3):
    return story.observe(code, 9, "furlongs", at)


def nameless(story, at=-3, **fields):
    return story.give("", at, medicationCodeableConcept=coded("4711", "urn:formulary"), **fields)


def local(story, name, value, unit):
    return story.add("Observation", **Story().observe("", value, unit).last | {"id": "x", "code": {"text": name}})


LACTATE, SODIUM, PLATELETS, MAP, TEMPERATURE = "2524-7", "2951-2", "777-3", "8478-0", "8310-5"
CASES = {
    "a sodium": (lambda: unread(patient().infection(-9), SODIUM), False),
    "a lactate": (lambda: unread(patient(), LACTATE), True),
    "a lactate, superseded": (lambda: unread(patient(), LACTATE).measure(-1, lactate=1), False),
    "a lactate, too old to alert": (lambda: unread(patient(), LACTATE, -9), False),
    "a lactate, superseded, that may have begun shock": (
        lambda: unread(patient().infection(-9).infuse(start=-8), LACTATE, -7).measure(-1, lactate=1),
        True,
    ),
    "platelets, with no sign of infection": (lambda: unread(patient(), PLATELETS), False),
    "platelets, with fever": (lambda: unread(patient(), PLATELETS).measure(temperature=39), True),
    "platelets, infected": (lambda: unread(patient().infection(-9), PLATELETS).measure(platelets=200), True),
    "a flushed arterial line": (lambda: patient().infection(-9).measure(-3, map=340), False),
    "a pressure, since measured again": (lambda: unread(patient(), MAP), False),
    "the newest pressure": (lambda: unread(patient(), MAP, -0.1), True),
    "a temperature, in the well": (lambda: unread(patient(), TEMPERATURE, -0.1), False),
    "a temperature, in neutropenia": (lambda: unread(patient().measure(-5, neutrophils=0.1), TEMPERATURE, -0.1), True),
    "a nameless dose, in the well": (lambda: nameless(patient()), False),
    "a nameless dose, after a culture": (lambda: nameless(patient().culture(-5)), True),
    "a nameless dose, for pneumonia": (lambda: nameless(patient(), reasonCode=[{"text": "Pneumonia"}]), True),
    "a nameless infusion": (lambda: nameless(patient(), dosage={"rateQuantity": quantity(5, "mL/h")}), True),
    "an unknown code that says lactate": (lambda: local(patient(), "Lactic acid, POC", 6, "mmol/L"), True),
    "an unknown code that says sodium": (lambda: local(patient(), "Sodium", 140, "mmol/L"), False),
    "a lactate filed under someone else, in the well": (
        lambda: patient().observe(LACTATE, 9, "mmol/L", subject={"reference": "Patient/q"}),
        False,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_which_doubts_matter(case):
    build, matters = CASES[case]
    story = build()
    assessment = story.assess()
    (doubt,) = assessment.doubts
    assert (doubt.matters, assessment.cannot_assess) == (matters, [doubt.text] if matters else [])
    card = story.card()
    assert (doubt.text in (f"{card.summary} {card.detail}".replace("\\", "") if card else "")) == matters


def test_doubts_of_one_kind_are_counted_together_in_plain_words():
    assessment = nameless(nameless(patient().culture(-5), -4), -3).assess()
    assert (assessment.state, assessment.cannot_assess) == ("cannot-assess", ["2 drugs could not be identified"])
    (doubt,) = assessment.doubts
    assert (doubt.reason, doubt.concepts, doubt.count) == ("unknown-drug", ["antibiotic", "vasopressor"], 2)
    assert not assessment.read_failed


def test_a_guess_never_sets_a_value():
    assert local(patient(), "Lactic acid", 6, "mmol/L").value("lactate") is None


def test_a_doubt_is_unknown_until_its_result_is_issued():
    story = patient().observe(LACTATE, 9, "furlongs", at=-4, issued=-2)
    assert [story.assess(at).state for at in (-3, -1)] == ["no-sepsis", "cannot-assess"]


def test_shock_on_partial_data_is_shock():
    assessment = unread(Story().in_shock(), PLATELETS).assess()
    assert (assessment.state, len(assessment.cannot_assess)) == ("septic-shock", 1)


def with_local_codes(story):
    """Return the story with its Observations under codes that mean nothing to us."""
    for resource in story.resources:
        if resource["resourceType"] == "Observation":
            resource["code"] = coded(f"local-{resource['code']['coding'][0]['code']}", "urn:local")
    return story


def test_a_chart_whose_codes_are_all_unknown_is_a_warning_that_gives_the_whole_loss():
    story = with_local_codes(Story().vitals(temperature=39.2, heart_rate=125, map=58).measure(-2, lactate=4.4))
    card = story.card()
    assert (card.indicator, card.summary) == (
        "warning",
        "Sepsis cannot be assessed: no usable heart rate or blood pressure, and 169 entries could not be used",
    )
    assert "no heart rate or blood pressure in the last 24 h" not in card.detail


def test_unusable_vital_signs_matter_for_as_long_as_they_would_have_been_held():
    story = unread(Story(-40), "8867-4", at=-10)
    assert [story.card(at).indicator for at in (-11, 0, 15)] == ["info", "warning", "info"]
    assert unread(Story(), LACTATE).card().indicator == "info"


def test_replay_and_a_live_assessment_agree_on_when_vital_signs_are_unusable():
    chart = unread(Story(-60).vitals(end=-50), "8867-4", at=-30).chart()
    batch = Batch([stay_at(chart, seconds(0))], AssessmentConfig())
    replayed = situations_at(batch, np.arange(len(batch.grid)))
    assert replayed == [situation_of(assess(chart, hour.time, AssessmentConfig())) for hour in replayed]
    assert {hour.feed_fault for hour in replayed} == {True, False}


@pytest.mark.parametrize(
    ("admitted", "indicator", "reason"),
    [(-24, "warning", "no usable heart rate"), (None, "info", "no current admission")],
)
def test_vital_signs_filed_under_someone_else_are_a_loss_only_for_an_admitted_patient(admitted, indicator, reason):
    card = Story(admitted).observe("8867-4", 80, "/min", subject={"reference": "Patient/q"}).card()
    assert card.indicator == indicator
    assert card.summary.startswith(f"Sepsis cannot be assessed: {reason}")
