"""Suspicion without a culture, the scope of an admission, prophylaxis, the chronic baseline, and newborns."""

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from tests.support.story import Story, period, seconds, when

DAYS = 24


def failing(admitted=-24):
    return Story(admitted).vitals().measure(-5, creatinine=2.4)


def diagnose(story, name, at):
    recorded = {} if at is None else {"recordedDate": when(at)}
    return story.add("Condition", code={"text": name}, **recorded)


def admitted_before(story, start, end):
    return story.add("Encounter", status="finished", period=period(start, end), **{"class": {"code": "IMP"}})


def because(reason):
    return {"reasonCode": [{"text": reason}]}


@pytest.mark.parametrize(
    ("story", "basis"),
    [
        (failing().order("Meropenem", -4, **because("E. coli bacteremia")), "indication"),
        (failing().give("Fluconazole", -4, **because("candidemia")), "indication"),
        (failing().give("Acyclovir", -4, **because("HSV encephalitis")), "indication"),
        (failing().give("Vancomycin capsule", -4, **because("C. difficile infection")), "indication"),
        (failing().give("Remdesivir", -4), "indication"),
        (diagnose(failing(), "Pneumonia", -6).give("Ceftriaxone", -4), "indication"),
        (diagnose(failing(), "Septic shock", -3), "diagnosis"),
        (failing().culture(-6).give("Voriconazole", -4), "culture"),
    ],
)
def test_what_raises_suspicion_besides_a_culture_with_an_antibiotic(story, basis):
    assessment = story.assess()
    assert (assessment.state, assessment.infection.basis) == ("sepsis", basis)


@pytest.mark.parametrize(
    "story",
    [
        failing().give("Meropenem", -4),
        failing().culture(-6).give("Fluconazole", -4),
        failing().culture(-6).give("Valacyclovir", -4),
        failing().give("Oseltamivir", -4, **because("prophylaxis after exposure")),
        failing().culture(-6, "SARS-CoV-2 PCR").give("Ceftriaxone", -4),
        failing().culture(-6).order("Azithromycin", -9, **because("gastroparesis")).give("Azithromycin", -4),
        diagnose(failing(), "Sepsis", -90 * DAYS),
        diagnose(failing(), "Sepsis", None),
        diagnose(failing(), "Sepsis", 2),
        diagnose(failing(), "Pneumonia", -6),
    ],
)
def test_what_does_not_raise_suspicion(story):
    assert story.assess().state == "no-sepsis"


def test_a_drug_with_one_use_names_the_infection():
    assert failing().culture(-6, "Influenza A PCR").give("Oseltamivir", -4).assess().infection.named == "influenza"


def test_a_clinicians_confirmation_starts_the_episode_and_its_bundle_from_then():
    before, after = (
        assess(failing().chart(), seconds(at), AssessmentConfig(), confirmed_at=seconds(-2)) for at in (-3, 0)
    )
    assert (before.state, after.state, after.infection.basis) == ("no-sepsis", "sepsis", "clinician")
    assert {step.name: step.status for step in after.bundle.steps}["antibiotics"] == "overdue"


def test_a_diagnosis_that_nobody_treats_ends_after_48_hours():
    story = diagnose(Story(-60).vitals().measure(-55, creatinine=3), "Sepsis", -50)
    assert [story.assess(at).state for at in (-3, -2)] == ["sepsis", "no-sepsis"]


def test_an_earlier_admissions_care_starts_no_episode_and_treats_nothing():
    story = admitted_before(failing(-6), -100, -14).culture(-40).give("Meropenem", -15).order("Meropenem", -40)
    facts = story.course().facts
    assert story.assess().state == "no-sepsis"
    assert not (facts.antibiotic_given | facts.antibiotic_ordered | (facts.blood_culture_at > 0)).any()


def test_an_earlier_admissions_sepsis_is_history_even_if_it_was_coded_today():
    story = admitted_before(failing(-6), -100, -14)
    story.add(
        "Condition",
        code={"text": "Sepsis"},
        recordedDate=when(-2),
        encounter={"reference": f"Encounter/{story.last['id']}"},
    )
    assert story.assess().state == "no-sepsis"


def test_a_second_infection_is_a_second_episode():
    story = Story(-200).vitals(every=2).infection(-199, until=-150).measure(-199, creatinine=3)
    story.measure(-160, creatinine=1).infection(-5).measure(-3, platelets=40)
    assert [story.assess(at).state for at in (-190, -110, -50, 0)] == [
        "sepsis",
        "suspected-infection",
        "no-sepsis",
        "sepsis",
    ]
    assert story.assess().infection.hours == 5


@pytest.mark.parametrize(
    ("drug", "operation", "first_dose"),
    [("Cefuroxime", "CABG", -10), ("Vancomycin", "Aortic valve replacement", -12), ("Cefoxitin", "Colectomy", -11)],
)
def test_prophylaxis_for_an_operation_is_no_sepsis_whatever_follows_it(drug, operation, first_dose):
    story = Story().vitals().culture(-20, "Urine culture").procedure(operation, -10, -6)
    story.give(drug, first_dose).give(drug, -2).infuse(start=-8).measure(-5, lactate=2.6)
    assert (story.assess().state, story.course().facts.after_surgery[-1]) == ("no-sepsis", True)


@pytest.mark.parametrize(
    "story",
    [
        Story().culture(-20, "Urine culture").give("Cefuroxime", -19).give("Cefuroxime", -2),
        Story().culture(-13).give("Cefuroxime", -11),
        Story().culture(-13, "Peritoneal fluid culture").give("Piperacillin-tazobactam", -11),
        Story().culture(-13, "Urine culture").give("Cefuroxime", -12).measure(-13, platelets=40),
    ],
)
def test_an_operation_does_not_hide_an_infection_that_was_being_treated(story):
    story.vitals().procedure("Laparotomy", -10, -6).infuse(start=-8).measure(-5, lactate=2.6)
    assert story.assess().state == "septic-shock"


def test_penicillin_in_labour_is_prophylaxis_until_blood_is_cultured_or_infection_named():
    def labour():
        return diagnose(failing(), "Pregnancy", -90 * DAYS).culture(-6, "Urine culture")

    assert labour().give("Ampicillin", -4).assess().state == "no-sepsis"
    assert labour().culture(-5).give("Ampicillin", -4).assess().state == "sepsis"
    assert labour().give("Ampicillin", -4, **because("chorioamnionitis")).assess().state == "sepsis"


def infected(**now):
    return Story().vitals().infection(-4).measure(-3, **now)


@pytest.mark.parametrize(
    ("story", "state", "baseline"),
    [
        (infected(creatinine=2.4).measure(-90 * DAYS, creatinine=2.2), "suspected-infection", 2),
        (infected(bilirubin=3, platelets=66).measure(-30 * DAYS, bilirubin=3, platelets=62), "suspected-infection", 4),
        (diagnose(infected(creatinine=9), "ESRD on dialysis", -400 * DAYS), "suspected-infection", 4),
        # Another organ fails, or the same one fails further than its bands can show.
        (diagnose(infected(creatinine=9, platelets=80), "ESRD on dialysis", -400 * DAYS), "sepsis", 4),
        (infected(creatinine=9).measure(-90 * DAYS, creatinine=5), "sepsis", 2),
        (infected(platelets=21).measure(-90 * DAYS, platelets=48), "sepsis", 1),
        # An organ that is better than usual offsets no other.
        (infected(creatinine=0.9, platelets=80).measure(-90 * DAYS, creatinine=4), "sepsis", 0),
        # The earlier result was no baseline: too recent, too old, bettered since, or from one short illness.
        (infected(creatinine=2.4).measure(-5 * DAYS, creatinine=2.2), "sepsis", 0),
        (infected(creatinine=2.4).measure(-400 * DAYS, creatinine=2.2), "sepsis", 0),
        (infected(creatinine=2.4).measure(-90 * DAYS, creatinine=2.2).measure(-9 * DAYS, creatinine=1), "sepsis", 0),
        (infected(creatinine=2.4).measure(-90 * DAYS, creatinine=2.2).measure(-20, creatinine=1), "sepsis", 0),
        (admitted_before(infected(creatinine=2.4).measure(-900, creatinine=2.2), -920, -880), "sepsis", 0),
    ],
)
def test_sepsis_is_a_rise_from_the_chronic_baseline(story, state, baseline):
    assessment = story.assess()
    assert (assessment.state, assessment.score.baseline) == (state, baseline)


@pytest.mark.parametrize(
    ("days_old", "values", "reason"),
    [
        (1.2, {"weight": 0.9}, "preterm"),
        (20, {"weight": 2.3, "gestational_age": 30}, "preterm"),
        (0.5, {"weight": 3.4}, "birth admission"),
        (20, {"weight": 3.9}, None),
        (90, {"weight": 3.4, "gestational_age": 30}, None),
    ],
)
def test_phoenix_says_whom_it_was_not_made_for(days_old, values, reason):
    found = Story(-6, years=days_old / 365.25).measure(heart_rate=150, **values).assess().out_of_scope
    assert reason in found if reason else found is None


@pytest.mark.parametrize(("values", "low"), [({"map": 29}, False), ({"map": 20}, True), ({"lactate": 6}, True)])
def test_a_preterm_infant_is_held_to_no_term_pressure_but_can_still_look_ill(values, low):
    assert Story(-6, years=0.004).measure(weight=0.9, sbp=44, **values).assess().hypoperfusion == low


def test_norepinephrine_equivalents_add_up_what_runs_now():
    story = Story().infuse(rate=0.1, start=-4).infuse("vasopressin", 0.04, "U/min", start=-2, end=-1.5)
    assert story.course().facts.norepinephrine_equivalent[-6:].tolist() == [0, 0.1, 0.1, 0.2, 0.1, 0.1]
