"""Model folders written by release 0.1.0 still open, and score as they did."""

import json

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.registry.archive import read_folder
from tests.predictors.released.patients import HOURS, PATIENTS, RELEASED
from tests.support.story import seconds

SCORES = json.loads((RELEASED / "scores.json").read_bytes())


def assessments(name, config):
    chart = PATIENTS[name]().chart()
    return [assess(chart, seconds(hour), config) for hour in HOURS]


@pytest.mark.parametrize("name", sorted(SCORES.keys() - {"onset"}))
def test_a_released_risk_model_gives_the_probability_alert_and_ppv_that_it_gave(name):
    model, _ = read_folder(RELEASED / name)
    risks = [assessment.risks[name] for assessment in assessments(name, AssessmentConfig({name: model}))]
    assert [[risk.probability, risk.alert, risk.ppv] for risk in risks] == [
        pytest.approx(scores, abs=2e-6) for scores in SCORES[name]
    ]


def test_a_released_onset_library_gives_the_hours_that_it_gave():
    model, _ = read_folder(RELEASED / "onset")
    onsets = [assessment.onset for assessment in assessments("onset", AssessmentConfig(onset=model))]
    assert [[onset.hours, onset.kind] for onset in onsets] == SCORES["onset"]
