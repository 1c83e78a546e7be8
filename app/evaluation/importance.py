"""Permutation importance: how much worse a model does when an input is shuffled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from app.evaluation.arrays import Floats
from app.evaluation.bootstrap import Bootstrap, with_interval
from app.evaluation.estimate import Estimate
from app.evaluation.outcomes import Outcomes
from app.evaluation.ranking import Ranking

Loss = Callable[[list[Floats]], Estimate]  # given the scores after each shuffle


def permutation_importance(
    outcomes: Outcomes,
    features: Floats,
    predict: Callable[[Any], Floats],
    groups: Mapping[str, Sequence[int]] | Sequence[str] | None = None,
    *,
    measure: Literal["auroc", "brier"] = "auroc",
    repeats: int = 3,
    replicates: int = 200,
    seed: int = 0,
) -> dict[str, Estimate]:
    """Return the fall in hourly AUROC, or the rise in Brier score, averaged over `repeats` shuffles of each group.

    `groups` maps a name to columns that are shuffled together, or names each column in turn; without it a
    column goes by its number. The Brier score counts an abstention as a probability of 0.
    """
    if features.ndim != 2 or len(features) != len(outcomes):
        raise ValueError(f"features must be a matrix of {len(outcomes)} rows, not shape {features.shape}")
    if repeats < 1:
        raise ValueError("repeats must be at least 1")
    if not isinstance(groups, Mapping):
        names = map(str, range(features.shape[1])) if groups is None else groups
        groups = {name: [column] for column, name in enumerate(names)}
    if len(outcomes) == 0:
        return dict.fromkeys(groups, Estimate())

    bootstrap = Bootstrap(outcomes.patient, replicates=replicates, seed=seed)
    random = np.random.default_rng(seed)
    orders = [random.permutation(len(features)) for _ in range(repeats)]
    intact, scratch = predict(features), features.copy()
    outcomes.check_aligned(prediction=intact)

    def shuffled_scores(columns: list[int]) -> list[Floats]:
        original, scores = features[:, columns], []
        for order in orders:
            scratch[:, columns] = original[order]
            scores.append(np.array(predict(scratch)))  # a copy, as the answer may be a view of the scratch matrix
        scratch[:, columns] = original
        return scores

    loss = (_auroc_lost if measure == "auroc" else _brier_gained)(outcomes, intact, bootstrap)
    return {name: loss(shuffled_scores(list(columns))) for name, columns in groups.items()}


def _auroc_lost(outcomes: Outcomes, intact: Floats, bootstrap: Bootstrap) -> Loss:
    def auroc(score: Floats) -> Floats:
        return Ranking(outcomes.positive, score).resampled(bootstrap).auroc

    before = auroc(intact)
    return lambda shuffled: with_interval(np.mean([before - auroc(score) for score in shuffled], axis=0))


def _brier_gained(outcomes: Outcomes, intact: Floats, bootstrap: Bootstrap) -> Loss:
    def squared_error(score: Floats) -> Floats:
        return (np.nan_to_num(score) - outcomes.positive) ** 2

    def rise(shuffled: list[Floats]) -> Estimate:
        by_row = np.mean([squared_error(score) - before for score in shuffled], axis=0)
        return bootstrap.ratio(by_row, np.ones(len(by_row)))

    before = squared_error(intact)
    return rise
