import numpy as np
import pytest

from app.evaluation import Outcomes, alert_starts
from app.predictors import boosting
from app.predictors.sepsis import SepsisPredictor
from app.training.fitting import out_of_fold
from app.training.rows import Rows
from app.training.threshold import choose_threshold, default_rule, ppv_bands
from app.training.train import split


@pytest.fixture(scope="module")
def rows():
    """Two stays a patient; the feature is the patient's number, and says nothing about the outcome."""
    stay = np.repeat(np.arange(2000), 24)
    hour = np.tile(np.arange(24.0), 2000)
    onset = np.where(np.random.default_rng(0).random(1000) < 0.3, 24, np.inf)[stay // 2]
    outcomes = Outcomes(stay // 2, stay, hour, onset - hour, 6)
    return Rows(outcomes.patient[:, None].astype(float), outcomes, hour >= 0, {}, {}, "sepsis", "site")


class Memoriser(SepsisPredictor):
    def fit(self, features, outcomes, seed):
        self.seen = set(features[:, 0])

    def predict(self, features):
        return np.isin(features[:, 0], list(self.seen)).astype(float)


def test_no_patient_is_on_both_sides_of_any_split(rows):
    training, held_out = split(rows, seed=0)
    assert not set(training.outcomes.patient) & set(held_out.outcomes.patient)
    assert 0.15 < len(held_out.outcomes) / len(rows.outcomes) < 0.25
    assert not out_of_fold(Memoriser(), training, 0, lambda step: None).any()


def test_the_threshold_spends_the_budget_of_false_alerts_and_no_more(rows):
    outcomes, score = rows.outcomes, np.random.default_rng(1).random(len(rows.outcomes))
    alerts = alert_starts(
        outcomes.stay, outcomes.hour, score >= choose_threshold(default_rule(SepsisPredictor()), outcomes, score)
    )
    assert 0.082 < alerts[~outcomes.case].sum() / ((~outcomes.case).sum() / 24) <= 0.09


def test_ppv_is_by_decile_of_the_first_score_over_the_threshold(rows):
    outcomes = rows.outcomes
    first = np.where(outcomes.case, 0.75, 0.5) + outcomes.stay / 10_000
    bands = ppv_bands(outcomes, np.select([outcomes.hour < 3, outcomes.hour == 3], [0.1, first], 0.99), threshold=0.4)
    assert [band.alerts for band in bands] == pytest.approx([200] * 10, abs=1)
    assert (bands[0].lowest, bands[0].ppv.value, bands[-1].ppv.value) == (0.4, 0, 1)
    assert 0.97 < bands[-1].ppv.low < 1


def test_sampling_the_negative_hours_of_a_large_site_keeps_the_odds(rows, monkeypatch):
    monkeypatch.setattr(boosting, "MOST_NEGATIVES", 5000)
    nothing, positive = np.zeros_like(rows.features), rows.outcomes.positive
    log_odds = boosting.Trees.fit(nothing, positive, 20, {"nthread": 1}, seed=0).log_odds(nothing[:1])
    assert np.exp(log_odds[0]) == pytest.approx(positive.sum() / (~positive).sum(), rel=0.05)
