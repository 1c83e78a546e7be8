"""Cultures, in whichever resource a hospital records them."""

import pytest

from app.terminology.concepts import LOINC, SNOMED
from tests.support.feeds import add_report, hours_from_now, local_code, monitored
from tests.support.story import Story, coded, period, seconds, when


@pytest.mark.parametrize(
    ("kind", "fields", "collected"),
    [
        ("DiagnosticReport", {"code": coded("600-7"), "effectiveDateTime": when(-5)}, True),
        ("DiagnosticReport", {"code": {"text": "Culture, blood"}, "effectivePeriod": period(-5)}, True),
        ("DiagnosticReport", {"code": coded("600-7"), "issued": when(-5)}, True),
        ("Observation", {"code": coded("600-7"), "issued": when(-5)}, True),
        (
            "Observation",
            {"code": {"text": "Blood culture"}, "category": [coded("laboratory")], "issued": when(-5)},
            True,
        ),
        ("Specimen", {"type": {"text": "Blood culture"}, "receivedTime": when(-5)}, True),
        ("ServiceRequest", {"code": coded("600-7"), "authoredOn": when(-5), "status": "active"}, False),
    ],
)
def test_a_culture_in_any_resource(kind, fields, collected):
    story = monitored().give("Ceftriaxone", -4).measure(-3, lactate=5).infuse().add(kind, **fields)
    assert [(hours_from_now(culture.time), culture.kind, culture.collected) for culture in story.chart().cultures] == [
        (-5, "blood_culture", collected)
    ]
    assert story.assess().state == "septic-shock"


@pytest.mark.parametrize("name", ["Urinalysis with reflex to culture", "UA, culture if indicated"])
def test_a_culture_that_may_follow_is_none_yet(name):
    assert monitored().give("Ceftriaxone", -4).culture(-5, name).assess().state == "no-sepsis"


@pytest.mark.parametrize(
    "fields",
    [
        {"code": local_code("C Blood")},
        {"code": coded("90423-5", LOINC)},
        {"code": coded("446131002", SNOMED)},
        {"code": local_code("Report"), "result": [{"display": "Blood culture"}]},
    ],
)
def test_a_culture_by_other_names(fields):
    assert [culture.kind for culture in add_report(Story(), **fields).chart().cultures] == ["blood_culture"]


@pytest.mark.parametrize("shown_by", ["specimen", "occurrence"])
def test_a_completed_order_was_not_collected_when_it_was_written(shown_by):
    story = Story().culture(-6)
    if shown_by == "occurrence":
        story.last["occurrenceDateTime"] = when(-2)
    else:
        story.add("Specimen", type={"text": "Blood culture"}, collection={"collectedDateTime": when(-2)})
    assert [(culture.time, culture.collected) for culture in story.chart().cultures] == [
        (seconds(-6), False),
        (seconds(-2), True),
    ]


def test_a_report_that_is_only_registered_is_an_order():
    story = add_report(
        Story(), local_code("Blood culture"), status="registered", effectiveDateTime=None, issued=when(-3)
    )
    assert [culture.collected for culture in story.chart().cultures] == [False]
