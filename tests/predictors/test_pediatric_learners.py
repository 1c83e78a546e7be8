"""The pediatric model's forest and spline logistic regression."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from app.predictors.pediatric.forest import Forest
from app.predictors.pediatric.logistic import (
    SplineLogistic,
    eliminate,
    fit_logistic,
    restricted_cubic,
    robust_covariance,
)


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 6))
    return features, random.random(3000) < expit(features[:, 0] + features[:, 1] ** 2 - 4)


def test_the_forest_votes_as_scikit_learns_trees_do(rows):
    features, label = rows
    trees = [
        DecisionTreeClassifier(max_features=2, max_leaf_nodes=leaves, random_state=leaves).fit(features, label)
        for leaves in range(2, 130, 8)
    ]
    trees.append(DecisionTreeClassifier(max_leaf_nodes=2, min_samples_leaf=2000).fit(features, label))  # a lone leaf
    on_a_threshold = np.tile(trees[5].tree_.threshold[:, None], 6)
    unseen = np.vstack([np.random.default_rng(1).normal(size=(500, 6)), on_a_threshold])

    np.testing.assert_array_equal(Forest.of(trees, 0).votes(unseen), sum(tree.predict(unseen) for tree in trees))


def test_a_balanced_forest_calls_most_rare_events(rows):
    features, label = rows
    forest = Forest.fit(features[:2000], label[:2000], seed=0)

    assert len(forest.roots) == 400
    assert label.mean() < 0.15
    assert (forest.votes(features[2000:])[label[2000:]] > 200).mean() > 0.65


def test_the_aic_prefers_the_true_inputs_to_none_and_to_noise(rows):
    features, label = rows
    true = np.column_stack([features[:, 0], features[:, 1] ** 2])
    designs = (true, np.column_stack([true, features[:, 2:]]), features[:, :0])
    assert np.argsort([fit_logistic(design, label).aic for design in designs]).tolist() == [0, 1, 2]


def test_repeating_each_patients_row_adds_no_certainty(rows):
    once = (*rows, np.arange(3000))
    repeated = [np.repeat(array, 10, axis=0) for array in once]
    first, second = (np.diag(robust_covariance(*data, fit_logistic(*data[:2]))) for data in (once, repeated))
    np.testing.assert_allclose(first, second, rtol=0.03)


def test_elimination_keeps_one_of_two_inputs_that_stand_for_each_other():
    covariance = np.array([[1, -0.95, 0], [-0.95, 1, 0], [0, 0, 1]])
    assert eliminate(np.array([1.2, 1.0, 0.5]), covariance, np.arange(3)).tolist() == [True, False, False]


def test_a_restricted_cubic_is_straight_beyond_its_knots():
    knots = np.array([-1.0, 0.2, 1.5])
    assert not restricted_cubic(np.linspace(-5, -1, 9), knots).any()
    np.testing.assert_allclose(np.diff(restricted_cubic(np.linspace(1.5, 9, 9), knots), 2), 0, atol=1e-10)


def test_splines_are_kept_where_the_risk_bends_and_idle_inputs_are_dropped(rows):
    features, label = rows
    features = np.column_stack([features, np.random.default_rng(1).normal(size=(3000, 33)), np.full(3000, 7)])
    model = SplineLogistic.fit(features, label, np.arange(3000))

    assert {0, 1, 40 + 1} <= set(model.terms)
    assert len(set(model.terms % 40) - {0, 1}) <= 10  # of 38; AIC lets one idle input in seven through by chance
    assert expit(model.log_odds(features)).mean() == pytest.approx(label.mean())
