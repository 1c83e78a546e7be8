import numpy as np
import pytest

from app.errors import InputError, ModelError
from app.evaluation import Outcomes, false_alerts, physionet_utility, ppv_lower_bound
from app.training.threshold import choose_threshold, parse_rule
from benchmarks.ppv_bound import SCENARIOS, hospital, trials


def chosen(rule, patients=2000, **how):
    rows = hospital(patients, seed=1)
    score = rows.features[:, 0]
    return rows.outcomes, score >= choose_threshold(parse_rule(rule), rows.outcomes, score, **how)


@pytest.mark.parametrize("kind", ["sensitivity", "ppv"])
def test_the_threshold_just_meets_its_target(kind):
    outcomes, above = chosen(f"{kind}=0.5")
    flagged = outcomes.case[outcomes.first_of_each_stay(above)]
    among = len(flagged) if kind == "ppv" else outcomes.case[outcomes.first_rows].sum()
    assert 0.5 <= flagged.sum() / among < 0.505


def test_the_utility_rule_earns_nearly_the_most_that_any_threshold_could():
    stay, hour, random = np.repeat(np.arange(3000), 30), np.tile(np.arange(30.0), 3000), np.random.default_rng(0)
    outcomes = Outcomes(stay, stay, hour, np.where(stay % 10, np.inf, 26 - hour), 6)
    score = outcomes.positive + random.normal(size=len(stay))
    earned = [
        physionet_utility(outcomes, score >= threshold, replicates=0).value
        for threshold in (choose_threshold(parse_rule("Utility"), outcomes, score), *np.linspace(-1, 3, 41))
    ]
    assert earned[0] > 0.97 * max(earned) > 0
    with pytest.raises(ModelError, match="never alerting"):
        choose_threshold(parse_rule("utility"), outcomes.select(stay % 10 > 0), score[stay % 10 > 0])


def test_headroom_underspends_a_budget():
    assert 0.8 < false_alerts(*chosen("budget=0.9", headroom=True)) / false_alerts(*chosen("budget=0.9")) < 0.9


@pytest.mark.parametrize(
    ("rule", "refusal"),
    [
        ("ppv=0.99", r"The best is 0\.\d\d: \d+ events among \d+ alerts, where \d+ are needed"),
        ("ppv=0.01", "Alerting on everyone"),
        ("sensitivity=0.99", "at least 500 events"),
        ("budget=0.001", "about 1,000 patient-days"),
    ],
)
def test_an_unreachable_target_is_refused_with_what_it_needs(rule, refusal):
    with pytest.raises(ModelError, match=refusal):
        chosen(rule, patients=500)


@pytest.mark.parametrize("text", ["", "ppv", "ppv=nan", "ppv=0", "ppv=30%", "budget=-1", "specificity=0.9"])
def test_a_rule_that_makes_no_sense(text):
    with pytest.raises(InputError, match=r"budget=0\.1"):
        parse_rule(text)


def test_in_simulation_the_bound_holds_and_is_close():
    truth, bound, alerts = np.array(trials(*SCENARIOS["ppv=0.3"], count=400)).T
    assert 180 < np.median(alerts) < 220
    assert (bound <= truth).mean() >= 0.94
    assert np.median(truth - bound) < 0.08


def test_the_bound_is_clopper_pearsons_and_a_returning_patient_counts_once():
    def bound(stays_each):
        patient = np.repeat(np.arange(20), stays_each)
        stay, zero = np.arange(len(patient)), np.zeros(len(patient))
        return ppv_lower_bound(Outcomes(patient, stay, zero, np.where(patient < 10, 1, np.inf), 6), zero == 0)

    assert bound(1) == pytest.approx(0.302, abs=1e-3) == bound(5)
