"""A site's sepsis model reads whatever its charts hold, but never what defines the label."""

import numpy as np
import pytest

from app.evaluation import Outcomes, auroc
from app.predictors.base import RiskFactor
from app.predictors.sepsis import SepsisPredictor
from tests.predictors.courses import course_of
from tests.support.story import Story, shipped_models


def latest(story):
    return SepsisPredictor().features(course_of(story))[-1]


def operated(story):
    period = {"start": "2027-01-02T02:00:00Z", "end": "2027-01-02T05:00:00Z"}
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "387713003"}], "text": "Surgical procedure"}
    return story.add("Procedure", status="completed", code=code, performedPeriod=period)


SIGNS = {
    "gcs": lambda story: story.measure(-2, gcs=9),
    "urine": lambda story: story.measure(-3, urine=10).measure(-1, urine=5),
    "oxygen_flow": lambda story: story.measure(-2, oxygen_flow=6),
    "crp": lambda story: story.measure(-2, crp=180),
    "procalcitonin": lambda story: story.measure(-2, procalcitonin=6),
    "ventilated": lambda story: story.ventilate(-5),
    "vasopressors": lambda story: story.infuse(),
    "recent surgery": operated,
}


@pytest.mark.parametrize("name", SIGNS)
def test_a_sign_that_only_the_sites_charts_hold_is_learned_and_given_as_the_reason(name, monkeypatch):
    monkeypatch.setattr(SepsisPredictor, "rounds", 40)
    story = SIGNS[name](Story().vitals())
    stay = np.arange(2000)
    outcomes = Outcomes(stay, stay, np.zeros(2000), np.where(stay % 2, 3, np.inf), 6)
    features = np.where(outcomes.case[:, None], latest(story), latest(Story().vitals()))
    predictor = SepsisPredictor()
    predictor.fit(features, outcomes, seed=0)
    assert auroc(outcomes, predictor.predict(features), replicates=0).value == 1
    served = predictor.features(course_of(story))
    assert predictor.predict(served)[-1] == predictor.predict(features)[1]
    assert predictor.explain(course_of(story), served, -1) in ([RiskFactor(name)], [RiskFactor("", name)])
    assert name not in shipped_models()["sepsis"].predictor.feature_groups()


def test_cultures_and_antibiotics_change_no_input():
    np.testing.assert_array_equal(latest(Story().well().infection(-6)), latest(Story().well()))
