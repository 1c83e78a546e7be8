"""Fits the two rules for the hours from infection to suspicion: a fixed lead, and one that weighs the evidence."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from app.chart.arrays import Bools, Floats, Ints
from app.evaluation import Bootstrap
from app.predictors.onset.evidence import LEADS
from app.predictors.onset.lead import (
    COMMUNITY_ONSET_HOURS,
    LOG_LEADS,
    CombinedLead,
    FixedLead,
    Lead,
    lead_features,
    standard_severity,
)
from app.training.onset.cases import KnownEpisode

FOLDS = 4
PENALTY = 0.6  # a ridge on every weight, which leaves a small library close to its usual lead
FEWEST_FOR_SPREAD = 5


def fit_fixed_lead(episodes: Sequence[KnownEpisode], coverage: float) -> FixedLead:
    """Return the patients' median lead, with an interval set to hold that share of later patients' leads."""
    leads = list({episode.patient: episode.lead for episode in episodes}.values())
    low, high = _central_interval(np.array(leads), coverage)
    return FixedLead(Lead(*(round(float(hours), 1) for hours in (np.median(leads), low, high))))


def fit_combined(
    episodes: Sequence[KnownEpisode], votes: Sequence[Floats], coverage: float, seed: int
) -> tuple[CombinedLead, Floats]:
    """Fit the weights by maximum likelihood, and set the interval's ends on patients left out in turn.

    Return the rule, and the lead that each episode was given while its patient was left out.
    """
    centre, spread = _severity_scale(episodes)
    by_lead = np.array(
        [lead_features(episode.evidence, vote) for episode, vote in zip(episodes, votes, strict=True)], "float32"
    )
    severity = np.array([standard_severity(episode.evidence, centre, spread) for episode in episodes])
    true_lead_index = np.abs(LEADS - np.array([[episode.lead] for episode in episodes])).argmin(axis=1)
    patients, patient = np.unique([episode.patient for episode in episodes], return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(patients))[patient] % FOLDS

    quantile_of_truth = np.empty(len(episodes))  # the cumulative probability at each true lead
    out_of_fold_leads = np.empty(len(episodes))
    for number in range(FOLDS):
        unseen: Bools = fold == number
        weights = _fit_weights(by_lead[~unseen], severity[~unseen], true_lead_index[~unseen])
        probability = softmax(_scores(weights, by_lead[unseen], severity[unseen]), axis=1)
        cumulative = probability.cumsum(axis=1) - probability / 2  # to the middle of each lead's hour
        quantile_of_truth[unseen] = cumulative[np.arange(unseen.sum()), true_lead_index[unseen]]
        out_of_fold_leads[unseen] = LEADS[(probability.cumsum(axis=1) >= 0.5).argmax(axis=1)]
    low, high = _central_interval(quantile_of_truth, coverage).round(4).tolist()
    fitted = _fit_weights(by_lead, severity, true_lead_index).round(4).tolist()
    feature_count = by_lead.shape[2]
    return CombinedLead(fitted[:feature_count], fitted[feature_count:], centre, spread, (low, high)), out_of_fold_leads


def clearly_beats(leads: Floats, fixed: FixedLead, episodes: Sequence[KnownEpisode]) -> bool:
    """Return True if these leads err less than the fixed one, over the whole 95% interval of the difference."""
    patient, truth, hours = np.array([(episode.patient, episode.lead, episode.hours) for episode in episodes]).T
    error, fixed_error = hours * np.abs(leads - truth), hours * np.abs(fixed.usual.hours - truth)
    return (Bootstrap(patient.astype(np.int64)).ratio(fixed_error - error, fixed_error).low or 0) > 0


def _central_interval(values: Floats, coverage: float) -> Floats:
    """Return the two ends between which this share of future values should fall."""
    return np.quantile(values, [(1 - coverage) / 2, (1 + coverage) / 2], method="weibull")


def _severity_scale(episodes: Sequence[KnownEpisode]) -> tuple[list[float], list[float]]:
    """Return the mean and spread of each measure of severity, among patients who came in with their infection."""
    community_onset = np.array([episode.evidence.hours_in_hospital <= COMMUNITY_ONSET_HOURS for episode in episodes])
    centre, spread = [], []
    for column in np.array([episode.evidence.severity for episode in episodes])[community_onset].T:
        known = column[~np.isnan(column)]
        varied = len(known) >= FEWEST_FOR_SPREAD and known.std() > 1e-4
        centre.append(round(float(known.mean()), 5) if varied else 0.0)
        spread.append(round(float(known.std()), 5) if varied else 1e9)  # so wide that the measure says nothing
    return centre, spread


def _scores(weights: Floats, by_lead: Floats, severity: Floats) -> Floats:
    """Return, by episode and candidate lead, the log probability up to a constant."""
    feature_count = by_lead.shape[2]
    return by_lead @ weights[:feature_count] + np.outer(severity @ weights[feature_count:], LOG_LEADS)


def _fit_weights(by_lead: Floats, severity: Floats, true_lead_index: Ints) -> Floats:
    """Fit a conditional logit over the candidate leads, with a ridge penalty. scikit-learn has no such model."""
    cases, by_lead = np.arange(len(true_lead_index)), by_lead.astype(float)

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = _scores(weights, by_lead, severity)
        residual = softmax(scores, axis=1)
        residual[cases, true_lead_index] -= 1
        gradient = np.concatenate([np.tensordot(residual, by_lead), residual @ LOG_LEADS @ severity])
        value = (logsumexp(scores, axis=1) - scores[cases, true_lead_index]).sum()
        return value + PENALTY * weights @ weights / 2, gradient + PENALTY * weights

    return minimize(loss, np.zeros(by_lead.shape[2] + severity.shape[1]), jac=True, method="L-BFGS-B").x
