"""A supported organ is a failing organ, whatever the numbers that the support buys."""

import pytest

from tests.support.story import Story


def device(story, name, at):
    return story.observe("107117-4", 0, "", at, valueQuantity=None, valueCodeableConcept={"text": name})


def lungs(story, definition="default"):
    organ = story.assess(definition=definition).score.organs[0]
    return organ.points, *((value.concept, round(value.value or 0), value.note) for value in organ.evidence)


@pytest.mark.parametrize(
    ("story", "found"),
    [
        (Story().measure(spo2=89, fio2=90, oxygen_flow=60), (4, ("sf_ratio", 99, "high flow"))),
        (Story().measure(spo2=92, oxygen_flow=40), (2, ("sf_ratio", 230, "high flow"))),
        (Story().measure(pao2=66, oxygen_flow=15), (2, ("pf_ratio", 82, "FiO2 estimated"))),
        (Story().measure(-20, oxygen_flow=15).measure(spo2=90), (2, ("sf_ratio", 112, "FiO2 estimated"))),
        (Story().measure(spo2=95, oxygen_flow=2), (0, ("sf_ratio", 339, "FiO2 estimated"))),
        (Story().measure(spo2=90, fio2=21, oxygen_flow=6), (2, ("sf_ratio", 205, "FiO2 estimated"))),
        (Story().measure(spo2=94, fio2=28, oxygen_flow=10), (0, ("sf_ratio", 336, ""))),
        (Story().ventilate().measure(spo2=90, fio2=60), (3, ("sf_ratio", 150, "ventilated"))),
        (Story().measure(spo2=96), (0, ("sf_ratio", 457, "air assumed"))),
        (Story().measure(-12, fio2=60).measure(pao2=55), (2, ("pf_ratio", 262, "at best: FiO2 not charted"))),
        (device(Story(), "Non-rebreather mask", -3).measure(spo2=91), (2, ("sf_ratio", 152, "FiO2 estimated"))),
    ],
)
def test_oxygen_counts_and_air_is_assumed_only_without_it(story, found):
    assert lungs(story) == found


@pytest.mark.parametrize(
    ("story", "ratio"),
    [
        (Story().measure(-5, fio2=60).measure(-3, oxygen_flow=0), 448),
        (Story().measure(-5, fio2=60).measure(-3, oxygen_flow=2), 336),
        (device(Story().measure(-5, fio2=60, oxygen_flow=10), "Room air", -3), 448),
        (Story().measure(-20, oxygen_flow=15).measure(-3, fio2=21), 448),
    ],
)
def test_weaning_replaces_the_oxygen_charted_before_it(story, ratio):
    assert lungs(story.measure(pao2=94))[1][1] == ratio


def test_a_full_saturation_on_oxygen_is_not_scored():
    assert lungs(Story().measure(spo2=99, fio2=100)) == (None,)


def test_a_gas_outranks_spo2_until_it_is_six_hours_old():
    def with_gas(at):
        return Story().measure(at, pao2=170, fio2=40).measure(-1, spo2=92, fio2=40)

    assert [lungs(with_gas(at))[0] for at in (-0.5, -6.9, -7.1)] == [0, 0, 2]


@pytest.mark.parametrize("name", ["Continuous renal replacement therapy", "Hemodialysis", "CVVHDF"])
def test_dialysis_scores_between_sessions_and_then_stops(name):
    story = Story(-100).measure(-2, creatinine=1.0).procedure(name, -76, -72.5).measure(-30, creatinine=1.0)
    assert [story.assess(at).sofa.renal for at in (-74, -1, 0)] == [4, 4, 0]


def test_ecmo_scores_whatever_the_gas():
    assert lungs(Story().procedure("Venovenous ECMO", -9).measure(pao2=95, fio2=21)) == (4, ("ecmo", 0, ""))


def test_avpu_stands_for_consciousness_in_the_bedside_scores():
    story = Story().vitals().observe("67775-7", 0, "", valueQuantity=None, valueCodeableConcept={"text": "Pain"})
    assert [story.assess().scores[name] for name in ("news2", "mews", "qsofa")] == [3, 2, 1]


def test_sofa_2_adds_the_drugs_that_run_together_for_an_hour():
    def points(story):
        return story.measure(map=75).assess(definition="sofa-2").sofa.cardiovascular

    def norepinephrine(**times):
        return Story().infuse(rate=0.15, **times)

    assert points(norepinephrine(start=-0.5)) == 0
    assert points(norepinephrine(start=-3)) == 2
    assert points(norepinephrine(start=-3).infuse("epinephrine", 0.1, start=-3)) == 3
    assert points(norepinephrine(start=-3).infuse("vasopressin", 0.03, "U/min", start=-3)) == 3
    assert points(norepinephrine(start=-9, end=-6).infuse("vasopressin", 0.03, "U/min", start=-3)) == 2


@pytest.mark.parametrize(("hours", "ml", "points"), [(5, 20, None), (7, 20, 1), (13, 30, 2), (13, 0, 3), (25, 15, 3)])
def test_sofa_2_takes_urine_by_weight_and_duration(hours, ml, points):
    story = Story(-30).measure(-29, weight=70)
    for hour in range(-hours, 0):
        story.measure(hour, urine=ml)
    assert story.assess(definition="sofa-2").sofa.renal == points


def test_sofa_2_scores_the_need_for_dialysis_and_sets_the_state():
    assessment = Story().vitals().infection(-4).measure(-2, creatinine=1.5, potassium=6.4).assess(definition="sofa-2")
    assert (assessment.score.name, assessment.sofa.renal, assessment.state) == ("SOFA-2", 4, "sepsis")
