"""Vasoactive infusions and fluids: their rates, and when they start and stop."""

import pytest

from app.chart.grid import Grid
from app.chart.stays import stay_at
from app.clinical.intake_output import fluid_volume
from app.terminology.concepts import RXNORM, SNOMED
from tests.support.feeds import GERMAN_ATC, coded_and_named, infected, monitored, periods_of, treatments
from tests.support.story import Story, coded, quantity, seconds, when
from tests.support.vendor_shapes import MIXTURE, millilitres


def running(story, at=0):
    return {drug.concept: drug.value for drug in story.assess(at).vasoactives}


@pytest.mark.parametrize(
    ("drug", "rate", "unit", "expected"),
    [
        ("norepinephrine", 0.08, "mcg/kg/min", 0.08),
        ("norepinephrine", 8, "ug/min", 0.16),
        ("norepinephrine", "8", "ug/min", 0.16),
        ("norepinephrine", 0.48, "mg/h", 0.16),
        ("norepinephrine", 0.00016, "mg/kg/min", 0.16),
        ("norepinephrine", 160, "ng/kg/min", 0.16),
        ("norepinephrine", 160, "ug/kg/min", None),
        ("norepinephrine", 15, "mL/h", None),
        ("vasopressin", 2.4, "units/hour", 0.04),
        ("vasopressin", 0.04, "U/min", 0.04),
    ],
)
def test_each_unit_of_rate_at_50_kg(drug, rate, unit, expected):
    assert running(Story().measure(-9, weight=50).infuse(drug, rate, unit)) == {drug: expected}


def test_no_weight_is_assumed():
    assessment = Story().infuse(rate=30, unit="ug/min").assess()
    assert (assessment.vasoactives[0].value, assessment.sofa.cardiovascular) == (None, 3)
    assert "weight" in assessment.missing


def test_a_contained_mixture_at_a_rate_in_ml():
    strength = {"numerator": quantity(8, "mg"), "denominator": quantity(250, "mL")}
    ingredients = [
        {"itemCodeableConcept": {"text": "Sodium Chloride 0.9%"}},
        {"itemCodeableConcept": coded("7512", RXNORM), "strength": strength},
    ]
    story = Story().measure(-9, weight=80)
    story.infuse(
        rate=30,
        unit="mL/h",
        medicationCodeableConcept=None,
        medicationReference={"reference": "#mix"},
        contained=[{"resourceType": "Medication", "id": "mix", "ingredient": ingredients}],
    )
    assert running(story) == {"norepinephrine": 0.2}


def test_an_unresolved_medication_is_unknown_and_not_no_pressor():
    story = Story().well().infuse(medicationCodeableConcept=None, medicationReference={"reference": "Medication/7"})
    assert story.assess().state == "cannot-assess"
    assert story.assess(at=-3).state == "no-sepsis"
    story.resources.append({"resourceType": "Medication", "id": "7", "code": {"text": "Levophed"}})
    assert running(story) == {"norepinephrine": 0.2}


def test_a_mixture_that_contains_itself_ends():
    story = Story().infuse(medicationCodeableConcept=None, medicationReference={"reference": "Medication/7"})
    loop = [{"itemReference": {"reference": "Medication/7"}}]
    story.resources.append({"resourceType": "Medication", "id": "7", "code": {"text": "dopamine"}, "ingredient": loop})
    assert list(running(story)) == ["dopamine"]


@pytest.mark.parametrize(
    "story",
    [
        Story().infuse("Lidocaine 1% with epinephrine"),
        Story().infuse("Phenylephrine", dosage={"route": coded("46713006", SNOMED)}),
        Story().give("Phenylephrine", -0.1, dosage={"dose": quantity(100, "ug")}),
        Story().infuse(status="not-done"),
        Story().infuse(status="entered-in-error"),
        Story().infuse(start=-5, end=-1),
        Story().infuse(start=1),
        Story().order("Norepinephrine", -2),
    ],
)
def test_what_is_not_a_running_vasopressor(story):
    assert running(story) == {}


def test_an_infusion_that_ends_later_is_simply_running():
    assert running(Story().infuse(start=-5, end=3)) == {"norepinephrine": 0.2}


def test_rates_charted_at_single_moments_run_until_the_next():
    story = Story()
    for at, rate in ((-6, 0.3), (-4, 0.1), (-1, 0)):
        story.give("norepinephrine", at, dosage={"rateQuantity": quantity(rate, "ug/kg/min")})
    assert [running(story, at) for at in (-5, -2, 0)] == [{"norepinephrine": 0.3}, {"norepinephrine": 0.1}, {}]


def test_a_bag_check_does_not_end_an_open_infusion():
    assert running(Story().infuse(start=-9).give("norepinephrine", -6)) == {"norepinephrine": 0.2}


def test_an_impossible_volume_is_not_counted():
    assert Story().give("Normal saline", -2, dosage={"dose": quantity(1000, "L")}).chart().treatments == []


def test_a_bag_hung_during_a_charted_rate_neither_hides_the_dose_nor_prolongs_it():
    story = Story().infuse(start=-5, end=-0.5).give("norepinephrine", -1)
    assert (running(story, -0.75), running(story)) == ({"norepinephrine": 0.2}, {})


def test_a_pump_set_to_a_tenth_is_not_above_a_tenth():
    assert Story().infuse(rate=0.10004).assess().sofa.cardiovascular == 3


def test_a_running_bag_accrues_by_its_rate():
    bag = {"status": "completed", "effectivePeriod": {"start": when(-1), "end": when(3)}, "effectiveDateTime": None}
    story = Story().give("Lactated Ringers", 0, dosage={"dose": quantity(1, "L")}, **bag)
    story.give("Normal saline", -2, dosage={"dose": quantity(500, "mL")})
    story.give("Normal saline flush", -2.5, dosage={"dose": quantity(10, "mL")})
    assert fluid_volume(Grid([stay_at(story.chart(), seconds(0))]), 3)[-1] == pytest.approx(750)


def test_the_order_supplies_a_concentration_that_the_dose_leaves_out():
    story = Story().order("", -3, contained=[MIXTURE], medicationReference={"reference": "#1972"})
    story.infuse(rate=30, unit="mL/h", request={"reference": f"MedicationRequest/{story.last['id']}"})
    assert [(treatment.rate, treatment.per_kg) for treatment in story.chart().treatments] == [(8, False)]


def test_a_pump_at_zero_is_stopped_whatever_the_dose_says():
    dosage = {"dose": quantity(0.1, "ug/kg/min"), "rateQuantity": quantity(0, "mL/h")}
    assert Story().infuse(dosage=dosage).chart().treatments == []


def test_a_bag_accrues_over_the_time_that_oracle_says_it_took():
    took = {"url": "https://fhir-ehr.cerner.com/r4/StructureDefinition/infuse-over-time"}
    extension = [took | {"valueQuantity": quantity(480, "min")}]
    story = Story().give("Sodium Chloride 0.9%", -1, dosage={"dose": millilitres(960)}, extension=extension)
    assert (treatments(story), story.chart().treatments[0].rate) == ([("crystalloid", -1, 7)], 2)


@pytest.mark.parametrize(
    ("drug", "dosage"),
    [
        (coded_and_named("C01CA03", GERMAN_ATC, "Norepinephrin"), {"rateQuantity": quantity(0.2, "ug/kg/min")}),
        ({"text": "Noradrenaline"}, {"rateQuantity": quantity(6, "mL/h")}),
        ({"text": "Terlipressin"}, {"dose": quantity(1, "mg")}),
    ],
)
def test_a_vasopressor_however_it_is_named(drug, dosage):
    story = infected().measure(-3, lactate=5, platelets=40).give("", -2, medicationCodeableConcept=drug, dosage=dosage)
    assert story.assess().state == "septic-shock"


@pytest.mark.parametrize("dosage", [{"dose": quantity(0, "mg")}, {"dose": quantity(0, "ug/kg/min")}])
def test_a_dose_of_zero_stops_an_infusion(dosage):
    story = Story().infuse(start=-6).give("norepinephrine", -2, dosage=dosage)
    assert periods_of(story, "norepinephrine") == [(-6, -2)]


def rate(story, at, value, order, unit="ug/kg/min"):
    dosage = {"rateQuantity": {"value": value, "unit": unit}}
    return story.give("norepinephrine", at, dosage=dosage, request={"reference": f"MedicationRequest/{order}"})


def test_stopping_the_old_bag_does_not_stop_the_new_one():
    story = rate(rate(rate(monitored(), -6, 0.1, "weak"), -2.2, 0.3, "strong"), -2, 0, "weak")
    assert story.assess().on_vasopressor
    assert not rate(story, -1, 0, "strong").assess().on_vasopressor


@pytest.mark.parametrize(("order", "unit"), [("its own", "ug/kg/min"), ("weak", None)])
def test_a_stop_under_an_order_of_its_own_or_with_no_unit(order, unit):
    assert not rate(rate(monitored(), -3, 0.1, "weak"), -2, 0, order, unit).assess().on_vasopressor
