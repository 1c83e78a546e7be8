"""Training, the same for every method.

A fifth of the patients is set aside first and only ever reported on. Calibration, threshold and PPV come from
out-of-fold scores of the rest, so none of them has seen the rows that it is applied to or judged by.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression

from app.chart.arrays import Floats
from app.errors import ModelError
from app.predictors.base import Predictor
from app.predictors.card import Adaptation, ModelCard, Parent, Span
from app.predictors.model import Model, calibrated
from app.training.adaptation import adapted_grade, decide, require_events
from app.training.cohort import Rows
from app.training.evaluate import evaluate_model
from app.training.identity import data_digest, version_of
from app.training.plan import USUAL, Plan
from app.training.splitting import HELD_OUT, divide, split_by
from app.training.threshold import alert_budget, choose_threshold, ppv_bands, usual_rule

__all__ = ["HELD_OUT", "learn", "out_of_fold", "set_aside", "split", "train"]

FOLDS = 4
FEWEST_EVENTS_FOR_SLOPE = 100  # with fewer, a parent's slope is a better guess than their own
Progress = Callable[[str], None]


class Learned(NamedTuple):
    predictor: Predictor
    calibration: tuple[float, float]
    probability: Floats  # of each row, from a model that had not seen its patient


def split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Those to learn from, and those to report on."""
    sides = divide(rows, seed, split_by(rows.census))
    return rows.select(sides.learning), rows.select(sides.set_aside)


def set_aside(rows: Rows, card: ModelCard) -> Rows:
    """Of the rows that a model was trained from, those it never saw."""
    return rows.select(divide(rows, card.seed, card.split, card.parent.span if card.parent else None).set_aside)


def train(
    predictor: Predictor,
    rows: Rows,
    *,
    data: str,
    population: str,
    seed: int = 0,
    progress: Progress = lambda step: None,
    plan: Plan = USUAL,
    current: Model | None = None,
) -> Model:
    by = split_by(rows.census, plan.split)
    sides = divide(rows, seed, by)
    way, advice = decide(plan, predictor, current, rows, sides.learning)
    if advice:
        progress(advice)
    parent = None if way == "new" else current
    if parent:
        sides = divide(rows, seed, by, seen=parent.card.span)
    for step in sides.cohort_table:
        progress(f"{step.stays:>9,}  {step}")

    learning = rows.select(sides.learning)
    outcomes, cohort = learning.outcomes, learning.summary
    require_events(way, cohort, rows.outcome)
    predictor, calibration, probability = learn(way, predictor, parent, learning, seed, progress)
    del learning  # most of the memory in use
    if calibration[0] <= 0:
        raise ModelError("The model does no better than chance on these patients. Add more, or try another --adapt.")
    rule = plan.threshold or usual_rule(predictor)
    threshold = choose_threshold(rule, outcomes, probability, predictor.lead, headroom=by == "time")
    card = ModelCard(
        format=predictor.format,
        name=predictor.name,
        version="",
        grade=adapted_grade(rows.grade, parent.card.grade) if parent else rows.grade,
        data=data,
        seed=seed,
        options=predictor.options,
        definition=rows.definition,
        data_digest=data_digest(rows.features, rows.outcomes.hour, rows.outcomes.hours_to_onset),
        split=by,
        span=_joined(rows.census.span(outcomes.stay), parent.card.span if parent else None),
        make_up=rows.census.make_up(outcomes.stay),
        cohort_table=sides.cohort_table,
        outcome=rows.outcome,
        population=population,
        trained_on=cohort,
        base_rate=float(outcomes.positive.mean()),
        calibration=calibration,
        threshold=threshold,
        ppv_bands=ppv_bands(outcomes, probability, threshold),
        threshold_rule=rule,
        alert_budget=alert_budget(rule, outcomes, probability, threshold),
        adaptation=way,
        parent=Parent(parent.card.version, parent.card.grade, parent.card.data, parent.card.span) if parent else None,
    )
    card = replace(card, version=version_of(card, predictor.save), advice=advice)

    progress("Evaluating on the patients set aside")
    fifth = f"{data}, the {'latest ' * (by == 'time')}fifth of patients set aside"
    evaluation = evaluate_model(Model(predictor, card), rows.select(sides.set_aside), fifth)
    return Model(predictor, replace(card, evaluation=evaluation))


def learn(
    way: Adaptation, predictor: Predictor, parent: Model | None, rows: Rows, seed: int, progress: Progress
) -> Learned:
    if parent is None:
        score = out_of_fold(predictor, rows, seed, progress)
        progress("Fitting the final model")
        predictor.fit(rows.features, rows.outcomes, seed)
    elif way == "continue":
        score = out_of_fold(parent.predictor, rows, seed, progress, continuing=True)
        progress("Fitting the final model")
        predictor = parent.predictor.continued(rows.features, rows.outcomes, seed)
    else:
        predictor = parent.predictor
        score = predictor.predict(rows.features)
    calibration = _calibration(score, rows, parent)
    return Learned(predictor, calibration, calibrated(score, calibration))


def out_of_fold(predictor: Predictor, rows: Rows, seed: int, progress: Progress, *, continuing: bool = False) -> Floats:
    fold = rows.fold(FOLDS, seed + 1)
    score = np.empty(len(fold))
    for number in range(FOLDS):
        progress(f"Fitting fold {number + 1} of {FOLDS}")
        unseen = fold == number
        if continuing:
            learner = predictor.continued(rows.features[~unseen], rows.outcomes.select(~unseen), seed)
        else:
            learner = predictor.untrained()
            learner.fit(rows.features[~unseen], rows.outcomes.select(~unseen), seed)
        score[unseen] = learner.predict(rows.features[unseen])
    return score


def _calibration(score: Floats, rows: Rows, parent: Model | None) -> tuple[float, float]:
    positive = rows.outcomes.positive
    if not positive.any() or positive.all():
        raise ModelError("Training needs hours that are shortly before the outcome, and hours that are not.")
    platt = LogisticRegression(C=1e6).fit(score[:, None], positive)
    slope, intercept = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    # A slope below zero would turn the parent upside down.
    if parent and (rows.summary.cases < FEWEST_EVENTS_FOR_SLOPE or slope <= 0):
        slope = parent.card.calibration[0]
        intercept = float(brentq(lambda it: calibrated(score, (slope, it)).mean() - positive.mean(), -100, 100))
    return slope, intercept


def _joined(own: Span | None, inherited: Span | None) -> Span | None:
    if own and inherited:
        return Span(min(own.first, inherited.first), max(own.last, inherited.last))
    return own or inherited
