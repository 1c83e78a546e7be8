"""The default fit: a linear support vector machine that learns from every hour before onset at once.

The paper's fit learns from one two-hour band, which is a row or two for each case. With under some hundreds of cases,
choosing 70 of 1,005 features and a curved boundary from so few rows fits noise.
"""

from typing import NamedTuple, Self

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.physiomarkers.study import BAND_HOURS, FEWEST_CASES, LEADS, MOST_FEATURES, strongest
from app.predictors.physiomarkers.svm import Scaler

MOST_ROWS = 5000  # of each class
SVM_C = 0.3  # divided by the number of features; so small that their weights are close to a plain average


class LinearSvm(NamedTuple):
    """A linear SVM over a standardised subset of the physiomarkers."""

    columns: Ints  # the physiomarkers that it reads
    centre: Floats
    scale: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def fit(cls, features: Floats, outcomes: Outcomes, seed: int) -> Self:
        """Keep the features that best separate the two classes, at most one for each case, and weigh them."""
        from sklearn.svm import LinearSVC

        cases, controls = (len(np.unique(outcomes.patient[rows])) for rows in (outcomes.positive, ~outcomes.case))
        if min(cases, controls) < FEWEST_CASES:
            raise ModelError(
                f"Physiomarkers need minute vitals from at least {FEWEST_CASES} patients in the day before sepsis, "
                "and from as many who never have it."
            )
        rows = _sample(outcomes, seed)
        scaler, case = Scaler.of(features[rows]), outcomes.case[rows]
        standard = scaler(features[rows])
        # The two classes weigh the same, and a case's hour weighs less the further it is from onset.
        weight = np.where(case, 1 / np.maximum(outcomes.hours_to_onset[rows], 1), 1)
        weight /= np.where(case, weight[case].sum(), weight[~case].sum())
        columns = strongest(np.abs(np.where(case, weight, -weight) @ standard), min(MOST_FEATURES, cases, controls))
        svm = LinearSVC(C=SVM_C / len(columns), dual=False).fit(standard[:, columns], case, weight)
        return cls(columns, scaler.centre[columns], scaler.scale[columns], svm.coef_[0], svm.intercept_)

    def margin(self, features: Floats) -> Floats:
        """Return each row's score, which is positive on the septic side of the boundary."""
        standard = Scaler(self.centre, self.scale)(features[:, self.columns])
        return (standard * self.weights).sum(axis=1) + self.bias


def separation_by_lead(features: Floats, outcomes: Outcomes) -> tuple[Ints, Floats]:
    """Return the bands before onset that have enough cases, and how far each feature lies from normal in each."""
    rows = _sample(outcomes, seed=0)
    standard, sampled = Scaler.of(features[rows])(features[rows]), outcomes.select(rows)
    usual, ahead = standard[~sampled.case].mean(axis=0), sampled.hours_to_onset
    bands = {lead: (ahead >= lead) & (ahead < lead + BAND_HOURS) for lead in LEADS}
    bands = {lead: band for lead, band in bands.items() if len(np.unique(sampled.patient[band])) >= FEWEST_CASES}
    return np.array(list(bands)), np.array([np.abs(standard[band].mean(axis=0) - usual) for band in bands.values()])


def _sample(outcomes: Outcomes, seed: int) -> Bools:
    """Mark a random sample of the hours in the day before onset, and of the hours of stays without sepsis."""
    draw = np.random.default_rng(seed).random(len(outcomes))
    positive, control = outcomes.positive, ~outcomes.case
    return (positive & (draw * positive.sum() < MOST_ROWS)) | (control & (draw * control.sum() < MOST_ROWS))
