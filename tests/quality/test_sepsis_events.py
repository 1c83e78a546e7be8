"""A case on either side of each rule of CDC's 2018 toolkit."""

from zoneinfo import ZoneInfo

import pytest

from app.chart.chart import Encounter
from app.quality.cases import survey
from app.quality.rules import ANTIMICROBIALS, EVENT
from app.terminology.catalog import DRUGS
from app.terminology.dispositions import disposition_of
from tests.support.admissions import Admitted, at
from tests.support.story import Story, period


def ill(**admission):
    """A blood culture and organ dysfunction on day 5, lacking only antimicrobials."""
    return Admitted(**admission).culture(5).measure(5, lactate=3)


def criteria(admitted):
    return [case.organ_dysfunction for case in admitted.cases()]


def test_the_rules_name_only_drugs_that_we_know():
    assert {drug for drugs in ANTIMICROBIALS.values() for drug in drugs}.union(EVENT["vasopressors"]) <= set(DRUGS)


@pytest.mark.parametrize(
    ("culture", "events"),
    [({}, 1), ({"kind": "urine_culture"}, 0), ({"collected": False}, 0)],
)
def test_an_event_needs_a_blood_culture_that_was_drawn(culture, events):
    assert len(Admitted().culture(5, **culture).give("cefepime", 5, 6, 7, 8).measure(5, lactate=3).cases()) == events


IV, PO = "parenteral", "enteral"
COURSES = {
    "four days": (4, [("cefepime", IV, 5, 6, 7, 8)]),
    "three days": (None, [("cefepime", IV, 5, 6, 7)]),
    "begun two days before": (4, [("cefepime", IV, 3, 4, 5, 6)]),
    "begun two days after": (4, [("cefepime", IV, 7, 8, 9, 10)]),
    "begun three days after": (None, [("cefepime", IV, 8, 9, 10, 11)]),
    "not new": (None, [("cefepime", IV, 2, 3, 4, 5, 6, 7, 8)]),
    "not new after one day off": (None, [("cefepime", IV, 2, 4, 5, 6, 7)]),
    "new after two days off": (4, [("cefepime", IV, 1, 4, 5, 6, 7)]),
    "every other day": (5, [("levofloxacin", IV, 5, 7, 9)]),
    "every third day": (None, [("vancomycin", IV, 5, 8, 11)]),
    "a day between different drugs": (None, [("cefepime", IV, 5, 6), ("meropenem", IV, 8, 9)]),
    "changed to a new drug after the window": (4, [("cefepime", IV, 5, 6, 7), ("cephalexin", PO, 8)]),
    "carried on by an old drug": (None, [("cefepime", IV, 5, 6), ("doxycycline", PO, *range(1, 12))]),
    "by mouth alone": (None, [("levofloxacin", PO, 5, 6, 7, 8)]),
    "by mouth and then a new injection": (4, [("amoxicillin", PO, 4, 5), ("cefepime", IV, 6, 7)]),
    "the injection after the window": (None, [("amoxicillin", PO, 5, 6, 7), ("cefepime", IV, 8, 9)]),
    "the same drug by another route": (None, [("levofloxacin", PO, 1, 2, 3, 4), ("levofloxacin", IV, 5, 6, 7, 8)]),
    "vancomycin by another route": (4, [("vancomycin", PO, 1, 2, 3, 4), ("vancomycin", IV, 5, 6, 7, 8)]),
    "a drug that is not listed": (None, [("erythromycin", IV, 5, 6, 7, 8)]),
    "a route that is not listed": (None, [("cefepime", IV, 5), ("acyclovir", PO, 6, 7, 8)]),
    "eye drops": (None, [("ciprofloxacin", "local", 5, 6, 7, 8)]),
    "an antiviral": (4, [("acyclovir", IV, 5, 6, 7, 8)]),
    "a second run in the window": (4, [("cefazolin", IV, 3), ("cefepime", IV, 6, 7, 8, 9)]),
}


@pytest.mark.parametrize("name", COURSES)
def test_qualifying_antimicrobial_days(name):
    (days, courses), admitted = COURSES[name], ill()
    for drug, route, *given in courses:
        admitted.give(drug, *given, route=route)
    assert [case.antimicrobial_days for case in admitted.cases()] == ([days] if days else [])


def test_an_order_stands_for_doses_only_where_the_source_has_none():
    admitted = ill().order("cefepime", 5, until=9)
    assert not admitted.cases()
    admitted.records_doses = False
    assert [case.antimicrobial_days for case in admitted.cases()] == [5]


@pytest.mark.parametrize(
    ("ending", "events"),
    [
        ({"days": 6, "died": at(6, 20), "disposition": ""}, 1),
        ({"days": 7, "disposition": "died"}, 1),
        ({"days": 8, "disposition": "died"}, 0),
        ({"days": 7, "disposition": "hospice"}, 1),
        ({"days": 7, "disposition": "hospital"}, 1),
        ({"days": 7, "disposition": "other"}, 0),
        ({"days": 7, "disposition": "", "died": at(12)}, 0),
    ],
)
def test_fewer_days_count_if_they_ran_to_the_day_before_death_hospice_or_transfer(ending, events):
    assert len(ill(**ending).give("cefepime", 5, 6).cases()) == events


@pytest.mark.parametrize(("day", "events"), [(7, 1), (8, 0)])
def test_fewer_days_count_if_they_ran_to_comfort_care(day, events):
    assert len(ill().give("cefepime", 5, 6).treat("comfort_care", at(day), at(30)).cases()) == events


@pytest.mark.parametrize(("days", "disposition", "undecided"), [(None, "", True), (6, "", True), (6, "other", False)])
def test_a_short_course_at_the_end_of_the_record_is_undecided(days, disposition, undecided):
    found = ill(days=days, disposition=disposition).give("cefepime", 5, 6).measure(6, 13, heart_rate=90).survey()
    assert (found.cases, found.admissions[0].undecided) == ([], undecided)


@pytest.mark.parametrize(("day", "events"), [(2, 0), (3, 1), (7, 1), (8, 0)])
def test_organ_dysfunction_counts_within_two_calendar_days(day, events):
    hour = 23.9 if day in (2, 7) else 0.1
    assert len(Admitted().infection(5).measure(day, hour, lactate=2).cases()) == events


def test_days_are_the_hospitals_own():
    admitted = Admitted().infection(5).measure(8, 2, lactate=2)  # still day 7 in New York
    assert (len(admitted.cases()), len(admitted.cases(ZoneInfo("America/New_York")))) == (0, 1)


@pytest.mark.parametrize(
    ("treatments", "met"),
    [
        ([("norepinephrine", 5, 6)], "vasopressor"),
        ([("dobutamine", 5, 6)], None),
        ([("norepinephrine", 5, 5)], None),  # charted at a rate of zero
        ([("norepinephrine", 1, 6)], None),
        ([("norepinephrine", 1, 4), ("norepinephrine", 5, 6)], None),
        ([("norepinephrine", 1, 3), ("norepinephrine", 5, 6)], "vasopressor"),
        ([("norepinephrine", 1, 6), ("vasopressin", 5, 6)], "vasopressor"),
        ([("surgery", 5, 5.2), ("phenylephrine", 5.05, 5.1)], None),
        ([("surgery", 5, 5.2), ("phenylephrine", 5.05, 6)], "vasopressor"),
        ([("invasive_ventilation", 5, 6)], "ventilation"),
        ([("noninvasive_ventilation", 5, 6)], None),
        ([("invasive_ventilation", 1, 4), ("invasive_ventilation", 5, 6)], None),
        ([("invasive_ventilation", 1, 3), ("invasive_ventilation", 5, 6)], "ventilation"),
    ],
)
def test_organ_support_must_be_new(treatments, met):
    admitted = Admitted().infection(5)
    for concept, start, end in treatments:
        admitted.treat(concept, at(start), at(end))
    assert criteria(admitted) == ([(met,)] if met else [])


@pytest.mark.parametrize(
    ("concept", "baseline", "value", "met"),
    [
        ("creatinine", 0.7, 1.4, "kidney"),
        ("creatinine", 0.7, 1.39, None),
        ("bilirubin", 1.0, 2.0, "bilirubin"),
        ("bilirubin", 0.5, 1.9, None),
        ("bilirubin", 1.6, 3.0, None),
        ("platelets", 198, 99, "platelets"),
        ("platelets", 300, 100, None),
        ("platelets", 150, 80, None),
        ("platelets", 99, 20, None),
        ("lactate", 1, 2.0, "lactate"),
        ("lactate", 1, 1.9, None),
    ],
)
def test_each_result_against_its_baseline(concept, baseline, value, met):
    admitted = Admitted().infection(5).measure(4, **{concept: baseline}).measure(6, **{concept: value})
    assert criteria(admitted) == ([(met,)] if met else [])


@pytest.mark.parametrize(("creatinine", "met"), [(1.8, [("kidney",)]), (1.75, [])])
def test_a_halved_egfr_counts_short_of_a_doubled_creatinine(creatinine, met):
    admitted = Admitted(sex="male").infection(5).measure(4, creatinine=1).measure(6, creatinine=creatinine)
    assert criteria(admitted) == met


def test_end_stage_renal_disease_rules_out_the_kidney_alone():
    admitted = Admitted().infection(5).measure(4, creatinine=3).measure(6, creatinine=8, lactate=3).code("N18.6")
    assert criteria(admitted) == [("lactate",)]


@pytest.mark.parametrize(("day", "events"), [(1, 1), (10, 0)])
def test_the_baseline_is_the_admissions_for_community_onset_and_the_windows_for_hospital_onset(day, events):
    assert len(Admitted().infection(day).measure(day, creatinine=3).measure(25, creatinine=1).cases()) == events


@pytest.mark.parametrize(
    ("culture", "antimicrobial", "lactate", "onset", "kind"),
    [
        (2, 3, 4, at(2, 10), "community"),
        (3, 3, 3, at(3, 10), "hospital"),
        (4, 2, 4, at(2, 12), "community"),
        (4, 4, 2, at(2, 11), "community"),
    ],
)
def test_onset_is_the_earliest_criterion(culture, antimicrobial, lactate, onset, kind):
    admitted = Admitted().culture(culture).give("cefepime", *range(antimicrobial, 9)).measure(lactate, lactate=3)
    assert [(case.onset_at, case.onset) for case in admitted.cases()] == [(onset, kind)]


def test_the_evening_in_the_emergency_department_is_not_hospital_day_one():
    admitted = Admitted().infection(2).measure(2, lactate=3)
    admitted.encounters.insert(0, Encounter(at(0, 21), at(1, 1), "ed", "ed", "emergency"))
    assert [case.onset for case in admitted.cases()] == ["community"]


@pytest.mark.parametrize(("second", "events"), [(14, [1]), (15, [1, 2])])
def test_no_second_event_within_fourteen_days(second, events):
    admitted = Admitted().infection(1).measure(1, lactate=3).infection(second).measure(second, lactate=3)
    assert [case.event for case in admitted.cases()] == events


def test_lactate_is_optional():
    def with_and_without_lactate(admitted):
        (admission,) = admitted.survey().admissions
        return admission.has_event, admission.has_event_without_lactate

    by_lactate = Admitted().infection(1).measure(1, lactate=3)
    assert with_and_without_lactate(by_lactate) == (True, False)
    assert with_and_without_lactate(by_lactate.treat("norepinephrine", at(2), at(3))) == (True, True)


def test_children_and_emergency_visits_are_left_out_and_counted():
    visitor = Admitted()
    visitor.encounters = [Encounter(at(1), at(1, 16), "ed", "ed", "emergency")]
    child = Admitted(years=17).infection(1).measure(1, lactate=3)
    found = survey([child.chart(), visitor.chart()], ZoneInfo("UTC"))
    assert (found.cases, found.admissions) == ([], [])
    assert found.left_out == {"under 18": 1, "an emergency visit that led to no admission": 1}


@pytest.mark.parametrize(
    ("written", "disposition"),
    [
        ("exp", "died"),
        ("Expired", "died"),
        ("Hospice", "hospice"),
        ("other-hcf", "hospital"),
        ("Acute Care Hospital", "hospital"),
        ("Long Term Acute Care Hospital (LTACH)", "other"),
        ("home", "other"),
    ],
)
def test_a_discharge_disposition_is_read_by_code_or_name(written, disposition):
    story = Story(admitted=None).add(
        "Encounter",
        status="finished",
        period=period(-24, 0),
        hospitalization={"dischargeDisposition": {"coding": [{"code": written}]}},
    )
    assert story.chart().encounters[0].disposition == disposition_of([written]) == disposition
