"""Cards, as the clinician reads them."""

from dataclasses import replace

import msgspec
import pytest

from app.alerts.lifecycle import NO_ALERTS, Change, advance
from app.alerts.policy import Policy
from app.alerts.situation import situation_of
from app.assessment.assess import assess
from app.assessment.assessment import Assessment
from app.assessment.evidence import value_of
from app.cards.card import card_for
from app.cards.phrases import amount
from tests.support.story import Story, seconds, shipped_config, shipped_models, when

FEBRILE = {"heart_rate": 128, "respiratory_rate": 32, "temperature": 39.6, "sbp": 96, "dbp": 52, "map": 70}


def headline(story, **fields):
    card = story.card(**fields)
    return card and (card.indicator, card.summary)


def febrile():
    return Story().vitals(end=-6).vitals(-6, **FEBRILE).measure(-3, wbc=21, bun=48, creatinine=1.1, lactate=1.9)


def test_a_well_patient_gets_no_card():
    assert Story().well().card(models=shipped_models()) is None


def test_a_well_patient_in_si_units_and_fahrenheit_gets_no_card():
    story = Story().vitals().observe("8310-5", 98.6, "[degF]").observe("14682-9", 80, "umol/L")
    story.observe("14631-6", 12, "umol/L").observe("777-3", 250, "10*9/L").observe("2703-7", 13, "kPa")
    assert story.observe("14118-4", 9, "mg/dL").card(models=shipped_models()) is None
    assert story.assess().sofa.total == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"effectiveDateTime": when(-3 * 8766)},
        {"effectiveDateTime": when(2)},
        {"status": "entered-in-error"},
        {"subject": {"reference": "Patient/other"}},
    ],
)
def test_alarming_values_that_are_not_this_patients_current_ones_raise_no_card(fields):
    story = Story().well().observe("2524-7", 9, "mmol/L", **fields).observe("8478-0", 40, "mm[Hg]", **fields)
    assert story.observe("777-3", 10, "10*3/uL", **fields).card(models=shipped_models()) is None
    assert story.assess().sofa.total == 0


def test_the_whole_card_of_a_patient_in_shock():
    card = Story().in_shock().measure(-0.25, map=61, heart_rate=121).card()
    assert (card.indicator, card.source.topic.code) == ("critical", "septicshock")
    assert card.summary == (
        "Septic shock. Repeat lactate, restore MAP to 65. Lactate 4.6 mmol/L, MAP 61 mmHg, on norepinephrine, SOFA 6"
    )
    assert card.detail == (
        "- **Repeat lactate** (due in 4 h)\n"
        "- **Restore MAP to 65**\n\n"
        "**Shock criteria met** 2 h ago: sepsis with lactate 4.6 mmol/L and norepinephrine. "
        "Now MAP 61 mmHg, on norepinephrine 0.2 µg/kg/min.\n\n"
        "**SOFA 6**: cardiovascular 4, renal 2 (creatinine 2.4 mg/dL).\n\n"
        "**Bundle:** blood cultures done, antibiotics done 4 h ago.\n\n"
        "**Infection suspected 4 h ago** (blood culture, meropenem)."
    )


def test_a_linked_card_leaves_the_lesser_organs_values_to_the_page():
    assessment = Story().on_track().measure(platelets=120).assess()
    assert "platelets 120" in card_for(assessment).detail
    assert "**SOFA 3**: renal 2 (creatinine 2.4 mg/dL), coagulation 1." in card_for(assessment, linked=True).detail


def test_a_septic_adults_card_has_the_shock_risk_and_the_time_since_infection_in_under_90_words():
    detail = card_for(assess(Story().septic().chart(), seconds(0), shipped_config())).detail
    assert [line.split("**")[1] for line in detail.split("\n\n")[-2:]] == ["Shock risk:", "Infection suspected 4 h ago"]
    assert len(detail.split()) <= 90


@pytest.mark.parametrize(
    ("concept", "value", "shown"),
    [
        ("map", 64.7, "MAP 64 "),
        ("platelets", 99.6, " 99.6 "),
        ("lactate", 2.004, " 2.004 "),
        ("platelets", 87.4, " 87 "),
    ],
)
def test_rounding_never_carries_a_value_across_a_limit(concept, value, shown):
    assert shown in amount(value_of(concept, value, 0, 0))


def test_an_assessment_stored_without_signs_still_gets_its_card():
    for story in (Story().in_shock(), Story().on_track().infuse(), Story().well().measure(lactate=6), treated()):
        assessment = story.assess()
        stored = card_for(msgspec.structs.replace(assessment, signs=None))
        assert (stored.indicator, stored.source) == (card_for(assessment).indicator, card_for(assessment).source)


def treated():
    story = Story(-60).vitals(every=2).infection(-55).measure(-55, lactate=1.5)
    return story.measure(-55, creatinine=2.4).measure(-30, creatinine=2.4).measure(-8, creatinine=2.3, platelets=200)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        (Story().on_track(), ("info", "Sepsis, day 1, on treatment (SOFA 2)")),
        (Story().septic(), ("warning", "Sepsis, bundle step overdue. Draw blood cultures. SOFA 2")),
        (treated(), ("info", "Sepsis, day 3, on treatment (SOFA 2)")),
        (
            treated().measure(platelets=15, creatinine=3.6),
            (
                "warning",
                "Sepsis much worse: organs failing. Review the patient now, measure lactate. SOFA 7, up 5 in 24 h",
            ),
        ),
        (
            treated().infuse(),
            ("warning", "Sepsis on vasopressors. Measure lactate. MAP 87 mmHg, on norepinephrine, SOFA 6"),
        ),
        (
            treated().measure(lactate=4.4),
            ("warning", "Hypoperfusion in sepsis. Review the patient now. Lactate 4.4 mmol/L, MAP 87 mmHg, SOFA 2"),
        ),
        (
            Story().vitals().culture(-13).order("cefepime", -13).measure(-13, platelets=70),
            ("warning", "Sepsis, no antibiotic given. Give antibiotics, measure lactate. SOFA 2"),
        ),
        (
            Story().well().measure(lactate=2.6, map=59),
            (
                "warning",
                "Hypoperfusion, cause not established. Review the patient now. Lactate 2.6 mmol/L, MAP 59 mmHg, SOFA 1",
            ),
        ),
        (Story().well().measure(-3, lactate=5).measure(lactate=1.3), None),
        (Story().well().measure(-7, lactate=5), None),
        (Story().well().measure(heart_rate=120, temperature=39, respiratory_rate=26), None),
        (Story().well().infection(-5), ("info", "Infection suspected 5 h ago. Sepsis criteria not met (SOFA 0)")),
        (Story().vitals(end=-15), ("info", "Vital signs are 16 h old. Sepsis criteria were not met then")),
        (
            Story(-60).vitals(end=-30),
            ("info", "Sepsis cannot be assessed: no heart rate or blood pressure in the last 24 h"),
        ),
        (Story(None), ("info", "Sepsis cannot be assessed: no current admission, and nothing charted lately")),
    ],
)
def test_each_kind_of_patients_indicator_and_summary(story, expected):
    assert headline(story) == expected


def test_shock_on_partial_data_is_shock():
    story = Story().in_shock()
    del story.resources[0]["birthDate"]
    assert story.card().indicator == "critical"
    assert story.card().summary.endswith("Incomplete data")


def test_comfort_care_silences_visibly_and_reversibly_and_dnr_does_not():
    order = {"status": "active", "intent": "order", "authoredOn": when(-1)}
    story = Story().in_shock().add("ServiceRequest", code={"text": "DNR / do not resuscitate"}, **order)
    assert story.card().indicator == "critical"
    story.add("ServiceRequest", code={"text": "Comfort measures only"}, **order)
    assert headline(story) == ("info", "Comfort care: sepsis alerts are silenced until it is reversed")
    assert story.assess().state == "septic-shock"
    story.last["status"] = "revoked"
    assert story.card().indicator == "critical"


def test_death_ends_everything_from_its_moment():
    story = Story().in_shock()
    story.resources[0]["deceasedDateTime"] = when(-0.5)
    assert (story.card(at=-1).indicator, story.card()) == ("critical", None)


def test_a_risk_card_gives_its_ppv_in_words_its_grade_and_its_reasons():
    card = febrile().card(models={"sepsis": shipped_models()["sepsis"]})
    assert (card.indicator, card.source.topic.code) == ("warning", "risk")
    assert card.summary.startswith("Raised risk of sepsis. Look for infection, draw blood cultures")
    for words in ("PPV", "public-data model", "**Why:** temperature 39.6 °C"):
        assert words in card.detail


def simulated_models():
    real = shipped_models()["sepsis"]
    return {"sepsis": replace(real, card=msgspec.structs.replace(real.card, grade="simulated"))}


def test_a_simulated_model_runs_in_shadow_outside_the_demo():
    models = simulated_models()
    risk = febrile().assess(models=models).risks["sepsis"]
    assert (risk.alert, risk.ppv, risk.grade) == (True, None, "simulated")
    assert febrile().card(models=models) is None
    assert "unvalidated" in febrile().card(models=models, demo=True).summary


def test_an_assessment_stored_by_a_demo_raises_no_alert_outside_it():
    models = simulated_models()
    stored = msgspec.json.encode(febrile().assess(models=models))
    situation = situation_of(msgspec.json.decode(stored, type=Assessment))
    assert advance(NO_ALERTS, situation, Policy(demo=True)).change == Change.RAISE
    assert advance(NO_ALERTS, situation, Policy()).change == Change.NONE


def test_no_text_from_the_chart_reaches_a_card():
    markup = "<img src=x> [click](https://example.org) |"
    story = Story().septic().measure(lactate=5).infuse(f"dopamine {markup}", 5).culture(-6, f"blood culture {markup}")
    story.observe("2524-7", 5, markup)
    assert "example.org" not in msgspec.json.encode(story.card()).decode()


def test_a_topic_that_is_switched_off_is_information_but_shock_cannot_be():
    patients = Story().well().measure(lactate=6), Story().in_shock()
    cards = [card_for(story.assess(), policy=Policy(topics=frozenset())) for story in patients]
    assert [(it.source.topic.code, it.indicator) for it in cards] == [
        ("hypoperfusion", "info"),
        ("septicshock", "critical"),
    ]
