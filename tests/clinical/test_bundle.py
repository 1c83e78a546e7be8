"""The bundle's steps, as an assessment and a card give them."""

import pytest
from fhir.resources.R4B.servicerequest import ServiceRequest

from tests.support.story import Story, chart_of, quantity, when


def statuses(story, at=0):
    return {step.name: step.status for step in story.assess(at).bundle.steps}


def drafts(story):
    return [ServiceRequest.model_validate(it.actions[0].resource).code.text for it in story.card().suggestions]


def just_suspected():
    return Story().vitals().measure(-3, creatinine=2.5).culture(-2, "Urine culture").order("Cefepime", -2)


def test_an_order_is_not_a_dose_and_steps_fall_overdue():
    story = just_suspected()
    assert statuses(story, -1.5) == {
        "lactate": "due",
        "cultures": "due",
        "antibiotics": "due",
        "fluids": "not-indicated",
        "repeat-lactate": "not-indicated",
        "map": "not-indicated",
    }
    assert statuses(story)["antibiotics"] == "overdue"
    assert statuses(story.give("Cefepime", -0.5))["antibiotics"] == "done"


def test_care_before_onset_counts():
    story = Story().vitals().culture(-9).give("Meropenem", -8).measure(-6, lactate=1.2).measure(-1, platelets=50)
    assert [statuses(story)[it] for it in ("lactate", "cultures", "antibiotics")] == ["done"] * 3
    assert story.card().suggestions == []


def test_suggestions_draft_the_missing_tests_and_not_one_already_ordered():
    story = just_suspected()
    assert (drafts(story), story.card().selection_behavior) == (["Lactate", "Blood cultures"], "any")
    story.add("ServiceRequest", status="active", intent="order", code={"text": "Lactic acid"}, authoredOn=when(-0.2))
    assert drafts(story) == ["Blood cultures"]


@pytest.mark.parametrize(
    ("litres", "status", "words"), [(1, "not-found", "1,000 mL recorded, 14 mL/kg"), (2.5, "done", "35 mL/kg")]
)
def test_fluids_are_a_volume_and_never_a_prompt(litres, status, words):
    story = (
        Story().in_shock().measure(-9, weight=70).give("Lactated Ringers", -6, dosage={"dose": quantity(litres, "L")})
    )
    assert (statuses(story)["fluids"], words in story.card().detail) == (status, True)


def test_a_raised_lactate_is_repeated_and_a_low_map_restored():
    story = Story().vitals(end=-3).infection(-9).measure(-8, lactate=3, platelets=50).measure(-2.5, map=55)
    assert [statuses(story)[it] for it in ("repeat-lactate", "map")] == ["overdue", "overdue"]
    story.measure(lactate=1.5, map=70)
    assert [statuses(story)[it] for it in ("repeat-lactate", "map")] == ["done", "done"]


def test_a_charted_map_that_comes_after_the_estimate_of_its_moment():
    story = Story().septic().measure(-0.5, sbp=110, dbp=60).measure(-0.5, issued=-0.2, map=60)
    assert statuses(story)["map"] == "due"


def test_what_could_not_be_read_is_not_called_overdue():
    story = just_suspected()
    story.resources.append({"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]})
    assert chart_of(story.resources).gaps
    assert (statuses(story)["antibiotics"], drafts(story)) == ("not-found", [])
