"""What the card must say at the bedside: kinds of patient who are easy to get wrong, each with variations."""

import pytest

from tests.support.story import NORMAL_LABS, Story, period

ILL = {"heart_rate": 128, "respiratory_rate": 28, "temperature": 39.4, "spo2": 92}
LOW = {"sbp": 82, "dbp": 42, "map": 55}
FAILING = {"creatinine": 2.4, "platelets": 95, "wbc": 22}
LOUD, QUIET = ("warning", "critical"), ("info", None)


def assert_card(story, indicator, *phrases, never=(), drafts=None):
    card = story.card()
    text = f"{card.summary}\n{card.detail}".lower() if card else ""
    assert (card and card.indicator) in (indicator if isinstance(indicator, tuple) else (indicator,)), text
    assert [phrase for phrase in phrases if phrase.lower() not in text] == [], text
    assert [phrase for phrase in never if phrase.lower() in text] == [], text
    if drafts is not None:
        assert [suggestion.label.removeprefix("Order ") for suggestion in card.suggestions] == drafts


def falls_ill(story, at=-4, **vitals):
    return story.vitals(end=at, every=6).vitals(at, **ILL | vitals).measure(at, **FAILING)


def shocked(story):
    return falls_ill(story, **LOW).measure(-3.5, lactate=5.5).infuse(start=-3)


def treated(hours=72):
    story = Story(-hours).infection(2 - hours).measure(2 - hours, creatinine=2.2, lactate=1.4)
    return story.measure(-20, creatinine=2.2)


def with_order(story, text):
    return story.culture(-1, text, status="active")


@pytest.mark.parametrize(
    "text",
    ["Provide comfort measures: reposition every 2 hours", "Comfort measures for pain", "Palliative care consult"],
)
def test_words_in_a_nursing_order_silence_nothing(text):
    assert_card(with_order(Story().in_shock(), text), "critical", "septic shock")


def test_a_comfort_only_order_silences_shock():
    assert_card(with_order(Story().in_shock(), "Comfort measures only"), "info", "comfort care", drafts=[])


@pytest.mark.parametrize(
    ("pressures", "cited"),
    [
        ({"sbp": 66, "dbp": 34, "map": 45}, "MAP 45"),
        ({"sbp": 88, "dbp": 45, "map": 59.6}, "MAP 59"),
        ({"sbp": 76, "dbp": 56, "map": 63}, "76 mmHg"),
    ],
)
def test_sustained_hypotension_warns_and_asks_for_a_lactate(pressures, cited):
    story = treated().vitals(end=-3, every=6).vitals(-3, **pressures)
    assert_card(story, "warning", "hypotension", cited, "measure lactate", drafts=["lactate"])


def test_sustained_hypotension_warns_with_no_sign_of_infection():
    assert_card(
        Story().vitals(end=-3).vitals(-3, sbp=66, dbp=34, map=45), "warning", "consider sepsis", drafts=["lactate"]
    )


def test_one_low_reading_raises_no_warning():
    assert_card(treated().vitals(every=3).measure(-0.2, map=54), "info")


def test_the_untreated_are_possible_sepsis_and_get_the_missing_tests_drafted():
    wanted = "possible sepsis", "no antibiotic given", "39.4 °C", "creatinine 2.4"
    assert_card(falls_ill(Story(-4)), "warning", *wanted, drafts=["lactate", "blood cultures"])
    assert_card(falls_ill(Story(-4), **LOW).culture(-3).measure(-1, lactate=4.6), "warning", *wanted, drafts=[])
    assert_card(falls_ill(Story(-200)), "warning", *wanted)
    assert_card(falls_ill(Story(-4), temperature=35.1), "warning", "possible sepsis", "35.1 °C")
    assert_card(
        falls_ill(Story(-4)).give("cefazolin", -2, reasonCode=[{"text": "Surgical prophylaxis"}]), "warning", *wanted
    )


@pytest.mark.parametrize("drug", ["norepinephrine", "phenylephrine"])
@pytest.mark.parametrize("white_cells", [19, 8])
def test_a_vasopressor_with_no_lactate_warns(drug, white_cells):
    story = Story(-6).vitals(heart_rate=105).measure(-5, **FAILING | {"wbc": white_cells}).infuse(drug, start=-5)
    assert_card(story, "warning", drug, "measure lactate")


@pytest.mark.parametrize("count", [{"neutrophils": 0.02, "wbc": 0.2}, {"neutrophils": 0.4, "wbc": 2.2}, {"wbc": 0.4}])
def test_fever_in_neutropenia_warns_with_no_organ_failure(count):
    story = Story(-72).vitals(end=-2, every=6).vitals(-2, temperature=38.1).measure(-30, **count)
    assert_card(story, "warning", "fever in neutropenia", "give antibiotics")
    assert_card(story.culture(-1.5).give("cefepime", -1), QUIET)


@pytest.mark.parametrize(("years", "vitals"), [(4.5, {"heart_rate": 190}), (0.4, {"heart_rate": 200}), (13, {})])
def test_an_untreated_child_warns(years, vitals):
    story = Story(-3, years).vitals(**ILL | {"temperature": 40.1} | vitals).measure(-2, wbc=1.2, platelets=70)
    assert_card(story, "warning", "possible sepsis", "no antibiotic given")


def test_a_child_with_only_a_fever_raises_no_warning():
    assert_card(Story(-3, 4).vitals(temperature=39.5, heart_rate=150, sbp=95, dbp=55, map=68), QUIET)


def test_a_childs_hypotension_is_explained_by_the_pressure_that_is_low():
    assert_card(Story(-3, 8).vitals(sbp=78, dbp=52, map=61), "warning", "78 mmHg (low for age)", never=["MAP"])


@pytest.mark.parametrize("years", [12, 17.5, 18.5])
def test_an_antibiotic_that_is_ordered_and_not_given_warns_at_any_age(years):
    story = Story(-5, years).vitals(**ILL).culture(-4).order("ceftriaxone", -2.5)
    assert_card(
        story.measure(-4, creatinine=3.6, bilirubin=4.1, lactate=3.8), "warning", "give antibiotics", "not yet given"
    )


@pytest.mark.parametrize("kilograms", [0.9, 1.4])
def test_a_preterm_baby_is_outside_the_scope_of_phoenix(kilograms):
    story = Story(-30, 30 / 8766).vitals(heart_rate=150, respiratory_rate=50, sbp=44, dbp=22, map=29, every=3)
    assert_card(
        story.measure(-30, weight=kilograms).infection(-29), "info", "outside Phoenix's scope", never=["hypoperfusion"]
    )


@pytest.mark.parametrize(
    ("drug", "reason"), [("meropenem", "septic shock, E. coli bacteremia"), ("voriconazole", "invasive aspergillosis")]
)
def test_treatment_for_a_named_infection_is_sepsis_with_no_culture_here(drug, reason):
    story = Story(-6).vitals().order(drug, -5.5, reasonCode=[{"text": reason}]).give(drug, -5)
    assert_card(story.measure(-5, **FAILING, lactate=1.8).infuse(start=-6), "warning", "sepsis on vasopressors")


def test_influenza_is_named_with_its_organ_failure():
    story = Story(-12).vitals(temperature=38.2).culture(-11, "Influenza A PCR").give("oseltamivir", -9)
    assert_card(story.measure(-10, **FAILING, lactate=1.6).infuse(start=-8), "warning", "influenza", "renal 2")


def readmitted():
    story = Story(-3).add("Encounter", status="finished", period=period(-200, -20), **{"class": {"code": "IMP"}})
    return story.culture(-70).give("ceftriaxone", -45).give("ceftriaxone", -22)


@pytest.mark.parametrize(
    "history",
    [
        readmitted,
        lambda: Story(-288).infection(-287, until=-238).measure(-286, creatinine=2.2),
        lambda: (
            Story(-100).culture(-3).order("levofloxacin 500 mg tablet", -99).give("levofloxacin 500 mg tablet", -44)
        ),
        lambda: Story(-100).culture(-4).give("erythromycin", -20, reasonCode=[{"text": "gastroparesis (prokinetic)"}]),
        lambda: Story(-8).culture(-6).give("nitrofurantoin 100 mg capsule", -5),
        lambda: Story(-8).culture(-6).give("vancomycin 125 mg capsule", -5),
    ],
    ids=["readmitted", "second-episode", "prophylaxis", "prokinetic", "nitrofurantoin", "oral-vancomycin"],
)
def test_a_dose_that_does_not_treat_this_shock_leaves_antibiotics_outstanding(history):
    assert_card(shocked(history()), LOUD, "no antibiotic given", never=["antibiotics done"])


def test_a_culture_is_done_only_when_drawn_and_says_if_that_was_late():
    def septic():
        return Story(-10).vitals().measure(-9, **FAILING, lactate=1.5)

    assert_card(
        septic().culture(-9, status="active").give("ceftriaxone", -8), "info", "ordered, not yet drawn", drafts=[]
    )
    assert_card(septic().give("ceftriaxone", -9).culture(-2), "info", "drawn after antibiotics")
    assert_card(
        septic().culture(-9).give("ceftriaxone", -8), "info", "blood cultures done", never=["after antibiotics"]
    )


@pytest.mark.parametrize(
    ("supported", "scored"),
    [
        (lambda story: story.measure(-0.5, spo2=89, fio2=90, oxygen_flow=60), "respiration"),
        (lambda story: story.measure(-2.5, oxygen_flow=15).measure(-2, pao2=66), "respiration 2"),
        (lambda story: story.ventilate().procedure("Venovenous ECMO"), "respiration 4"),
        (lambda story: story.procedure("Continuous renal replacement therapy"), "renal 4"),
    ],
    ids=["high-flow", "reservoir-mask", "ecmo", "dialysis"],
)
def test_a_supported_organ_scores(supported, scored):
    story = supported(Story().vitals().infection(-10).measure(-10, **NORMAL_LABS, lactate=1.6))
    assert_card(story, ("info", "warning"), "sepsis", scored, never=["air assumed", "criteria not met", "dose unknown"])


@pytest.mark.parametrize("usual", [{"creatinine": 7.9}, {"bilirubin": 3.3, "platelets": 64}])
def test_a_patient_at_their_own_baseline_has_only_a_suspected_infection(usual):
    story = Story(-8).vitals().measure(-720, **usual).measure(-7, **NORMAL_LABS | usual).infection(-3)
    assert_card(story, "info", "infection suspected", "criteria not met")


def after_heart_surgery():
    story = Story(-10).vitals(heart_rate=95).ventilate(-10).procedure("CABG", -10, -6).infuse(rate=0.05, start=-8)
    return story.culture(-30, "Urine culture").give("cefuroxime", -10).measure(-5, platelets=110, lactate=2.6, wbc=16)


def in_labour():
    story = Story(-10, 29).vitals(heart_rate=102, sbp=96, dbp=54, map=68).culture(-5, "Group B strep culture")
    return story.give("penicillin G", -4).measure(-6, platelets=138, wbc=15)


def order_stopped():
    story = Story(-30).vitals().culture(-20, "Urine culture").order("ceftriaxone", -19, status="stopped")
    return story.measure(-20, creatinine=2.2)


@pytest.mark.parametrize("patient", [after_heart_surgery, in_labour, order_stopped])
def test_nobody_is_pushed_to_treat_what_is_not_an_infection(patient):
    assert_card(patient(), QUIET, never=["give antibiotics", "decide on antibiotics", "antibiotics overdue"])


def test_a_high_fever_with_shock_after_surgery_is_not_explained_away():
    assert_card(after_heart_surgery().measure(-0.2, temperature=39.5, lactate=5), "warning", "possible sepsis")
