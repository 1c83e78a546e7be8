"""The four pre-shock learners, and the lasso solver that two of them share."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from app.errors import ModelError
from app.evaluation import Outcomes, auroc
from app.predictors.preshock import PREDICTOR, lasso
from app.predictors.preshock.features import CANDIDATES, SELECTED, STEPS
from app.predictors.preshock.learner import training_rows
from app.predictors.preshock.recurrent import GruLearner
from tests.conftest import require

HOURS = 16


def need_torch():
    require(find_spec("torch") and find_spec("onnx"), "needs the rnn extra")


def cohort(learner, seed, stays=400):
    """Noise, but for a lactate (column 0) that climbs towards onset. The last column is never measured."""
    random = np.random.default_rng(seed)
    stay, hour = np.repeat(np.arange(stays), HOURS), np.tile(np.arange(HOURS, dtype=float), stays)
    outcomes = Outcomes(stay, stay, hour, np.where(stay % 3 == 0, HOURS - hour, np.inf), 12)
    shape = (STEPS, len(SELECTED)) if learner == "gru" else (1, len(CANDIDATES))
    features = random.normal(size=(len(stay), *shape))
    features[:, :, 0] += 4 * np.exp(-outcomes.hours_to_onset / 6)[:, None]
    features[:, :, -1] = np.nan
    no_presumption = np.zeros(len(stay))
    return np.column_stack([features.reshape(len(stay), -1), no_presumption]), outcomes


@pytest.mark.parametrize("learner", ["glm", "xgboost", "gru", "cox"])
def test_each_learner_finds_the_signal_and_survives_saving(learner, tmp_path):
    if learner == "gru":
        need_torch()
    predictor = PREDICTOR(learner=learner, inputs="paper")
    predictor.fit(*cohort(learner, seed=0, stays=150), seed=0)
    features, outcomes = cohort(learner, seed=1)
    score = predictor.predict(features)
    assert auroc(outcomes, score, by="lead", lead=2, replicates=0).value > 0.9
    assert predictor._learner.risk_factors(features[score.argmax(), :-1], predictor.feature_groups())[0] == "lactate"

    predictor.save(tmp_path)
    loaded = predictor.untrained()
    loaded.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict(features), score)
    np.testing.assert_array_equal(loaded.predict(np.nan_to_num(features, nan=3)), score)


def test_only_the_window_from_two_hours_to_one_is_taught_as_pre_shock():
    _, outcomes = cohort("glm", seed=0)
    rows = training_rows(outcomes, seed=0)
    assert set(outcomes.hours_to_onset[rows]) == {1, 2, np.inf}
    with pytest.raises(ModelError, match="nothing to learn from"):
        training_rows(outcomes.select(outcomes.hours_to_onset > 2), seed=0)


def test_odds_ratios_come_with_intervals():
    predictor = PREDICTOR(learner="glm", inputs="paper")
    predictor.fit(*cohort("glm", seed=0, stays=150), seed=0)
    first = predictor.findings(*cohort("glm", seed=1, stays=150))["Odds ratios per standard deviation"][0]
    ratio, low, _, high = first["Odds ratio"].replace("(", "").replace(")", "").split()
    assert first["Input"] == "lactate"
    assert 5 < float(low) < float(ratio) < float(high)


def test_the_lasso_meets_its_optimality_conditions_and_unpenalised_is_logistic_regression():
    random = np.random.default_rng(0)
    inputs, weight = random.normal(size=(2000, 6)), np.ones(2000)
    label = random.random(2000) < 1 / (1 + np.exp(1 - inputs[:, 0] + 0.5 * inputs[:, 1]))
    loss = lasso.logistic_loss(label)
    plain = LogisticRegression(C=1e9, tol=1e-8).fit(inputs, label)
    assert lasso.solve(inputs, loss, weight, 0) == pytest.approx([*plain.coef_[0], *plain.intercept_], abs=0.005)

    sparse = lasso.solve(inputs, loss, weight, 0.03)
    gradient = loss(lasso.linear(inputs, sparse), weight / 2000)[1] @ inputs
    assert np.flatnonzero(sparse[:-1]).tolist() == [0, 1]
    assert gradient[:2] == pytest.approx([-0.03, 0.03], abs=0.001)


def test_cox_recovers_known_hazard_ratios_under_censoring():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(8000, 2))
    onset, discharge = random.exponential(np.exp(-inputs @ [0.8, -0.4])), random.exponential(1, 8000)
    loss = lasso.cox_loss(np.minimum(onset, discharge), onset < discharge)
    assert lasso.solve(inputs, loss, np.ones(8000), 0)[:2] == pytest.approx([0.8, -0.4], abs=0.05)


def test_the_onnx_graph_gives_what_torch_does():
    need_torch()
    import torch

    from app.predictors.preshock.learner import InputScaler
    from app.predictors.preshock.network import GruNetwork, to_onnx

    torch.manual_seed(0)
    network, steps = GruNetwork(streams=5), torch.randn(40, STEPS, 5)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.4)
    served = GruLearner(InputScaler([0] * 5, [1] * 5), to_onnx(network)).score(steps.flatten(1).numpy())
    assert np.ptp(served) > 0.5
    np.testing.assert_allclose(served, network(steps.transpose(0, 1)).detach().numpy(), atol=1e-5)


def test_serving_imports_no_training_library():
    code = (
        "import sys, app.predictors.boosting; before = set(sys.modules);"
        "from app.predictors.storage import load_model; load_model('preshock'); load_model('insight');"
        "assert not {'torch', 'onnx', 'sklearn'} & (set(sys.modules) - before)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_learner_is_refused_with_the_choices():
    with pytest.raises(ModelError, match="xgboost, glm, gru or cox"):
        PREDICTOR(learner="svm")
