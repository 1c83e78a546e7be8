"""Results that are corrected or retracted."""

import pytest

from tests.support.feeds import infected
from tests.support.story import Story, when


def test_a_result_that_oracle_retracts_has_no_value_and_replaces_the_old():
    story = Story().well().measure(lactate=9)
    retracted = {key: story.last[key] for key in ("resourceType", "id", "subject")} | {"status": "entered-in-error"}
    story.resources.insert(0, retracted)
    assert story.value("lactate") is None


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("first", "second", "renal"),
    [
        ({}, {"status": "corrected"}, 0),
        ({}, {"status": "amended", "effectiveDateTime": when(-3.1)}, 0),
        ({"status": "preliminary"}, {}, 0),
        ({}, {"status": "entered-in-error"}, None),
        ({"identifier": []}, {"status": "corrected", "identifier": []}, 0),
        ({}, {"status": "corrected", "identifier": [{"value": "another"}]}, 4),
        ({}, {"effectiveDateTime": when(-1)}, 4),  # a series under one order
    ],
)
def test_a_correction_under_a_new_id(first, second, renal, order):
    story, identified = Story(), {"identifier": [{"system": "urn:lab", "value": "7"}]}
    for value, fields in [(5.9, first), (0.9, second)][::order]:
        story.observe("2160-0", value, "mg/dL", -3, **identified | fields)
    assert story.assess().sofa.renal == renal


def test_a_correction_leaves_the_rest_of_its_panel_alone():
    accession = {"identifier": [{"value": "7"}]}
    story = Story().observe("2524-7", 5, "mmol/L", **accession)
    assert story.observe("2160-0", 0.9, "mg/dL", status="corrected", **accession).value("lactate") == 5


def test_a_correction_of_the_morning_result_leaves_the_evening_one_of_the_same_order():
    order = [{"value": "order 1"}]
    story = infected().observe("2160-0", 0.9, "mg/dL", -8, identifier=order, status="corrected", issued=-1)
    assert story.observe("2160-0", 5.9, "mg/dL", -2, identifier=order).assess().sofa.renal == 4
