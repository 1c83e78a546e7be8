"""SOFA from a chart: which values count, and for how long."""

import pytest

from tests.support.story import Story


@pytest.mark.parametrize(
    ("organ", "concept", "points"),
    [
        ("coagulation", "platelets", {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 49: 3, 20: 3, 19: 4}),
        ("liver", "bilirubin", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 5.9: 2, 6: 3, 11.9: 3, 12: 4}),
        ("renal", "creatinine", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 3.4: 2, 3.5: 3, 4.9: 3, 5: 4}),
        ("cns", "gcs", {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4}),
        ("cardiovascular", "map", {70: 0, 69: 1}),
    ],
)
def test_the_published_table(organ, concept, points):
    assert {value: getattr(Story().measure(**{concept: value}).assess().sofa, organ) for value in points} == points


@pytest.mark.parametrize(
    ("drug", "rate", "points"),
    [
        ("norepinephrine", 0.08, 3),
        ("norepinephrine", 0.1, 3),
        ("norepinephrine", 0.11, 4),
        ("epinephrine", 0.2, 4),
        ("dopamine", 5, 2),
        ("dopamine", 15, 3),
        ("dopamine", 16, 4),
        ("dobutamine", 2, 2),
        ("phenylephrine", 1, 2),
    ],
)
def test_vasoactives_score_whatever_the_map(drug, rate, points):
    assert Story().measure(map=72).infuse(drug, rate).assess().sofa.cardiovascular == points


@pytest.mark.parametrize(
    ("pao2", "ventilated", "points"),
    [(75, False, 2), (45, False, 2), (125, True, 2), (75, True, 3), (45, True, 4), (200, True, 0)],
)
def test_ventilation_gates_only_3_and_4(pao2, ventilated, points):
    story = Story().measure(pao2=pao2, fio2=50)
    assert (story.ventilate() if ventilated else story).assess().sofa.respiration == points


def test_a_gas_is_paired_with_the_fio2_of_its_own_time():
    assessment = Story().measure(-9, pao2=60).measure(-2, pao2=300, fio2=100).assess()
    (ratio,) = assessment.score.organs[0].evidence
    assert (round(ratio.value), ratio.note) == (286, "air assumed")


def test_an_organ_with_no_data_is_unmeasured_and_named():
    assessment = Story().vitals().assess()
    assert (assessment.sofa.total, assessment.sofa.cardiovascular, assessment.sofa.liver) == (0, 0, None)
    assert "bilirubin" in assessment.missing


def test_the_worst_of_24_hours_counts_and_then_stops():
    story = Story(-60).measure(-30, creatinine=5).measure(-20, creatinine=1)
    assert [story.assess(at).sofa.renal for at in (-7, -6)] == [4, 0]


def test_vitals_expire_after_24_hours_and_labs_after_48():
    story = Story(-60).measure(-50, heart_rate=80, creatinine=2)
    assert [story.value("heart_rate", at) for at in (-26, -25.9)] == [80, None]
    assert [story.assess(at).sofa.renal for at in (-2, -1.9)] == [2, None]


def test_a_result_a_minute_old_counts_now():
    assert Story().measure(0.25, platelets=15).assess(at=0.25 + 1 / 60).sofa.coagulation == 4


def test_intubated_e1_m1_is_neither_15_nor_a_silent_3():
    story = Story().ventilate().measure(gcs_eye=1, gcs_verbal=1, gcs_motor=1)
    assert story.assess().sofa.cns == 4
    (motor,) = next(organ for organ in story.assess().score.organs if organ.organ == "cns").evidence
    assert (motor.concept, motor.note) == ("gcs_motor", "verbal not testable")
    assert story.assess(definition="mimic-code").sofa.cns == 0


def test_an_awake_intubated_patient_is_not_in_coma():
    story = Story().ventilate().measure(gcs_eye=4, gcs_verbal=1, gcs_motor=6)
    assert (story.assess().sofa.cns, story.assess(definition="liu").sofa.cns) == (0, 2)


def test_under_sedation_the_gcs_from_before_it_stands_and_then_it_is_unmeasured():
    story = Story(-40).measure(-30, gcs=14).ventilate(-29).infuse("propofol", 30, start=-29)
    story.measure(-20, gcs_eye=1, gcs_verbal=1, gcs_motor=1).measure(-2, gcs=3)
    assert (story.assess(-10).sofa.cns, story.assess().sofa.cns) == (1, None)
    assert ["GCS off sedation" in story.assess(hour).missing for hour in (-25, -10, 0)] == [False, True, True]


def test_an_examination_after_sedation_is_all_that_was_missing():
    story = Story(-40).ventilate(-29).infuse("propofol", 30, start=-29, end=-6).measure(-10, gcs_motor=1)
    assessment = story.measure(-1, gcs_motor=6).assess()
    assert (assessment.sofa.cns, "GCS off sedation" in assessment.missing) == (0, False)


@pytest.mark.parametrize(("hours", "each", "points"), [(24, 5, 4), (24, 15, 3), (24, 60, 0), (10, 5, None)])
def test_urine_counts_only_once_a_day_of_it_is_charted(hours, each, points):
    story = Story(-30)
    for hour in range(-hours, 0):
        story.measure(hour, urine=each)
    assert story.assess().sofa.renal == points


def test_two_voids_a_day_apart_are_not_oliguria():
    assert Story(-30).measure(-26, urine=300).measure(-1, urine=150).assess().sofa.renal is None


def test_with_a_systolic_pressure_alone_it_is_the_mean_that_is_missing():
    missing = Story().measure(-1, heart_rate=90, sbp=85).assess().missing
    assert "mean arterial pressure" in missing
    assert "blood pressure" not in missing
