"""Damage to what matters is never quiet, and damage to what does not matter disturbs nobody.

For a long run: TEST_EXAMPLES=5000 pytest tests/assessment/test_damage.py. benchmarks/damage.py does it to real charts.
"""

import json
import os
import random

import pytest

from app.cards.card import card_for
from tests.support.damage import DAMAGES, KINDS, grouped_by_code, trial
from tests.support.story import RXNORM, SNOMED, Story, coded, quantity, seconds, when

EXAMPLES = int(os.environ.get("TEST_EXAMPLES", "60"))


def observed(years=60, **vitals):
    return Story(-30, years).vitals(every=6, **vitals)


def shock():
    story = observed().culture(-9).give("Meropenem", -8).measure(-7, lactate=4.6).infuse(start=-7)
    return story.measure(-1, lactate=1.2)


def by_codes_alone():
    story = observed().add("Procedure", status="completed", code=coded("30088009", SNOMED), performedDateTime=when(-9))
    story.give("", -8, medicationCodeableConcept=None, medicationReference={"reference": "Medication/m"})
    story.resources.append({"resourceType": "Medication", "id": "m", "code": coded("1659131", RXNORM)})
    return story.measure(-7, platelets=40).measure(-1, platelets=160)


def one_point_from_each_of_two_organs():
    story = observed().add("DiagnosticReport", status="final", code=coded("600-7"), effectiveDateTime=when(-20))
    return story.order("Ceftriaxone", -19).measure(-18, bilirubin=1.5, gcs=14).measure(-3, gcs=15)


def lungs():
    return observed().infection(-10).measure(-5, pao2=90, fio2=60).ventilate(-8)


def named_infection():
    story = observed().give("Meropenem", -8, reasonCode=[{"text": "Pneumonia"}])
    return story.add("Procedure", status="in-progress", code={"text": "CRRT"}, performedDateTime=when(-6))


def diagnosed():
    story = observed().add("Condition", code=coded("91302008", SNOMED), recordedDate=when(-9))
    return story.measure(-7, creatinine=3.1)


def child():
    story = observed(4, heart_rate=110, respiratory_rate=24, sbp=100, dbp=60, map=73).infection(-10)
    return story.measure(-6, platelets=60, lactate=6)


@pytest.mark.parametrize(
    ("story", "state"),
    [
        (shock, "septic-shock"),
        (by_codes_alone, "sepsis"),
        (one_point_from_each_of_two_organs, "sepsis"),
        (lungs, "sepsis"),
        (named_infection, "sepsis"),
        (diagnosed, "sepsis"),
        (child, "septic-shock"),
    ],
)
def test_a_damaged_chart_is_never_quietly_better(story, state, tmp_path):
    resources, rng = story().resources, random.Random(story.__name__)
    assert story().assess().state == state
    evidence = [indices for indices in grouped_by_code(resources) if len(indices) < 5]
    trials = []
    for _ in range(EXAMPLES):
        indices = rng.choice(evidence)
        indices = indices if rng.random() < 0.5 else [rng.choice(indices)]
        trials.append(trial(resources, "p", seconds(0), state, indices, rng.choice(KINDS), tmp_path, rng))
    assert [it[:3] for it in trials if it.verdict not in ("unchanged", "named", "refused")] == []
    assert sum(it.verdict == "named" for it in trials) > EXAMPLES / 10


def test_damage_to_what_does_not_matter_raises_no_card(tmp_path):
    story, rng = Story().well(), random.Random(0)
    first = len(story.resources)
    # Not potassium or glucose: with neither code nor name, 4.1 mmol/L or 110 mg/dL could be a lactate.
    story.measure(-3, sodium=139, chloride=104, hemoglobin=13, alt=30)
    story.give("Paracetamol", -3, dosage={"dose": quantity(1, "g"), "route": {"text": "oral"}})
    story.add("Procedure", status="completed", code={"text": "Chest X-ray"}, performedDateTime=when(-3))
    disturbed = []
    for _ in range(3 * EXAMPLES):
        index = rng.randrange(first, len(story.resources))
        result = trial(story.resources, "p", seconds(0), "no-sepsis", [index], rng.choice(list(DAMAGES)), tmp_path, rng)
        could_be_anything = not isinstance(json.loads(result.example)["resourceType"], str)
        if not could_be_anything and (result.assessment.state != "no-sepsis" or card_for(result.assessment)):
            disturbed.append(result.example)
    assert disturbed == []
