"""The shipped sepsis model: how its risk responds to a patient, and when it abstains."""

from itertools import pairwise

import numpy as np
import pytest

from app.assessment.batch import AssessmentConfig, Batch
from app.chart.stays import stay_at
from app.predictors.model import UNFAMILIAR
from app.predictors.results import NORMAL
from app.predictors.sepsis import ordering
from app.predictors.sepsis.readings import CONCEPTS, HeldReadings
from tests.support.story import Story, seconds, shipped_models

ILL = {"heart_rate": 118, "respiratory_rate": 27, "temperature": 38.7, "sbp": 98, "dbp": 52, "map": 67}


def risk(story, at=0):
    return story.assess(at, models={"sepsis": shipped_models()["sepsis"]}).risks["sepsis"]


def scored(story):
    config = AssessmentConfig({"sepsis": shipped_models()["sepsis"]})
    return Batch([stay_at(story.chart(), seconds(0))], config).risks["sepsis"]


@pytest.mark.parametrize("vitals", [{}, ILL])
@pytest.mark.parametrize(("first", "every", "delay"), [(4, 24, 0), (11, 12, 1), (7.5, 8, 0.5), (5, 6, 1), (0, 1, 0)])
def test_a_steady_patients_risk_is_the_same_at_every_hour_from_12_to_240(vitals, first, every, delay):
    story = Story(-240, years=60.5).vitals(end=1, **vitals)
    for at in np.arange(first - 240, 1, every).tolist():
        story.measure(at, at + delay, wbc=13, creatinine=1.1, lactate=1.6, platelets=180, fio2=40)
    found = scored(story)
    assert len(found.probability) == 241
    assert len(set(found.probability[12:])) == 1
    assert len({row.tobytes() for row in np.nan_to_num(found.features[12:], nan=-1)}) == 1


@pytest.mark.parametrize("vitals", [{}, ILL])
@pytest.mark.parametrize("hours", [1, 6, 24])
@pytest.mark.parametrize(
    "steps",
    [
        [{"temperature": degrees} for degrees in (38.7, 39, 39.6, 40.4, 41.5)],
        [{"heart_rate": rate} for rate in (118, 126, 140, 160, 185)],
        [{"sbp": 98 - 1.5 * fall, "dbp": 52 - fall * 0.75, "map": 67 - fall} for fall in (0, 4, 10, 18, 28)],
        [{}, *({"lactate": level} for level in (1.8, 2.5, 4, 8, 15))],
    ],
    ids=["fever", "heart rate", "pressure", "lactate"],
)
def test_getting_worse_never_lowers_the_risk(vitals, hours, steps):
    def worse(step):
        story = Story(-30).vitals(end=-hours, **vitals).measure(-20, wbc=12)
        return risk(story.vitals(-hours, **vitals | step)).probability

    risks = [worse(step) for step in ({}, *steps)]
    assert all(earlier <= later for earlier, later in pairwise(risks))
    assert vitals or risks[-1] > risks[0]  # in the ill, a sign may already count in full


def test_charting_every_5_minutes_or_every_2_hours_moves_the_risk_little():
    def charted(every):
        story = Story(-24).measure(-10, wbc=15, lactate=2.2)
        for at in np.arange(0, -24, -every).tolist():
            course = {"heart_rate": 115 + at, "temperature": 38.6 + at / 16, "respiratory_rate": 26 + at / 3}
            story.measure(at, **ILL | course, spo2=95, fio2=40)
        return risk(story).probability

    assert charted(1 / 12) == pytest.approx(charted(2), rel=0.15)


def test_a_tests_pace_and_change_come_from_its_own_readings():
    story = Story(-60).vitals().measure(-55, wbc=4).measure(-30, wbc=9).measure(-13, fio2=50).measure(-9, fio2=40)
    story.measure(-8, lactate=2).measure(-3, lactate=3.5)
    latest = ordering.features(HeldReadings(scored(story).course.grid))[:, -1]
    found = {column[:2]: value for column, value in zip(ordering.COLUMNS, latest, strict=True)}
    assert [found["lactate", summary] for summary in ("since the last", "pace", "overdue")] == [1.5, 5, 0]
    assert [found["fio2", summary] for summary in ("change", "pace", "overdue")] == [-10, 7, 5]
    assert [found["wbc", summary] for summary in ("since the last", "pace", "overdue")] == [
        0,
        7,
        6,
    ]  # the first is too old


def test_nothing_older_than_48_hours_matters():
    recent = Story(-100).vitals(-48, **ILL)
    longer = Story(-100).vitals(end=-48, heart_rate=160).measure(-49, lactate=9, wbc=40).vitals(-48, **ILL)
    assert risk(longer).probability == risk(recent).probability


def test_relative_risk_is_over_the_average_training_hour():
    found = risk(Story().vitals(**ILL))
    assert found.relative_risk == pytest.approx(
        found.probability / shipped_models()["sepsis"].card.base_rate, abs=0.005
    )


def test_an_ill_patient_is_at_more_risk_than_a_well_one():
    assert risk(Story().vitals(**ILL)).probability > 3 * risk(Story().vitals()).probability


@pytest.mark.parametrize(
    ("story", "reason"),
    [
        (Story(years=17).vitals(), "under 18"),
        (Story().septic(), "already meets sepsis criteria"),
        (Story().measure(wbc=20), "no heart rate or blood pressure in the last 24 h"),
        (Story().vitals(heart_rate=290), UNFAMILIAR),
        (Story().vitals(temperature=25), UNFAMILIAR),
        (Story().vitals().measure(wbc=400, creatinine=30, bilirubin=80, lactate=35), UNFAMILIAR),
    ],
)
def test_it_abstains_with_the_reason(story, reason):
    found = risk(story)
    assert (found.probability, found.ppv, found.alert, found.abstained) == (None, None, False, reason)


def test_it_still_answers_for_the_very_ill_and_after_one_mistyped_reading():
    dire = {"heart_rate": 165, "respiratory_rate": 44, "temperature": 40.5, "sbp": 60, "dbp": 30, "map": 40, "spo2": 80}
    assert risk(Story().vitals(**dire).measure(lactate=16, ph=6.95, wbc=45)).alert
    assert risk(Story().vitals().measure(-0.2, heart_rate=300)).probability is not None


def test_the_ppv_is_that_of_the_first_crossing_and_not_of_the_latest_score():
    story = Story(-30).vitals(end=-20).measure(-29, wbc=19, bun=45, fio2=60).measure(-9, fio2=60)
    for hour in range(-20, 1):
        story.measure(hour, heart_rate=140 + 2 * hour, temperature=40 + hour / 8, respiratory_rate=36 + hour, map=62)
    risks = [risk(story, at) for at in range(-20, 1)]
    alerts = [each for each in risks if each.alert]
    bands = shipped_models()["sepsis"].ppv.bands
    first = [band for band in bands if band.lowest <= alerts[0].probability][-1]
    assert alerts[-1].probability > bands[bands.index(first) + 1].lowest
    assert {alert.ppv for alert in alerts} == {round(first.ppv.value, 3)}


@pytest.mark.parametrize("vitals", [{}, ILL])
def test_a_test_that_nobody_ordered_counts_as_a_normal_result_and_never_as_less(vitals):
    untested = risk(Story().vitals(**vitals)).probability
    normal = {concept: NORMAL[concept].value for concept in CONCEPTS if concept in NORMAL}
    assert risk(Story().vitals(**vitals).measure(-9, **normal).measure(-2, **normal)).probability == untested
