"""Training, the same for every method.

A fifth of the patients is set aside first and only ever reported on. Calibration, threshold and PPV come from
out-of-fold scores of the rest, so none of them has seen the rows that it is applied to or judged by.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression

from app.chart.arrays import Bools, Floats
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.base import Predictor
from app.predictors.card import Adaptation, AlertCounts, ModelCard, Parent, Span
from app.predictors.model import Model, calibrated
from app.training.adaptation import adapted_grade, decide, rarer_outcomes, require_events
from app.training.evaluate import evaluate_model
from app.training.identity import data_digest, version_of
from app.training.plan import USUAL, Plan
from app.training.rows import Rows, joined_outcomes
from app.training.splitting import HELD_OUT, divide, split_by
from app.training.threshold import alert_budget, choose_threshold, default_rule, ppv_bands
from app.training.trainer import Progress

__all__ = ["HELD_OUT", "learn", "out_of_fold", "set_aside", "split", "train"]

FOLDS = 4
FEWEST_EVENTS_FOR_SLOPE = 100  # with fewer, a parent's slope is a better guess than their own


class Learned(NamedTuple):
    """A fitted predictor, with its calibration and its out-of-fold probabilities."""

    predictor: Predictor
    calibration: tuple[float, float]
    probability: Floats  # of each row, from a model that had not seen its patient


def split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Return the rows to learn from, and those to report on."""
    sides = divide(rows, seed, split_by(rows.stay_log))
    return rows.select(sides.learning), rows.select(sides.set_aside)


def set_aside(rows: Rows, card: ModelCard) -> Rows:
    """Return, of the rows that a model was trained from, those that it never saw."""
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
    """Fit, calibrate and set a threshold on most of the patients, and judge the model on the rest."""
    by = split_by(rows.stay_log, plan.split)
    sides = divide(rows, seed, by)
    way, advice = decide(plan, predictor, current, rows, sides.learning)
    if advice:
        progress(advice)
    events_if_new = rarer_outcomes(rows, sides.learning)
    parent = None if way == "new" else current
    if parent:
        sides = divide(rows, seed, by, seen=parent.card.span)
    for step in sides.cohort_table:
        progress(f"{step.stays:>9,}  {step}")

    learning = dataclasses.replace(rows.select(sides.learning), further_cases=sides.further_cases)
    outcomes, cohort = learning.outcomes, learning.summary
    further_stays = [sides.further_cases.outcomes.stay] if sides.further_cases else []
    require_events(way, cohort, rows.outcome, sides.cohort_table, events_if_new)
    predictor, calibration, probability = learn(way, predictor, parent, learning, seed, progress)
    del learning  # most of the memory in use
    if calibration[0] <= 0:
        raise ModelError("The model does no better than chance on these patients. Add more, or train it another way.")
    rule = plan.threshold or default_rule(predictor)
    threshold = choose_threshold(rule, outcomes, probability, predictor.lead, headroom=by == "time")
    stays, peak = outcomes.peaks(probability, predictor.lead)
    span = rows.stay_log.span(np.unique(np.concatenate([outcomes.stay, *further_stays])))
    card = ModelCard(
        format=predictor.format,
        name=predictor.name,
        version="",
        grade=adapted_grade(rows.grade, parent.card.grade) if parent else rows.grade,
        data=data,
        seed=seed,
        options=predictor.options,
        definition=rows.definition,
        data_digest=_digest(rows),
        split=by,
        span=_joined(span, parent.card.span if parent else None),
        make_up=rows.stay_log.make_up(outcomes.stay),
        cohort_table=sides.cohort_table,
        outcome=rows.outcome,
        population=population,
        trained_on=cohort,
        base_rate=float(outcomes.positive.mean()),
        calibration=calibration,
        threshold=threshold,
        ppv_bands=ppv_bands(outcomes, probability, threshold),
        training_counts=AlertCounts.of("training", rows.outcome, threshold, peak, outcomes.case[stays]),
        threshold_rule=rule,
        alert_budget=alert_budget(rule, outcomes, probability, threshold),
        adaptation=way,
        parent=Parent(parent.card.version, parent.card.grade, parent.card.data, parent.card.span) if parent else None,
    )
    card = replace(card, version=version_of(card, predictor.save), advice=advice)

    progress("Evaluating on the patients set aside")
    fifth = f"{data}, the {'latest fifth' if by == 'time' else 'fifth'} of patients set aside"
    evaluation = evaluate_model(Model(predictor, card), rows.select(sides.set_aside), fifth)
    return Model(predictor, replace(card, evaluation=evaluation))


def learn(
    way: Adaptation, predictor: Predictor, parent: Model | None, rows: Rows, seed: int, progress: Progress
) -> Learned:
    """Fit a model in that way, and calibrate it on scores from models that had not seen each patient."""
    if parent is None:
        score = out_of_fold(predictor, rows, seed, progress)
        progress("Fitting the final model")
        predictor.fit(*_to_fit(rows, seed), seed)
    elif way == "continue":
        score = out_of_fold(parent.predictor, rows, seed, progress, continuing=True)
        progress("Fitting the final model")
        predictor = parent.predictor.continued(*_to_fit(rows, seed), seed)
    else:
        predictor = parent.predictor
        score = predictor.predict(rows.features)
    calibration = _calibration(score, rows, parent)
    return Learned(predictor, calibration, calibrated(score, calibration))


def out_of_fold(predictor: Predictor, rows: Rows, seed: int, progress: Progress, *, continuing: bool = False) -> Floats:
    """Return each row's score from a model that was fitted to the other folds' patients."""
    fold = rows.fold(FOLDS, seed + 1)
    score = np.empty(len(fold))
    for number in range(FOLDS):
        progress(f"Fitting fold {number + 1} of {FOLDS}")
        unseen = fold == number
        if continuing:
            learner = predictor.continued(*_to_fit(rows, seed, without_fold=number), seed)
        else:
            learner = predictor.untrained()
            learner.fit(*_to_fit(rows, seed, without_fold=number), seed)
        score[unseen] = learner.predict(rows.features[unseen])
    return score


def _to_fit(rows: Rows, seed: int, without_fold: int | None = None) -> tuple[Floats, Outcomes]:
    """Return the features and outcomes of these rows and their further cases, copying the features at most once.

    Further cases raise every fold's base rate alike, which the calibration then undoes.
    """
    if without_fold is None and rows.further_cases is None:
        return rows.features, rows.outcomes
    sources = [rows] if rows.further_cases is None else [rows, rows.further_cases]
    kept: list[Bools] = [source.fold(FOLDS, seed + 1) != without_fold for source in sources]
    ends = np.cumsum([keep.sum() for keep in kept])
    features = np.empty((ends[-1], rows.features.shape[1]), rows.features.dtype)
    for source, keep, block in zip(sources, kept, np.split(features, ends[:-1]), strict=True):
        source.features.take(np.flatnonzero(keep), axis=0, out=block, mode="clip")  # any other mode buffers a copy
    return features, joined_outcomes([source.outcomes.select(keep) for source, keep in zip(sources, kept, strict=True)])


def _digest(rows: Rows) -> str:
    sources = [rows] if rows.further_cases is None else [rows, rows.further_cases]
    columns = [(source.features, source.outcomes.hour, source.outcomes.hours_to_onset) for source in sources]
    return data_digest(*(column for three in columns for column in three))


def _calibration(score: Floats, rows: Rows, parent: Model | None) -> tuple[float, float]:
    positive = rows.outcomes.positive
    if not positive.any() or positive.all():
        raise ModelError("Training needs hours that are shortly before the outcome, and hours that are not.")
    platt = LogisticRegression(C=1e6).fit(score[:, None], positive)
    slope, intercept = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    # A slope below zero would turn the parent upside down.
    if parent and (rows.summary.cases < FEWEST_EVENTS_FOR_SLOPE or slope <= 0):
        slope = parent.card.calibration[0]
        intercept = float(brentq(lambda shift: calibrated(score, (slope, shift)).mean() - positive.mean(), -100, 100))
    return slope, intercept


def _joined(own: Span | None, inherited: Span | None) -> Span | None:
    if own and inherited:
        return Span(min(own.first, inherited.first), max(own.last, inherited.last))
    return own or inherited
