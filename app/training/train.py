"""Training, the same for every method.

A fifth of the patients is set aside first and only ever reported on. Calibration, threshold and PPV come from
out-of-fold scores of the rest, so none of them has seen the rows that it is applied to or judged by.
"""

from collections.abc import Callable
from hashlib import sha256

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from app.chart.arrays import Floats
from app.errors import ModelError
from app.metrics import Outcomes, alert_starts, nearest_corner_threshold, wilson
from app.predictors.base import Predictor
from app.predictors.card import ModelCard, PpvBand
from app.predictors.model import Model, calibrated
from app.training.cohort import Rows
from app.training.evaluate import evaluate_model

FOLDS = 4
HELD_OUT = 5  # one patient in this many
FEWEST_CASES = 40
FEWEST_ALERTS_IN_BAND = 30


def split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Those to learn from, and those to report on."""
    held_out = rows.fold(HELD_OUT, seed) == 0
    return rows.select(~held_out & rows.scorable), rows.select(held_out)


def train(
    predictor: Predictor,
    rows: Rows,
    *,
    data: str,
    population: str,
    seed: int = 0,
    progress: Callable[[str], None] = lambda step: None,
) -> Model:
    learning, held_out = split(rows, seed)
    cohort = learning.summary
    if min(cohort.cases, cohort.stays - cohort.cases) < FEWEST_CASES:
        raise ModelError(
            f"Training needs at least {FEWEST_CASES} stays that go on to {rows.outcome} and as many that do not, "
            f"after a fifth is set aside. This source gives {cohort.cases} and {cohort.stays - cohort.cases}."
        )
    outcomes = learning.outcomes
    score = out_of_fold(predictor, learning, seed, progress)
    platt = LogisticRegression(C=1e6).fit(score[:, None], outcomes.positive)
    calibration = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    probability = calibrated(score, calibration)
    threshold = choose_threshold(predictor, outcomes, probability)

    progress("Fitting the final model")
    predictor.fit(learning.features, outcomes, seed)
    card = ModelCard(
        name=predictor.name,
        version=sha256(probability.tobytes()).hexdigest()[:8],
        grade=rows.grade,
        data=data,
        seed=seed,
        options=predictor.options,
        outcome=rows.outcome,
        population=population,
        trained_on=cohort,
        base_rate=float(outcomes.positive.mean()),
        calibration=calibration,
        threshold=threshold,
        ppv_bands=ppv_bands(outcomes, probability, threshold),
    )
    progress("Evaluating on the patients set aside")
    evaluation = evaluate_model(Model(predictor, card), held_out, f"{data}, the fifth of patients set aside")
    return Model(predictor, replace(card, evaluation=evaluation))


def out_of_fold(predictor: Predictor, rows: Rows, seed: int, progress: Callable[[str], None]) -> Floats:
    fold = rows.fold(FOLDS, seed + 1)
    score = np.empty(len(fold))
    for number in range(FOLDS):
        progress(f"Fitting fold {number + 1} of {FOLDS}")
        learner, unseen = predictor.untrained(), fold == number
        learner.fit(rows.features[~unseen], rows.outcomes.select(~unseen), seed)
        score[unseen] = learner.predict(rows.features[unseen])
    return score


def choose_threshold(predictor: Predictor, outcomes: Outcomes, probability: Floats) -> float:
    if predictor.false_alert_budget is None:
        corner = nearest_corner_threshold(outcomes, probability, predictor.lead)
        if corner is None:
            raise ModelError("No stay has an hour far enough ahead of its onset to choose a threshold by.")
        return corner
    # From the top down, since at a low enough threshold one endless alert looks cheap again.
    well = outcomes.select(~outcomes.case)
    score, allowed = probability[~outcomes.case], predictor.false_alert_budget * len(well) / 24
    chosen = 1.0
    for threshold in np.quantile(score, 1 - np.geomspace(1e-4, 0.5, 200), method="higher"):
        if alert_starts(well.stay, well.hour, score >= threshold).sum() > allowed:
            break
        chosen = float(threshold)
    return chosen


def ppv_bands(outcomes: Outcomes, probability: Floats, threshold: float) -> list[PpvBand]:
    """Liu et al. 2019: by decile of an alert's first score, how often the outcome followed later in the stay."""
    starts = alert_starts(outcomes.stay, outcomes.hour, probability >= threshold) & (outcomes.hours_to_onset > 0)
    first, right = probability[starts], outcomes.case[starts]
    if not len(first):
        return []
    count = int(np.clip(len(first) // FEWEST_ALERTS_IN_BAND, 1, 10))
    edges = np.unique(np.quantile(first, np.arange(count) / count, method="lower"))
    band = np.searchsorted(edges, first, side="right") - 1
    alerts, hits = np.bincount(band), np.bincount(band, right)
    return [
        PpvBand(float(lowest), int(n), wilson(int(hit), int(n)))
        for lowest, n, hit in zip([threshold, *edges[1:]], alerts, hits, strict=True)
    ]
