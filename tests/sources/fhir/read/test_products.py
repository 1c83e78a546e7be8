"""Drugs and mixtures in other hospitals' codes and words, from FHIR to the patient's state."""

import pytest

from app.terminology.concepts import ATC, RXNORM, SNOMED
from tests.support.story import Story, coded, when

SALINE = {"itemCodeableConcept": coded("1807639", RXNORM)}


def with_failing_kidneys():
    return Story().well().measure(-0.2, creatinine=4).culture(-4)


def given(story, **medication):
    return story.add("MedicationAdministration", status="completed", effectiveDateTime=when(-3), **medication)


def mixture(*ingredients):
    contained = {"resourceType": "Medication", "id": "m", "ingredient": list(ingredients)}
    return {"medicationReference": {"reference": "#m"}, "contained": [contained]}


@pytest.mark.parametrize(
    "medication",
    [
        {"medicationCodeableConcept": coded("1659149", RXNORM)},
        {"medicationCodeableConcept": coded("J01DI54", ATC)},
        {"medicationCodeableConcept": coded("0000-0000", "http://hl7.org/fhir/sid/ndc") | {"text": "Keftriaksoni"}},
        {"medicationCodeableConcept": {"text": "Polymyxin B in sodium chloride 0.9%"}},
        {"medicationCodeableConcept": {"text": "Ertapenem in lidocaine 1%"}},
        {"medicationCodeableConcept": {"text": "Levofloxacin"}, "dosage": {"route": {"text": "per os"}}},
        mixture(SALINE, {"itemCodeableConcept": {"text": "Meropenem"}}),
    ],
)
def test_an_antibiotic_in_any_form_completes_sepsis(medication):
    assert given(with_failing_kidneys(), **medication).assess().state == "sepsis"


def test_vancomycin_by_gastrostomy_stays_in_the_gut():
    story = with_failing_kidneys().give("Vancomycin", -3, dosage={"route": coded("127490009", SNOMED)})
    assert story.assess().state == "no-sepsis"


@pytest.mark.parametrize(
    "medication",
    [
        mixture(SALINE, {"itemCodeableConcept": coded("999999999", RXNORM)}),
        mixture(SALINE, {"itemReference": {"reference": "Medication/absent"}}),
        {"medicationCodeableConcept": {"text": "Zorbapenem in NS"}},
    ],
)
def test_a_diluent_does_not_hide_a_drug_that_could_not_be_identified(medication):
    assert given(with_failing_kidneys(), **medication).assess().state == "cannot-assess"


def test_an_infusion_in_another_language_is_a_vasopressor():
    story = Story().septic().measure(-1, lactate=4).infuse("Noradrenaliini")
    assert story.assess().state == "septic-shock"


def test_one_dose_of_terlipressin_acts_for_hours():
    story = Story().septic().measure(-1, lactate=4).give("Terlipressine", -3)
    assert [drug.concept for drug in story.assess().vasoactives] == ["terlipressin"]
