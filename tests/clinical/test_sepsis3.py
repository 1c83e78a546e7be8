"""Suspected infection, sepsis and shock: how each begins and ends, by each definition."""

from datetime import timedelta

import pytest

from tests.support.story import NOW, Story, coded, period, quantity, when


def hours(moment):
    return (moment - NOW) / timedelta(hours=1)


def states(story, *times, definition="default"):
    return [story.assess(at, definition).state for at in times]


@pytest.mark.parametrize(
    ("culture", "antibiotic", "suspected"), [(-80, -9, True), (-82, -9, False), (-9, -32, True), (-9, -34, False)]
)
def test_culture_and_antibiotic_must_be_close(culture, antibiotic, suspected):
    assessment = Story(-100).vitals(every=6).culture(culture).give("ceftriaxone", antibiotic).assess()
    assert assessment.state == ("suspected-infection" if suspected else "no-sepsis")
    assert not suspected or hours(assessment.infection.suspected_at) == min(culture, antibiotic)


def test_the_first_order_is_enough():
    assert Story().well().culture(-1).order("cefepime", -0.5).assess().state == "suspected-infection"


@pytest.mark.parametrize(
    "story",
    [
        Story().well().culture(-5, "MRSA screen, nasal swab culture").give("meropenem", -4),
        Story().well().culture(-5, "CMV serology").give("meropenem", -4),
        Story().well().culture(-5).give("Erythromycin 0.5% ophthalmic ointment", -4),
        Story().well().culture(-5).give("Vancomycin", -4, dosage={"route": {"text": "Oral"}}),
        Story().well().culture(-5).give("Cefazolin", -4),
        Story().well().culture(-5).order("Ceftriaxone", -4, reasonCode=[{"text": "Surgical prophylaxis"}]),
        Story().well().culture(-5).order("Meropenem", -4, status="cancelled"),
        Story().well().culture(-5).order("Meropenem", -4, doNotPerform=True),
        Story()
        .well()
        .culture(-20, "Urine culture")
        .order("Cefazolin", -4)
        .order("Vancomycin", -4)
        .give("Vancomycin", -2),
    ],
)
def test_what_is_not_a_suspected_infection(story):
    assert story.assess().state == "no-sepsis"


@pytest.mark.parametrize(
    "story",
    [
        Story().well().culture(-5).order("Cefazolin", -4, reasonCode=[{"text": "MSSA bacteremia"}]),
        Story().well().order("Cefazolin", -20).culture(-5).order("Vancomycin", -4),
        Story().well().order("Cefazolin", -20).culture(-5, "Sputum culture").order("Cefepime", -4),
    ],
)
def test_prophylaxis_does_not_hide_treatment(story):
    assert story.assess().state == "suspected-infection"


def test_a_culture_that_appears_only_as_its_result_is_known_from_then():
    story = Story().well().give("meropenem", -20).observe("600-7", 0, "", at=-21, issued=-3, valueQuantity=None)
    assert states(story, -4, -2) == ["no-sepsis", "suspected-infection"]


def test_onset_has_two_times_and_a_late_result_rewrites_nothing():
    story = Story().vitals().infection(-10).measure(-6.5, issued=-3.25, creatinine=2.5)
    assert states(story, -4, -3.2) == ["suspected-infection", "sepsis"]
    sepsis = story.assess().sepsis
    assert (hours(sepsis.onset_at), hours(sepsis.knowable_at)) == (-6.5, -3.25)
    assert [(it.concept, it.value) for it in sepsis.evidence] == [("creatinine", 2.5)]


def test_suspicion_in_the_emergency_department_belongs_to_the_icu_stay():
    story = Story(None).vitals(-110, every=4).infection(-108).measure(-2, platelets=60)
    story.add("Encounter", status="finished", period=period(-110, -103), **{"class": {"code": "EMER"}})
    story.add("Encounter", id="ward", status="in-progress", period=period(-102), **{"class": {"code": "IMP"}})
    story.add(
        "Encounter", id="icu", period=period(-3), partOf={"reference": "Encounter/ward"}, **{"class": {"code": "ACUTE"}}
    )
    assessment = story.assess()
    assert (assessment.encounter_id, assessment.state, assessment.infection.hours) == ("icu", "sepsis", 108)


def test_shock_coded_only_in_standard_codes_needs_no_fluids():
    story = Story().vitals().measure(-3, lactate=4.1).infuse()
    story.observe("600-7", 0, "", at=-5, valueQuantity=None, status="registered")
    story.give("", -4, medicationCodeableConcept=coded("11124", "http://www.nlm.nih.gov/research/umls/rxnorm"))
    assert story.assess().state == "septic-shock"


def test_three_hours_of_shock_after_three_well_days():
    story = (
        Story(-75)
        .vitals(end=-3)
        .vitals(-3, map=58, heart_rate=128)
        .infection(-3)
        .measure(-3, lactate=5)
        .infuse(start=-3)
    )
    assert states(story, -4, 0) == ["no-sepsis", "septic-shock"]


@pytest.mark.parametrize(("drawn", "state"), [(-7.9, "septic-shock"), (-8.1, "sepsis")])
def test_the_lactate_must_be_drawn_within_6_hours(drawn, state):
    story = Story().vitals().infection(-12).measure(drawn, lactate=3).infuse(start=-2)
    assert story.assess().state == state


def test_shock_met_between_two_whole_hours_is_not_forgotten():
    story = Story().septic(-12).measure(-7.5, lactate=3).infuse(start=-1.8, end=-1.6)
    assert states(story, -1.7, -1, 0) == ["septic-shock"] * 3


def test_shock_is_left_only_after_4_hours_off_vasopressors():
    story = Story().septic(-20).measure(-18, lactate=5).measure(-12, lactate=1).infuse(start=-18, end=-4.5)
    assert states(story, -6, -1, 0) == ["septic-shock", "septic-shock", "sepsis"]


def test_an_episode_ends_48_hours_after_the_last_antibiotic():
    story = (
        Story(-100)
        .vitals(every=2)
        .culture(-99)
        .give("meropenem", -60)
        .measure(-99, creatinine=3)
        .measure(-40, creatinine=3)
    )
    assert states(story, -13, -12) == ["sepsis", "no-sepsis"]


def test_an_episode_ends_after_24_hours_under_2_points_and_may_begin_again():
    story = Story(-100).vitals(every=2).infection(-99).measure(-99, creatinine=3).measure(-90, creatinine=1)
    story.measure(-5, platelets=40)
    assert states(story, -52, -51, 0) == ["sepsis", "suspected-infection", "sepsis"]
    assert hours(story.assess().sepsis.onset_at) == -5


def test_an_episode_does_not_end_on_vasopressors():
    story = Story(-100).vitals(every=2).culture(-99).give("meropenem", -98).infuse(start=-97)
    assert story.assess().state == "sepsis"


def test_missing_data_never_ends_an_episode():
    assert Story(-200).vitals(every=2).infection(-199).measure(-199, creatinine=3).assess().state == "sepsis"
    silent = Story(-200).vitals(end=-190).infection(-199, until=-190).measure(-199, creatinine=3).assess()
    assert (silent.state, silent.cannot_assess) == ("sepsis", ["no heart rate or blood pressure in the last 24 h"])


def test_a_past_admissions_episode_is_not_this_ones():
    story = Story().well().infection(-900, until=-800).measure(-900, creatinine=4)
    story.add("Encounter", status="finished", period=period(-901, -790), **{"class": {"code": "IMP"}})
    assert states(story, -850, -500, 0) == ["sepsis", "cannot-assess", "no-sepsis"]


def test_an_admission_that_was_never_closed_is_not_this_one():
    story = Story().well().infection(-2000, until=-1990).infuse(start=-1999)
    story.add("Encounter", status="in-progress", period=period(-2001), **{"class": {"code": "IMP"}})
    assert (story.assess().state, story.assess().on_vasopressor) == ("no-sepsis", False)


def test_with_no_encounter_the_stay_is_the_run_of_charting():
    story = Story(None).vitals(-10).infection(-4).measure(-3, platelets=40)
    assert (story.assess().state, story.assess().encounter_id) == ("sepsis", None)


def test_nemati_needs_a_rise_near_the_suspicion_and_dates_onset_from_the_earlier():
    chronic = Story(-100).vitals(every=2).infection(-20)
    for at in range(-100, 0, 12):
        chronic.measure(at, creatinine=3)
    assert states(chronic, 0) + states(chronic, 0, definition="nemati") == ["sepsis", "suspected-infection"]
    assert hours(chronic.measure(-30, platelets=60).assess(0, "nemati").sepsis.onset_at) == -30


def test_liu_needs_fluids_for_shock():
    story = Story().in_shock().measure(-9, weight=60)
    assert story.assess(0, "liu").state == "sepsis"
    assert (
        story.give("Lactated Ringers", -0.5, dosage={"dose": quantity(2, "L")}).assess(0, "liu").state == "septic-shock"
    )


def test_mimic_code_takes_any_culture_with_any_prescription():
    story = Story().vitals().measure(-9, platelets=60).culture(-9, "MRSA screen culture")
    story.order("Cefazolin", -8, dispenseRequest={"validityPeriod": {"start": when(-7)}})
    assert states(story, 0) + states(story, 0, definition="mimic-code") == ["no-sepsis", "sepsis"]
