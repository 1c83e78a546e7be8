"""Whatever one resource holds, the rest of the chart is still read and a card still comes out."""

import copy
import random

import msgspec

from app.alerts.cards import card_for
from app.assessment.assess import assess
from tests.story import Story, chart_of, coded, period, quantity, seconds, shipped_method, when

ODD = [
    None, "", " ", "x", 0, -1, 1e308, -1e308, 10**30, 1e-320, True, [], {}, [{}], [[]], "0001-01-01T00:00:00+14:00",
    "9999-12-31T23:59:59-12:00", "9999", "0001", "2027-13-45", "#", "Patient/", "urn:uuid:", "mL/h", "U/kg/min",
    "1 2 E",
]  # fmt: skip


def varied():
    story = Story(-8).vitals(every=4).infection(-6).measure(-3, lactate=4, weight=70, urine=20, pao2=80, fio2=50, gcs=9)
    story.infuse().infuse("dopamine", 300, "ug/min", -4, -1).ventilate(-5, 2)
    story.give("Lactated Ringers", -2, dosage={"dose": quantity(1, "L"), "rateQuantity": quantity(500, "mL/h")})
    story.give(
        "Normal saline", -2, effectiveDateTime=None, effectivePeriod=period(-2, -1), dosage={"dose": quantity(1, "L")}
    )
    story.order("cefepime", -5, dispenseRequest={"validityPeriod": period(-5, 9)})
    story.add("ServiceRequest", status="active", code={"text": "Lactate"}, authoredOn=when(-1))
    story.add("Specimen", type={"text": "urine culture"}, collection={"collectedPeriod": period(-6, -5)})
    samples = {"origin": quantity(0, "/min"), "period": 60000, "factor": 1, "data": "90 91 92"}
    story.observe("8867-4", 0, "", valueQuantity=None, valueSampledData=samples)
    beats = samples | {"origin": quantity(0, "ms"), "data": "500 510 490"}
    story.observe("", 0, "", valueQuantity=None, valueSampledData=beats).last["code"] = coded(
        "rr_interval", "urn:sepsis-cds:concept"
    )
    story.resources[0]["deceasedDateTime"] = when(50)
    return story.resources


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_no_mangled_field_crashes_the_assessment():
    dice, resources = random.Random(0), varied()
    states = set()
    for _ in range(400):
        mangled = copy.deepcopy(resources)
        for resource in dice.sample(mangled, 3):
            node, key = dice.choice(list(places(resource)))
            node[key] = dice.choice(ODD)
        assessment = assess(chart_of(mangled), seconds(0), shipped_method())
        msgspec.json.encode([assessment, card_for(assessment)])
        states.add(assessment.state)
    assert "septic-shock" in states
