"""The bedside scores, and what a new one can rely on."""

import csv
from io import StringIO

import msgspec
import numpy as np
import pytest

from app.assessment.assessment import Assessment
from app.assessment.batch import AssessmentConfig
from app.assessment.timeline import write_timeline
from app.clinical import course
from app.clinical.bedside.score import BedsideScore
from tests.support.story import Story

ILL = {"heart_rate": 118, "respiratory_rate": 26, "temperature": 39.2, "sbp": 88, "spo2": 93, "gcs": 13, "wbc": 16}


def assert_includes(scores, **expected):
    assert {name: scores[name] for name in expected} == expected


def test_a_well_patient_scores_nothing():
    assert_includes(Story().well().assess().scores, sirs=0, qsofa=0, mews=0, news2=0)


def test_an_ill_patient_worked_by_hand():
    scores = Story().measure(oxygen_flow=4, **ILL).assess().scores
    assert_includes(scores, sirs=4, qsofa=3, mews=2 + 2 + 2 + 1 + 1, news2=2 + 3 + 2 + 3 + 2 + 3 + 2)


@pytest.mark.parametrize(
    ("concept", "points"),
    [
        ("respiratory_rate", {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3}),
        ("spo2", {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0}),
        ("sbp", {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3}),
        ("heart_rate", {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3}),
        ("temperature", {35: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2}),
    ],
)
def test_news2_bands(concept, points):
    assert {value: Story().measure(**{concept: value}).assess().scores["news2"] for value in points} == points


def test_100_4_fahrenheit_is_not_over_38():
    assert Story().observe("8310-5", 100.4, "[degF]").assess().scores["sirs"] == 0


def test_bands_and_paco2_are_other_ways_to_meet_sirs():
    assert Story().measure(wbc=8, bands_absolute=1, paco2=28, respiratory_rate=14).assess().scores["sirs"] == 2


def test_adult_scores_abstain_for_a_child_and_sirs_goes_by_age():
    assessment = Story(years=0.5).measure(heart_rate=150, respiratory_rate=30, temperature=38.3, creatinine=2).assess()
    assert assessment.sofa.total is None
    assert_includes(assessment.scores, sirs=0, qsofa=None, mews=None, news2=None, phoenix=None, psofa=4)


@pytest.mark.parametrize("value", [0, 99, 100, 250, -1, -3, 0.75, -0.5, None])
def test_a_new_score_keeps_its_value_in_an_assessment_and_a_timeline(value, monkeypatch):
    new = BedsideScore("new", "New", lambda grid, gcs: np.full(len(grid), value, dtype=float))
    monkeypatch.setattr(course, "BEDSIDE_SCORES", [*course.BEDSIDE_SCORES, new])
    story, timeline = Story(-3).vitals(), StringIO()
    stored = msgspec.json.decode(msgspec.json.encode(story.assess()), type=Assessment)
    assert repr(stored.scores["new"]) == repr(value)
    write_timeline([story.chart()], AssessmentConfig(), timeline)
    cells = {row["new"] for row in csv.DictReader(timeline.getvalue().splitlines())}
    assert cells == {"" if value is None else str(value)}
