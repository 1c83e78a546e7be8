"""The steps of training a risk model, which are the same for every method.

A fifth of the patients is held out first, and is only ever reported on. Calibration, threshold and PPV come from
out-of-fold scores of the rest, so none of them has seen the rows that it is applied to or evaluated on.
"""

import dataclasses

import numpy as np
from msgspec.structs import replace

from app.errors import ModelError
from app.predictors.base import Predictor
from app.predictors.card import AlertCounts, ModelCard, Parent, Span
from app.predictors.model import Model
from app.training.adaptation import adapted_grade, choose_adaptation, minority_stays, require_events
from app.training.evaluate import evaluate_model
from app.training.fitting import learn
from app.training.identity import data_digest, version_of
from app.training.plan import DEFAULT_PLAN, Plan
from app.training.rows import Rows
from app.training.splitting import split_by, split_rows
from app.training.threshold import alert_budget, choose_threshold, default_rule, ppv_bands
from app.training.trainer import Progress


def train(
    predictor: Predictor,
    rows: Rows,
    *,
    data: str,
    population: str,
    seed: int = 0,
    progress: Progress = lambda step: None,
    plan: Plan = DEFAULT_PLAN,
    current: Model | None = None,
) -> Model:
    """Fit, calibrate and set a threshold on most of the patients, and evaluate the model on the rest."""
    by = split_by(rows.stay_log, plan.split)
    sets = split_rows(rows, seed, by)
    adaptation, advice = choose_adaptation(plan, predictor, current, rows, sets.training)
    if advice:
        progress(advice)
    events_if_new = minority_stays(rows, sets.training)
    parent = None if adaptation == "new" else current
    if parent:
        sets = split_rows(rows, seed, by, parent.card.span)
    for step in sets.cohort_table:
        progress(f"{step.stays:>9,}  {step}")

    training = dataclasses.replace(rows.select(sets.training), further_cases=sets.further_cases)
    outcomes, cohort, span = training.outcomes, training.summary, _training_span(training, parent)
    require_events(adaptation, cohort, rows.outcome, sets.cohort_table, events_if_new)
    predictor, calibration, probability = learn(adaptation, predictor, parent, training, seed, progress)
    del training  # most of the memory in use
    if calibration[0] <= 0:
        raise ModelError("The model does no better than chance on these patients. Add more, or train it another way.")

    rule = plan.threshold or default_rule(predictor)
    threshold = choose_threshold(rule, outcomes, probability, predictor.lead, headroom=by == "time")
    stays, peak = outcomes.peaks(probability, predictor.lead)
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
        span=span,
        make_up=rows.stay_log.make_up(outcomes.stay),
        cohort_table=sets.cohort_table,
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
        adaptation=adaptation,
        parent=Parent(parent.card.version, parent.card.grade, parent.card.data, parent.card.span) if parent else None,
    )
    card = replace(card, version=version_of(card, predictor.save), advice=advice)

    progress("Evaluating on the patients set aside")
    held_out_name = f"{data}, the {'latest fifth' if by == 'time' else 'fifth'} of patients set aside"
    evaluation = evaluate_model(Model(predictor, card), rows.select(sets.held_out), held_out_name)
    return Model(predictor, replace(card, evaluation=evaluation))


def split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Return the training rows and the held-out rows, as `train` splits them by default."""
    sets = split_rows(rows, seed, split_by(rows.stay_log))
    return rows.select(sets.training), rows.select(sets.held_out)


def held_out_rows(rows: Rows, card: ModelCard) -> Rows:
    """Return the rows that were held out when the model with this card was trained from `rows`."""
    return rows.select(split_rows(rows, card.seed, card.split, card.parent.span if card.parent else None).held_out)


def _digest(rows: Rows) -> str:
    columns = []
    for part in rows.with_further_cases:
        columns += [part.features, part.outcomes.hour, part.outcomes.hours_to_onset]
    return data_digest(*columns)


def _training_span(training: Rows, parent: Model | None) -> Span | None:
    """Return the period that covers these stays and those that the parent was trained on."""
    stays = np.unique(np.concatenate([part.outcomes.stay for part in training.with_further_cases]))
    own, inherited = training.stay_log.span(stays), parent.card.span if parent else None
    if own and inherited:
        return Span(min(own.first, inherited.first), max(own.last, inherited.last))
    return own or inherited
