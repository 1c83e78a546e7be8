"""Antibiotic orders, dispenses and doses: which count, by what route, and for what purpose."""

import pytest

from app.terminology.concepts import ATC, RXNORM, SNOMED
from tests.support.feeds import GERMAN_ATC, coded_and_named, monitored
from tests.support.story import Story, coded, period, quantity, when


def test_a_dose_takes_its_drug_and_route_from_its_order():
    story = Story().order("Vancomycin", -5, id="o", dosageInstruction=[{"route": {"text": "PO"}}])
    story.give(
        "",
        -4,
        medicationCodeableConcept=coded("VANC125", "urn:formulary"),
        request={"reference": "MedicationRequest/o"},
    )
    assert [(use.drug, use.given, use.route) for use in story.chart().antibiotics] == [
        ("vancomycin", False, "enteral"),
        ("vancomycin", True, "enteral"),
    ]


@pytest.mark.parametrize(
    "drug",
    [
        coded("1659131", RXNORM),
        coded_and_named("J01DD04", ATC, "Ceftriaxon"),
        coded("J01DH02", GERMAN_ATC),
        coded_and_named("4711", "urn:formulary", "Meropenem 1 g"),
        {"text": "polymyxin B 1,000,000 units in sodium chloride 0.9 % 500 mL IVPB"},
        {"text": "cefTRIAXone 1 g in lidocaine 1% IM injection"},
    ],
)
def test_an_antibiotic_however_it_is_named(drug):
    story = monitored().culture(-5).measure(-4, platelets=40).give("", -4, medicationCodeableConcept=drug)
    assert story.assess().state == "sepsis"


@pytest.mark.parametrize(
    ("drug", "route", "expected", "state"),
    [
        ("vancomycin 125 mg", coded_and_named("127490009", SNOMED, "Gastrostomy route"), "enteral", "no-sepsis"),
        ("vancomycin 125 mg", coded("127492001", SNOMED), "enteral", "no-sepsis"),
        ("levofloxacin 500 mg", {"text": "per os"}, "enteral", "sepsis"),
        ("levofloxacin", {"text": "left eye"}, "local", "no-sepsis"),
    ],
)
def test_routes(drug, route, expected, state):
    story = monitored().culture(-5).measure(-4, platelets=40).give(drug, -4, dosage={"route": route})
    assert (story.chart().antibiotics[0].route, story.assess().state) == (expected, state)


def test_a_dose_of_zero_is_no_antibiotic():
    assert Story().give("Meropenem", -2, dosage={"dose": quantity(0, "mg")}).chart().antibiotics == []


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"category": [coded("community")]}, False),
        ({"category": [coded("discharge")]}, False),
        ({"reportedBoolean": True}, False),
        ({"reportedReference": {"reference": "Patient/p"}}, False),
        ({"category": [coded("inpatient")], "reportedBoolean": True}, True),
        ({"category": [coded("outpatient")]}, True),  # FHIR's name for emergency care too
    ],
)
def test_a_home_medicine_suspects_no_infection(fields, counts):
    state = monitored().culture(-5).order("Doxycycline", -4, **fields).assess().state
    assert state == ("suspected-infection" if counts else "no-sepsis")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, [False]), ({"category": coded("discharge")}, []), ({"status": "cancelled"}, [])],
)
def test_an_emergency_dispense_is_an_order_and_not_a_dose(fields, expected):
    story = Story(None).add("Encounter", id="ed", period=period(-5), **{"class": {"code": "EMER"}})
    dispense = {"medicationCodeableConcept": {"text": "Cefepime"}, "whenHandedOver": when(-4), "status": "completed"}
    story.add("MedicationDispense", context={"reference": "Encounter/ed"}, **dispense | fields)
    assert [use.given for use in story.chart().antibiotics] == expected


@pytest.mark.parametrize(
    ("reason", "purpose"),
    [
        ("gastroparesis (prokinetic)", "prophylaxis"),
        ("surgical prophylaxis", "prophylaxis"),
        ("pneumonia", "treatment"),
    ],
)
def test_a_dose_has_its_orders_purpose_though_it_does_not_refer_to_it(reason, purpose):
    story = Story().order("Erythromycin", -9, reasonCode=[{"text": reason}]).give("Erythromycin", -8)
    assert [use.reason for use in story.chart().antibiotics] == [purpose, purpose]


def test_a_reason_may_be_a_condition():
    story = Story().add("Condition", id="c", code={"text": "Pyelonephritis"})
    story.order("Ceftriaxone", -3, status="stopped", reasonReference=[{"reference": "Condition/c"}])
    assert [(use.reason, use.indication, use.stopped) for use in story.chart().antibiotics] == [
        ("treatment", "Pyelonephritis", True)
    ]


@pytest.mark.parametrize(
    ("directions", "state"),
    [("1 g q8h. Indication: intra-abdominal infection", "sepsis"), ("Indications: to prevent infection", "no-sepsis")],
)
def test_an_indication_in_the_directions(directions, state):
    story = monitored().measure(-4, platelets=40).order("meropenem", -4, dosageInstruction=[{"text": directions}])
    assert story.assess().state == state


@pytest.mark.parametrize("name", ["SW", "Fe"])
def test_a_short_name_is_still_a_name(name):
    assert monitored().give(name, -2).chart().doubts == []


def test_a_home_medicine_in_words():
    assert monitored().order("levofloxacin", -4, category=[{"text": "Historical Med"}]).chart().antibiotics == []
