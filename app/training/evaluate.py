"""Evaluates a risk model, always beside the bedside scores and a rule that knows only the length of stay."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from app.chart.arrays import Floats
from app.evaluation import (
    Estimate,
    auroc_at_lead,
    auroc_difference,
    evaluate,
    net_reclassification,
    permutation_importance,
    physionet_utility,
    ppv_lower_bound,
)
from app.evaluation.names import BY_DEMOGRAPHICS, BY_METHOD
from app.predictors.card import Evaluation
from app.predictors.model import Model
from app.training.rows import Rows
from app.training.subgroups import by_demographics, by_method

LEADS = range(5)  # hours before onset
IMPORTANCE_ROWS = 8000  # of each class: every input is shuffled and scored again, and more would change little
MOST_IMPORTANT = 15  # inputs that are listed
Table = list[dict[str, Any]]


def evaluate_model(model: Model, rows: Rows, data: str) -> Evaluation:
    """Return every figure of the model's card, for these rows."""
    # An adult score that abstains for every child would only show as chance.
    applicable = {
        name: (score, limit) for name, (score, limit) in rows.comparators.items() if not np.isnan(score).all()
    }
    rows = replace(rows, comparators=applicable)
    predictor, outcomes = model.predictor, rows.outcomes
    probability, scorable = rows.probability(model), rows.select(rows.scorable)

    tables = {
        "AUROC at each lead": _by_lead(rows, probability),
        "Gain over each comparator": list(_gains(model, rows, probability)),
        BY_DEMOGRAPHICS: list(by_demographics(model, rows, probability)),
        BY_METHOD: list(by_method(model, rows, probability)),
    }
    if scorable.outcomes.positive.any():
        tables |= predictor.findings(scorable.features, scorable.outcomes)
    if (outcomes.hours_to_onset < 0).any() and predictor.name == "sepsis":
        scores = {"Model": (probability, model.card.threshold), **rows.comparators}
        tables["PhysioNet 2019 utility"] = [
            {"Score": name, "Utility": str(physionet_utility(outcomes, score >= threshold))}
            for name, (score, threshold) in scores.items()
        ]
    return Evaluation(
        data=data,
        simulated=rows.grade == "simulated",
        outcome=rows.outcome,
        cohort=rows.summary,
        model=evaluate(outcomes, probability, model.card.threshold, probabilities=True, lead=predictor.lead),
        comparators={
            name: evaluate(outcomes, score, threshold, probabilities=False, lead=predictor.lead)
            for name, (score, threshold) in rows.comparators.items()
        },
        tables={title: table for title, table in tables.items() if table},
        ppv_bound=ppv_lower_bound(outcomes, probability >= model.card.threshold, predictor.lead),
        importance=_importance(model, scorable),
    )


def _by_lead(rows: Rows, probability: Floats) -> Table:
    scores = {"Model": probability} | {name: score for name, (score, _) in rows.comparators.items()}
    return [
        {"Score": name} | {f"{lead} h": str(auroc_at_lead(rows.outcomes, score, lead)) for lead in LEADS}
        for name, score in scores.items()
    ]


def _gains(model: Model, rows: Rows, probability: Floats) -> Iterator[dict[str, Any]]:
    alert = (probability >= model.card.threshold).astype(float)
    for name, (score, threshold) in rows.comparators.items():
        reclassified = net_reclassification(rows.outcomes, alert, (score >= threshold).astype(float))
        yield {
            "Comparator": name,
            "AUROC by hour": str(auroc_difference(rows.outcomes, probability, score)),
            "Net reclassification of alerting hours": str(reclassified.total),
        }


def _importance(model: Model, rows: Rows) -> dict[str, Estimate]:
    groups = model.predictor.feature_groups()
    if not groups or not rows.outcomes.positive.any():
        return {}
    positive = rows.outcomes.positive
    class_size = np.where(positive, positive.sum(), (~positive).sum())
    sample = rows.select(np.random.default_rng(0).random(len(positive)) < IMPORTANCE_ROWS / class_size)
    losses = permutation_importance(sample.outcomes, sample.features, model.predictor.predict, groups, repeats=1)
    ranked = sorted(losses.items(), key=lambda item: -(item[1].value or 0))
    return dict(ranked[:MOST_IMPORTANT])
