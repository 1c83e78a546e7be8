"""A source too large to hold: a random sample of its patients, and the hours before onset of the others."""

import numpy as np
import pytest

from app.predictors.sepsis import SepsisPredictor
from app.training import cohort, sampling
from app.training.cohort import build_rows
from app.training.plan import Plan
from app.training.splitting import FURTHER_CASES, split_rows
from app.training.stay_log import NOT_SAMPLED
from app.training.train import held_out_rows, train
from tests.support.hospital import charts

MOST_ROWS = 10_000


@pytest.fixture(scope="module")
def everyone_and_sampled():
    patients = charts(0, 1200)
    everyone = build_rows(SepsisPredictor(), patients)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "MOST_ROWS", MOST_ROWS)
        patch.setattr(cohort, "batches", lambda charts, batches=cohort.batches: batches(charts, hours=2000))
        return everyone, build_rows(SepsisPredictor(), patients)


def test_the_sample_holds_whole_patients_unchanged_and_every_other_cases_last_hours(everyone_and_sampled):
    everyone, sampled = everyone_and_sampled
    assert everyone.further_cases is None
    assert 0.8 * MOST_ROWS < len(sampled.outcomes) <= MOST_ROWS
    kept = np.isin(everyone.outcomes.patient, sampled.outcomes.patient)
    np.testing.assert_array_equal(sampled.features, everyone.features[kept])
    np.testing.assert_array_equal(sampled.outcomes.hours_to_onset, everyone.outcomes.hours_to_onset[kept])
    further = sampled.further_cases
    by_stay = np.argsort(further.outcomes.stay, kind="stable")
    np.testing.assert_array_equal(further.features[by_stay], everyone.features[~kept & everyone.outcomes.positive])


def test_no_further_case_comes_from_the_period_set_aside(everyone_and_sampled):
    _, sampled = everyone_and_sampled
    sets, admitted = split_rows(sampled, 0, "time"), sampled.stay_log.column("admitted")
    assert admitted[sets.further_cases.outcomes.stay].max() < admitted[sampled.outcomes.stay[sets.held_out]].min()


def test_further_cases_are_learned_from_without_inflating_the_risk(everyone_and_sampled, monkeypatch):
    monkeypatch.setattr(SepsisPredictor, "rounds", 60)
    everyone, sampled = everyone_and_sampled
    model = train(SepsisPredictor(), sampled, data="here", population="", plan=Plan("new"))
    source, *steps = model.card.cohort_table
    stays = {step.text: step.stays for step in steps}
    assert source.stays == 1200 == sum(stays.values())
    assert min(stays[NOT_SAMPLED], stays[FURTHER_CASES]) > 100
    unseen = held_out_rows(everyone, model.card)
    assert unseen.probability(model).mean() == pytest.approx(unseen.outcomes.positive.mean(), rel=0.25)
