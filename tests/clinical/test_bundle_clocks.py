"""A step is done only by care for this episode, stays overdue while it matters, and lapses when it does not."""

import random
from dataclasses import replace

import numpy as np
import pytest

from app.chart.chart import Judgement
from app.chart.grid import Grid
from app.chart.stays import stay_at
from app.clinical.bundle import TIMED_STEPS
from app.clinical.course import Course
from tests.support.story import Story, seconds

BY_MOUTH = {"dosage": {"route": {"text": "oral"}}}


def course_at(chart, at=0):
    return Course(Grid([stay_at(chart, seconds(at))]))


def step(story, name, at=0, **chart_fields):
    course = course_at(replace(story.chart(), **chart_fields), at)
    found = next(step for step in course.bundle.steps(len(course.grid) - 1) if step.name == name)
    return found.status, found.time and round((found.time - seconds(0)) / 3600, 2), found.note


def shock(story, at=-2):
    return story.measure(at, lactate=4.5).infuse(start=at)


def septic_untreated(at, admitted=-100, **vitals):
    story = Story(admitted).vitals(every=2, **vitals).culture(at, "Urine culture").order("Cefepime", at)
    return story.measure(at, creatinine=2.5)


@pytest.mark.parametrize(("last_dose", "found"), [(-25, ("done", -25, "")), (-27, ("overdue", -1, ""))])
def test_a_dose_counts_for_new_shock_only_in_the_day_before_it(last_dose, found):
    story = Story(-100).vitals(every=2).infection(-99, until=-40).measure(-99, creatinine=3)
    assert step(shock(story.give("Meropenem", last_dose)), "antibiotics") == found


@pytest.mark.parametrize(
    ("drug", "fields"),
    [
        ("Nitrofurantoin", BY_MOUTH),
        ("Ciprofloxacin", BY_MOUTH),
        ("Cefazolin", {}),
        ("Erythromycin", {}),
        ("Fluconazole", {}),
        ("Ceftriaxone", {"reasonCode": [{"text": "SBP prophylaxis"}]}),
    ],
)
def test_doses_that_do_not_treat_septic_shock(drug, fields):
    story = shock(septic_untreated(-4)).give(drug, -3, **fields)
    assert step(story, "antibiotics")[::2] == ("overdue", "ordered")


def test_tablets_begun_for_this_infection_treat_sepsis_and_long_term_ones_do_not():
    long_term = septic_untreated(-4)
    for hour in (-92, -68, -44, -20):
        long_term.give("Levofloxacin", hour, **BY_MOUTH)
    assert step(long_term, "antibiotics")[0] == "overdue"
    assert step(septic_untreated(-4).give("Levofloxacin", -3, **BY_MOUTH), "antibiotics")[0] == "done"


@pytest.mark.parametrize("name", ["antibiotics", "cultures"])
@pytest.mark.parametrize("septic_from", [-4, -12])
def test_getting_worse_never_resets_an_overdue_step(name, septic_from):
    assert step(shock(septic_untreated(septic_from), -0.5), name)[:2] == ("overdue", septic_from + 1)


def test_an_order_for_a_culture_is_not_a_culture():
    ordered = septic_untreated(-4).culture(-3, status="active")
    assert step(ordered, "cultures") == ("overdue", -3, "ordered")
    assert step(ordered.culture(-1), "cultures") == ("done", -1, "")


@pytest.mark.parametrize(("dose", "note"), [(-3, "after-antibiotics"), (-2.1, ""), (-1, "")])
def test_a_culture_drawn_after_antibiotics_says_so(dose, note):
    assert step(septic_untreated(-4).culture(-2).give("Cefepime", dose), "cultures") == ("done", -2, note)


@pytest.mark.parametrize("name", ["antibiotics", "cultures", "lactate"])
def test_a_step_lapses_after_a_day_in_a_stable_patient(name):
    assert [step(septic_untreated(-30), name, at)[0] for at in (-6, -4)] == ["overdue", "lapsed"]


@pytest.mark.parametrize("vitals", [{"temperature": 39}, {"temperature": 35}, {"map": 55}])
def test_antibiotics_never_lapse_in_a_patient_who_looks_ill(vitals):
    assert step(septic_untreated(-70, **vitals), "antibiotics")[0] == "overdue"


def test_antibiotics_are_not_overdue_for_days_where_no_vital_signs_are_charted():
    story = Story(-100).culture(-90).order("Cefepime", -90).measure(-90, creatinine=2.5)
    assert (story.assess().state, step(story, "antibiotics")[0]) == ("sepsis", "lapsed")


def test_shock_after_a_lapse_starts_the_clock_afresh():
    assert step(shock(septic_untreated(-70), -0.5), "antibiotics") == ("due", 0.5, "ordered")


@pytest.mark.parametrize(("temperature", "status"), [(37, "lapsed"), (39, "overdue")])
def test_a_stopped_order_is_a_decision_unless_the_patient_looks_ill(temperature, status):
    story = Story().vitals(temperature=temperature).culture(-5).order("Cefepime", -4, status="stopped")
    story.measure(-5, creatinine=2.5)
    assert (step(story, "antibiotics")[0], step(story, "lactate")[0]) == (status, status)


def test_where_a_source_has_no_doses_an_order_in_force_stands_for_them():
    assert step(septic_untreated(-4), "antibiotics", records_doses=False) == ("done", -4, "by-order")
    assert step(shock(septic_untreated(-70)), "antibiotics", records_doses=False) == ("done", -22, "by-order")


@pytest.mark.parametrize(("drug", "fields"), [("Levofloxacin", BY_MOUTH), ("Remdesivir", {})])
def test_tablets_and_antivirals_stop_being_enough_when_a_vasopressor_starts(drug, fields):
    story = septic_untreated(-8).give(drug, -7, **fields).infuse(start=-3)
    assert [step(story, "antibiotics", at)[:2] for at in (-4, 0)] == [("done", -7), ("overdue", -2)]


def after_a_finished_course(**vitals):
    story = Story(-200).vitals(end=-4, every=2).vitals(-4, **vitals).infection(-199, until=-38)
    return story.measure(-199, creatinine=3).measure(-20, platelets=200)


@pytest.mark.parametrize(
    ("story", "status"),
    [
        (after_a_finished_course(temperature=39).measure(-3, lactate=5), "overdue"),
        (after_a_finished_course(temperature=39).infuse(start=-3), "overdue"),
        (after_a_finished_course().culture(-3).measure(-3, platelets=60), "overdue"),
        (after_a_finished_course(temperature=39), "done"),
        (after_a_finished_course().infuse(start=-3), "done"),
    ],
)
def test_a_relapse_short_of_shock_needs_its_own_dose(story, status):
    assert step(story, "antibiotics")[0] == status


def test_a_clinicians_confirmation_brings_back_a_lapsed_step():
    confirmed = [Judgement(seconds(-2), "infection")]
    assert step(septic_untreated(-70), "antibiotics", judgements=confirmed) == ("overdue", -1, "ordered")


def test_days_of_maintenance_fluid_are_no_resuscitation():
    story = Story(-60).vitals(every=2).infection(-59).measure(-58, lactate=5, creatinine=3, weight=70)
    assert step(story.infuse("Normal saline", 100, "mL/h", start=-58, end=-1), "fluids")[0] == "not-found"


def eventful(seed):
    rng, story = random.Random(seed), Story(-80).vitals(every=4, temperature=39 if seed % 2 else 37)

    def some_time():
        return rng.randrange(-80 * 6, 0) / 6

    for _ in range(6):
        at = some_time()
        story.measure(at, at + rng.choice([0, 1.3, 7]), lactate=rng.uniform(1, 5), platelets=rng.uniform(40, 200))
        story.measure(some_time(), spo2=rng.randint(85, 99)).measure(some_time(), oxygen_flow=rng.choice([0, 4, 30]))
        drug = rng.choice(["Meropenem", "Cefuroxime", "Cefazolin", "Levofloxacin tablet", "Oseltamivir"])
        rng.choice([story.give, story.order])(drug, some_time())
    for name in ("Blood culture", "Urine culture"):
        story.culture(some_time(), name, rng.choice(["active", "completed"]))
    for name in ("CABG", "Hemodialysis"):
        at = some_time()
        story.procedure(name, at, at + 4)
    at = some_time()
    return story.infuse(start=at, end=at + 9).chart()


def per_row(course):
    facts = course.facts
    return np.array(
        [
            *(course.bundle.due_at(name) for name in TIMED_STEPS),
            *course.acute_points.values(),
            *(course.episodes.state, facts.hours_since_surgery, facts.blood_culture_at),
            *(facts.last_effective_dose, facts.antibiotic_ordered_at, facts.norepinephrine_equivalent),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_row_of_the_bundle_or_the_facts_sees_the_future(seed):
    chart = eventful(seed)
    in_hindsight = per_row(course_at(chart))
    for at in range(-75, 0, 7):
        np.testing.assert_array_equal(per_row(course_at(chart, at))[:, -1], in_hindsight[:, at - 1])
