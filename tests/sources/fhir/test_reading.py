"""What the vendors write their own way, read with default settings."""

import pytest

from tests.support.story import Story, coded, period, quantity, seconds, when
from tests.support.vendor_shapes import EPIC, EPIC_CATEGORY, MIXTURE, millilitres


def lda(story, name, start=-10, end=None, kind="LDA-property", **fields):
    category = [coded("LDA", EPIC_CATEGORY), coded(kind, EPIC_CATEGORY)]
    base = {"status": "final", "category": category, "code": {"text": name}, "effectivePeriod": period(start, end)}
    return story.add("Observation", **base | fields)


def support(story):
    return [
        (it.concept, (it.start - seconds(0)) / 3600, (it.end - seconds(0)) / 3600) for it in story.chart().treatments
    ]


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("ETT 7.5 mm", {}, "invasive_ventilation"),
        ("Airway", {"valueCodeableConcept": {"text": "Endotracheal tube"}}, "invasive_ventilation"),
        ("Art Line Right Femoral", {}, "arterial_line"),
        ("Peripheral IV", {"component": [{"code": {"text": "Comment"}, "valueString": "by the art line"}]}, None),
        ("Pulmonary arterial catheter", {}, None),
        ("Surgical Airway Tracheostomy", {}, None),
        ("ETT / LMA", {"component": [{"code": {"text": "Type"}, "valueString": "Laryngeal mask"}]}, None),
        ("ETT", {"status": "entered-in-error"}, None),
        ("ETT position", {"kind": "LDA-assessment"}, None),
        ("ETT", {"category": [coded("survey")]}, None),
    ],
)
def test_which_lines_and_airways_count(name, fields, expected):
    assert support(lda(Story(), name, -10, -2, **fields)) == ([(expected, -10, -2)] if expected else [])


def test_a_tube_is_in_until_its_removal_an_extubation_or_discharge():
    removal = [{"code": {"text": "Removal Date/Time"}, "valueDateTime": when(-4)}]
    removed = lda(Story(), "ETT", effectivePeriod=None, effectiveDateTime=when(-10), component=removal)
    extubated = lda(Story(), "ETT").add("Procedure", code={"text": "Extubation"}, performedDateTime=when(-3))
    forgotten = lda(Story(), "ETT", -400).add("Encounter", status="finished", period=period(-410, -300))
    brought_in = lda(Story(), "ETT", -40)
    ends = [support(it)[0][2] for it in (removed, extubated, forgotten, brought_in)]
    assert ends == [-4, -3, -300, float("inf")]


def test_a_tube_with_no_hour_is_counted_as_set_aside():
    story = lda(Story().well(), "ETT", effectivePeriod={"start": "2027-01-01"})
    assert story.assess().set_aside == {"Line or airway: time without an hour or a time zone": 1}


def test_the_order_supplies_a_concentration_that_the_dose_leaves_out():
    story = Story().order("", -3, contained=[MIXTURE], medicationReference={"reference": "#1972"})
    story.infuse(rate=30, unit="mL/h", request={"reference": f"MedicationRequest/{story.last['id']}"})
    assert [(it.rate, it.per_kg) for it in story.chart().treatments] == [(8, False)]


def test_a_pump_at_zero_is_stopped_whatever_the_dose_says():
    dosage = {"dose": quantity(0.1, "ug/kg/min"), "rateQuantity": quantity(0, "mL/h")}
    assert Story().infuse(dosage=dosage).chart().treatments == []


def test_a_bag_accrues_over_the_time_that_oracle_says_it_took():
    took = {"url": "https://fhir-ehr.cerner.com/r4/StructureDefinition/infuse-over-time"}
    extension = [took | {"valueQuantity": quantity(480, "min")}]
    story = Story().give("Sodium Chloride 0.9%", -1, dosage={"dose": millilitres(960)}, extension=extension)
    assert (support(story), story.chart().treatments[0].rate) == ([("crystalloid", -1, 7)], 2)


def test_a_result_that_oracle_retracts_has_no_value_and_replaces_the_old():
    story = Story().well().measure(lactate=9)
    retracted = {key: story.last[key] for key in ("resourceType", "id", "subject")} | {"status": "entered-in-error"}
    story.resources.insert(0, retracted)
    assert story.value("lactate") is None


@pytest.mark.parametrize(
    ("name", "kinds"), [("Inpatient", ["ward"]), ("Emergency", ["emergency"]), ("Support OP Encounter", [])]
)
def test_epics_own_encounter_classes(name, kinds):
    story = Story()
    story.last["class"] = {"system": EPIC, "code": "13", "display": name}
    assert [it.kind for it in story.chart().encounters] == kinds
