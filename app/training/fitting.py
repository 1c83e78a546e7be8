"""Fits a predictor, and calibrates it on out-of-fold scores."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.base import Predictor
from app.predictors.card import Adaptation
from app.predictors.model import Model, calibrated
from app.training.rows import Rows, joined_outcomes
from app.training.trainer import Progress

FOLDS = 4
FEWEST_EVENTS_FOR_SLOPE = 100  # with fewer, a parent's slope is a better guess than one fitted to them


class Learned(NamedTuple):
    """A fitted predictor, with its calibration and its out-of-fold probabilities."""

    predictor: Predictor
    calibration: tuple[float, float]  # slope and intercept
    probability: Floats  # of each row, from a model that had not seen its patient


def learn(
    adaptation: Adaptation, predictor: Predictor, parent: Model | None, rows: Rows, seed: int, progress: Progress
) -> Learned:
    """Fit a new predictor or adapt the parent's, and calibrate it on scores of patients that it had not seen."""
    if parent is None:
        score = out_of_fold(predictor, rows, seed, progress)
        progress("Fitting the final model")
        predictor.fit(*_training_data(rows, seed), seed)
    elif adaptation == "continue":
        score = out_of_fold(parent.predictor, rows, seed, progress, continuing=True)
        progress("Fitting the final model")
        predictor = parent.predictor.continued(*_training_data(rows, seed), seed)
    else:
        predictor = parent.predictor
        score = predictor.predict(rows.features)
    calibration = _platt_scaling(score, rows, parent)
    return Learned(predictor, calibration, calibrated(score, calibration))


def out_of_fold(predictor: Predictor, rows: Rows, seed: int, progress: Progress, *, continuing: bool = False) -> Floats:
    """Return each row's score from a model that was fitted to the other folds' patients."""
    fold = _folds(rows, seed)
    score = np.empty(len(fold))
    for number in range(FOLDS):
        progress(f"Fitting fold {number + 1} of {FOLDS}")
        unseen = fold == number
        if continuing:
            learner = predictor.continued(*_training_data(rows, seed, without_fold=number), seed)
        else:
            learner = predictor.untrained()
            learner.fit(*_training_data(rows, seed, without_fold=number), seed)
        score[unseen] = learner.predict(rows.features[unseen])
    return score


def _folds(rows: Rows, seed: int) -> Ints:
    return rows.fold(FOLDS, seed + 1)  # the seed itself chose the held-out patients


def _training_data(rows: Rows, seed: int, without_fold: int | None = None) -> tuple[Floats, Outcomes]:
    """Return the features and outcomes of these rows and their further cases, copying the features at most once.

    Further cases raise every fold's base rate alike, which the calibration then undoes.
    """
    if without_fold is None and rows.further_cases is None:
        return rows.features, rows.outcomes
    parts = rows.with_further_cases
    kept: list[Bools] = [_folds(part, seed) != without_fold for part in parts]
    ends = np.cumsum([keep.sum() for keep in kept])
    features = np.empty((ends[-1], rows.features.shape[1]), rows.features.dtype)
    for part, keep, block in zip(parts, kept, np.split(features, ends[:-1]), strict=True):
        part.features.take(np.flatnonzero(keep), axis=0, out=block, mode="clip")  # any other mode buffers a copy
    return features, joined_outcomes([part.outcomes.select(keep) for part, keep in zip(parts, kept, strict=True)])


def _platt_scaling(score: Floats, rows: Rows, parent: Model | None) -> tuple[float, float]:
    """Return the slope and intercept that turn a score into the log odds of the outcome."""
    from scipy.optimize import brentq
    from sklearn.linear_model import LogisticRegression  # slow to import, and `evaluate` has no use for it

    positive = rows.outcomes.positive
    if not positive.any() or positive.all():
        raise ModelError("Training needs hours that are shortly before the outcome, and hours that are not.")
    regression = LogisticRegression(C=1e6).fit(score[:, None], positive)
    slope, intercept = float(regression.coef_[0, 0]), float(regression.intercept_[0])
    # A slope below zero would reverse the parent's ranking.
    if parent and (rows.summary.cases < FEWEST_EVENTS_FOR_SLOPE or slope <= 0):
        slope = parent.card.calibration[0]
        intercept = float(brentq(lambda shift: calibrated(score, (slope, shift)).mean() - positive.mean(), -100, 100))
    return slope, intercept
