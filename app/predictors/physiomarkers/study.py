"""The paper's three steps, cross-validated among the training patients: learner, features and window.

An aligned set holds the cases' rows from one two-hour band before onset, and as many rows of stays without sepsis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from app.chart.arrays import Bools, Floats, Ints
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.physiomarkers.svm import KernelSvm, Scaler
from app.predictors.signals.arrays import divide

BAND_HOURS = 2
LEADS = range(1, 23, BAND_HOURS)  # hours before onset at which each band ends
EARLINESS = (0, 0.05, 0.08, 0.10, 0.15)  # the paper's bias factors: the extra weight of an hour's more warning
MOST_FEATURES = 70
FOLDS = 5
TREES = 50
FEWEST_CASES = 10  # patients, for a band to be tried
LEARNERS = ("SVM", "Random forest", "k-nearest neighbours")


class AlignedSets(NamedTuple):
    """The aligned sets, end to end."""

    row: Ints
    band: Ints  # an index into `leads`
    case: Bools
    patient: Ints
    leads: Ints


def align(outcomes: Outcomes, random: np.random.Generator) -> AlignedSets:
    """Build an aligned set for each band that has enough patients. Raises ModelError if none has."""
    controls = np.flatnonzero(~outcomes.case)
    sets = {}
    for lead in LEADS:
        cases = np.flatnonzero((outcomes.hours_to_onset >= lead) & (outcomes.hours_to_onset < lead + BAND_HOURS))
        if min(len(np.unique(outcomes.patient[rows])) for rows in (cases, controls)) >= FEWEST_CASES:
            sets[lead] = np.concatenate([cases, random.choice(controls, len(cases))])
    if not sets:
        raise ModelError(
            f"Physiomarkers need minute vitals from at least {FEWEST_CASES} patients in the same two hours before "
            "sepsis, and from as many who never have it."
        )
    row = np.concatenate(list(sets.values()))
    band = np.repeat(np.arange(len(sets)), [len(rows) for rows in sets.values()])
    return AlignedSets(row, band, outcomes.case[row], outcomes.patient[row], np.array(list(sets)))


def forest_importance(features: Floats, label: Bools, seed: int) -> Floats:
    """Return each feature's importance in a random forest fitted to these rows."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(TREES, min_samples_leaf=3, random_state=seed)
    return forest.fit(Scaler.of(features)(features), label).feature_importances_


def strongest(importance: Floats, count: int = MOST_FEATURES) -> Ints:
    """Return the indices of the `count` most important features, the most important first."""
    return np.argsort(-importance, kind="stable")[:count]


def f1(predicted: Bools, case: Bools, weight: ArrayLike, band: Ints) -> Floats:
    """Return the weighted F1 score in each band."""
    groups = predicted & case, predicted, case
    hits, flagged, cases = (np.bincount(band, np.where(rows, weight, 0)) for rows in groups)
    return divide(2 * hits, flagged + cases)


@dataclass(frozen=True)
class BandStudy:
    """The cross-validated results: each band's feature ranking, and each learner's predictions."""

    sets: AlignedSets
    importance: Floats  # by band and physiomarker
    svm_predictions: Bools  # by the band it was trained on, for the rows of every band
    predictions: dict[str, Bools]  # by learner, for each row from the model of its own band

    def weighted_f1(self, weight: ArrayLike) -> Floats:
        """Return each band's SVM's F1 over all bands, weighted by 1 + nx at x hours' lead, averaged over n."""
        sets = self.sets
        earliness = 1 + np.outer(EARLINESS, sets.leads)
        share = (earliness / earliness.sum(axis=1, keepdims=True)).mean(axis=0)
        return np.array([f1(predicted, sets.case, weight, sets.band) @ share for predicted in self.svm_predictions])

    @property
    def best_band(self) -> int:
        """Return the index of the band whose SVM has the highest weighted F1."""
        return int(self.weighted_f1(1).argmax())


def study(features: Floats, outcomes: Outcomes, seed: int) -> BandStudy:
    """Cross-validate the feature ranking and the three learners in every band, with folds by patient."""
    random = np.random.default_rng(seed)
    sets = align(outcomes, random)
    features, fold = features[sets.row], _folds(sets, random)
    importance = np.zeros((len(sets.leads), features.shape[1]))
    svm_predictions = np.zeros((len(sets.leads), len(features)), dtype=bool)
    predictions = np.zeros((len(LEARNERS), len(features)), dtype=bool)
    for band, fold_number in np.ndindex(len(sets.leads), FOLDS):
        held_out = fold == fold_number
        train, test = (sets.band == band) & ~held_out, (sets.band == band) & held_out
        # Ranked inside the fold: among a thousand features, some fit any patients that the ranking has seen.
        ranking = forest_importance(features[train], sets.case[train], seed + fold_number)
        importance[band] += ranking / FOLDS
        svm = KernelSvm.fit(features[train], sets.case[train], strongest(ranking), seed)
        svm_predictions[band, held_out] = svm.margin(features[held_out]) > 0
        if test.any():
            standard = Scaler(svm.centre, svm.scale)(features[:, svm.columns])
            others = _other_learners_predictions(standard[train], sets.case[train], standard[test], seed)
            predictions[:, test] = svm_predictions[band, test], *others
    return BandStudy(sets, importance, svm_predictions, dict(zip(LEARNERS, predictions, strict=True)))


def final_svm(features: Floats, results: BandStudy, seed: int) -> KernelSvm:
    """Fit the SVM to the best band's whole set, with the features that its folds ranked highest."""
    sets, band = results.sets, results.best_band
    chosen = sets.band == band
    return KernelSvm.fit(features[sets.row[chosen]], sets.case[chosen], strongest(results.importance[band]), seed)


def _other_learners_predictions(train: Floats, label: Bools, test: Floats, seed: int) -> list[Bools]:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neighbors import KNeighborsClassifier

    learners = RandomForestClassifier(TREES, random_state=seed), KNeighborsClassifier()
    return [learner.fit(train, label).predict(test) for learner in learners]


def _folds(sets: AlignedSets, random: np.random.Generator) -> Ints:
    """Assign folds by patient, dealing cases in order of their longest lead so that each fold has some long ones."""
    patients, index = np.unique(sets.patient, return_inverse=True)
    longest = np.zeros(len(patients))
    np.maximum.at(longest, index, np.where(sets.case, sets.band + 1, 0))
    order = np.lexsort((random.random(len(patients)), longest))
    return (np.argsort(order) % FOLDS)[index]
