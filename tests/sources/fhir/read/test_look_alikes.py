"""Results that have a concept's code, but were measured in another fluid or vessel."""

import pytest

from app.terminology.concepts import LOINC
from tests.support.feeds import add_result, infected
from tests.support.story import Story, coded, quantity

V2 = "http://terminology.hl7.org/CodeSystem/v2-"


@pytest.mark.parametrize("order", [1, -1])
def test_a_pulmonary_artery_mean_is_not_the_map(order):
    story = infected().observe("", 20, "mm[Hg]")
    story.last["code"] = {"coding": [{"system": LOINC, "code": code} for code in ("8478-0", "8414-5")[::order]]}
    assert (story.assess().state, story.value("map"), story.assess().doubts) == ("suspected-infection", 87, [])


@pytest.mark.parametrize("where", ["contained", "referred to", "display"])
@pytest.mark.parametrize(
    ("code", "value", "unit", "specimen"),
    [
        ("11556-8", 39, "mm[Hg]", "Venous blood"),
        ("2703-7", 39, "mm[Hg]", "Venous blood"),
        ("2160-0", 28, "mg/dL", "Urine"),
        ("2524-7", 9, "mmol/L", "Cerebrospinal fluid"),
    ],
)
def test_a_result_from_the_wrong_specimen_scores_nothing(code, value, unit, specimen, where):
    story, described = infected(), {"resourceType": "Specimen", "id": "s", "type": {"text": specimen}}
    if where == "contained":
        story.observe(code, value, unit, specimen={"reference": "#s"}, contained=[described])
    elif where == "display":
        story.observe(code, value, unit, specimen={"display": specimen})
    else:
        story.observe(code, value, unit, specimen={"reference": "Specimen/s"}).add(
            "Specimen", id="s", type=described["type"]
        )
    assert story.assess().values.keys() == infected().assess().values.keys()
    assert story.assess().state == "suspected-infection"


@pytest.mark.parametrize(
    ("code", "name", "value", "unit", "concept", "read"),
    [
        ("2160-0", "Creatinine, urine", 18, "mg/dL", "creatinine", False),
        ("2160-0", "Creatinine, drain fluid", 8, "mg/dL", "creatinine", False),
        ("2160-0", "Creatinine in serum, plasma or urine", 3, "mg/dL", "creatinine", True),
        ("11556-8", "pO2, venous", 39, "mmHg", "pao2", False),
        ("2524-7", "Lactate, venous", 4, "mmol/L", "lactate", True),
        ("8478-0", "Pulmonary artery mean", 25, "mmHg", "map", False),
        ("8478-0", "MAP alarm, low", 55, "mmHg", "map", False),
        ("8478-0", "MAP", 55, "mmHg", "map", True),
    ],
)
def test_a_name_can_say_that_it_was_measured_elsewhere(code, name, value, unit, concept, read):
    story = add_result(Story(), coded(code) | {"text": name}, value, unit)
    assert (story.value(concept) == value) == read


def test_the_parts_of_another_pressure_are_not_the_blood_pressure():
    parts = [{"code": coded("8478-0"), "valueQuantity": quantity(25, "mmHg")}]
    for name, count in (("Pulmonary artery pressure", 0), ("Blood pressure", 1)):
        story = add_result(Story(), coded("85354-9") | {"text": name}, component=parts)
        assert len(story.chart().measurements.value) == count


def test_a_venous_specimen_in_hl7_v2s_code():
    story = infected().add("Specimen", id="s", type=coded("BLDV", f"{V2}0487"))
    assert add_result(story, coded("11556-8"), 39, "mmHg", specimen={"reference": "Specimen/s"}).value("pao2") is None
