"""A MedicationStatement counts if the drug was started in hospital, and never if it is a home medicine."""

import pytest

from tests.support.feeds import infected, monitored, periods_of
from tests.support.story import Story, coded, period, quantity, when

INTRAVENOUS = {"dosage": [{"route": {"text": "IV"}}]}
INPATIENT = {"category": coded("inpatient")}
THIS_ADMISSION = {"context": {"reference": "Encounter/p-1"}}


def add_statement(story, drug, **fields):
    return story.add(
        "MedicationStatement", **{"status": "active", "medicationCodeableConcept": {"text": drug}} | fields
    )


def at_a_rate(rate):
    return {"dosage": [{"doseAndRate": [{"rateQuantity": quantity(rate, "ug/kg/min")}]}]}


def cultured_with_low_platelets():
    return monitored().culture(-5).measure(-4, platelets=40)


def septic_with_high_lactate():
    return infected().measure(-3, lactate=5, platelets=40)


@pytest.mark.parametrize(
    ("fields", "given"),
    [
        ({"effectiveDateTime": when(-4), "status": "completed"} | INTRAVENOUS, True),
        ({"effectivePeriod": period(-4)} | INPATIENT, True),
        ({"effectivePeriod": period(-4), "dateAsserted": when(-3)}, False),
        ({"effectiveDateTime": when(-4), "dateAsserted": when(-4), "status": "completed"}, False),
    ],
)
def test_an_antibiotic_started_in_hospital_completes_sepsis_and_is_a_dose_only_if_staff_gave_it(fields, given):
    assessment = add_statement(cultured_with_low_platelets(), "Ceftriaxone", **fields).assess()
    assert (assessment.state, assessment.signs.antibiotic_given, assessment.doubts) == ("sepsis", given, [])


def test_an_antibiotic_is_known_from_when_it_was_stated():
    story = add_statement(
        cultured_with_low_platelets(), "Ceftriaxone", effectiveDateTime=when(-4), dateAsserted=when(-1)
    )
    assert (story.assess(-2).state, story.assess().state) == ("no-sepsis", "sepsis")


@pytest.mark.parametrize(
    ("drug", "fields"),
    [
        ("Doxycycline", {"dateAsserted": when(-11), "status": "unknown"} | THIS_ADMISSION),
        ("Doxycycline", {"effectivePeriod": period(-30)} | THIS_ADMISSION),
        ("Doxycycline", {"effectiveDateTime": when(0)[:10]}),
        ("Doxycycline", {"effectiveDateTime": when(-4), "dateAsserted": when(-4)}),
        ("Doxycycline", {"effectiveDateTime": when(-4), "informationSource": {"reference": "Patient/p"}}),
        ("Doxycycline", {"effectiveDateTime": when(-4), "category": coded("community")}),
        ("Ertapenem", {"effectivePeriod": period(-30)} | INTRAVENOUS | THIS_ADMISSION),
        ("Ceftriaxone", {"effectiveDateTime": when(-4), "status": "not-taken"} | INPATIENT),
        ("Ceftriaxone", {"effectiveDateTime": when(-4), "status": "intended"} | INPATIENT),
        ("Epinephrine auto-injector", {"effectivePeriod": period(-4)} | THIS_ADMISSION),
        ("Phenylephrine", {"effectivePeriod": period(-4), "dosage": [{"route": {"text": "oral"}}]} | INPATIENT),
        ("", {"dateAsserted": when(-11)} | THIS_ADMISSION),
        ("Atorvastatin", {"effectiveDateTime": when(-4)} | INPATIENT),
    ],
)
def test_a_home_medicine_or_one_never_taken_is_neither_used_nor_doubted(drug, fields):
    chart = add_statement(cultured_with_low_platelets(), drug, **fields).chart()
    assert (chart.antibiotics, chart.treatments, chart.doubts) == ([], [], [])


@pytest.mark.parametrize(
    ("drug", "fields"),
    [
        ("Norepinephrine", {"effectivePeriod": period(-2)}),
        ("Norepinephrine", {"effectiveDateTime": when(-2), "dateAsserted": when(-2)}),
        ("Epinephrine", {"effectivePeriod": period(-2)} | at_a_rate(0.2)),
        ("Vasopressin", {"effectivePeriod": period(-2, -1), "status": "stopped"}),
    ],
)
def test_a_vasopressor_completes_shock(drug, fields):
    assert add_statement(septic_with_high_lactate(), drug, **fields).assess().state == "septic-shock"


def test_a_vasopressor_needs_no_encounter():
    story = add_statement(Story(None), "Norepinephrine", effectivePeriod=period(-2, -1))
    assert periods_of(story, "norepinephrine") == [(-2, -1)]


def test_each_stated_rate_runs_until_the_next():
    story = Story()
    for at, rate in ((-6, 0.3), (-4, 0.1), (-1, 0)):
        add_statement(story, "Norepinephrine", effectiveDateTime=when(at), **at_a_rate(rate))
    assert periods_of(story, "norepinephrine") == [(-6, -4), (-4, -1)]


@pytest.mark.parametrize(("stated_from", "expected"), [(-5, [(-5, -3)]), (-6, [(-6, -5), (-5, -3)])])
def test_administrations_overrule_a_statement_of_the_same_infusion(stated_from, expected):
    story = add_statement(Story().infuse(start=-5, end=-3), "Norepinephrine", effectivePeriod=period(stated_from))
    assert periods_of(story, "norepinephrine") == expected


@pytest.mark.parametrize(
    ("make_story", "drug", "fields", "doubt"),
    [
        (septic_with_high_lactate, "Norepinephrine", {"dateAsserted": when(-2)}, ("no-time", "vasopressor")),
        (septic_with_high_lactate, "Norepinephrine", THIS_ADMISSION, ("no-time", "vasopressor")),
        (cultured_with_low_platelets, "Meropenem", INPATIENT | THIS_ADMISSION, ("no-time", "antibiotic")),
        (
            cultured_with_low_platelets,
            "Meropenem",
            INTRAVENOUS | {"effectiveDateTime": when(0)[:10]},
            ("no-time-zone", "antibiotic"),
        ),
        (cultured_with_low_platelets, "Meropnem", {"effectiveDateTime": when(-4)}, ("unknown-drug", "antibiotic")),
    ],
)
def test_a_hospital_drug_whose_time_or_name_cannot_be_used_is_a_doubt(make_story, drug, fields, doubt):
    doubts = add_statement(make_story(), drug, **fields).assess().doubts
    assert [(found.reason, *found.concepts) for found in doubts if found.matters] == [doubt]
