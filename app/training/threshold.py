"""Chooses the alert threshold, always from out-of-fold scores and never from the patients reported on."""

import math

import numpy as np

from app.errors import InputError, ModelError
from app.evaluation import Outcomes, alert_starts, false_alerts, hourly_gain, nearest_corner_threshold, wilson
from app.evaluation.arrays import Floats
from app.predictors.base import Predictor
from app.predictors.card import PpvBand, ThresholdRule

FEWEST_ALERTS = 30  # to put a figure on a PPV
FEWEST_EITHER_SIDE = 5  # cases caught and cases missed, to put a figure on a sensitivity
NEARLY_BEST = 0.98  # of the highest utility
MOST_BANDS = 10


def parse_rule(text: str) -> ThresholdRule:
    """Parse the rule given to --threshold."""
    kind, _, number = (part.strip() for part in text.lower().partition("="))
    if text.strip().lower() == "utility":
        return ThresholdRule("utility")
    try:
        target = float(number)
    except ValueError:
        target = math.nan
    for known in ("budget", "sensitivity", "ppv"):
        if kind == known and 0 < target < 1:
            return ThresholdRule(known, target)
    raise InputError(
        "Write --threshold as budget=0.1 (false alerts a patient-day), sensitivity=0.5 or ppv=0.3, "
        "with a number between 0 and 1; or as utility."
    )


def default_rule(predictor: Predictor) -> ThresholdRule:
    """Return the threshold rule that this method uses unless another is given."""
    budget = predictor.false_alert_budget
    if budget is None:
        return ThresholdRule("utility" if predictor.alerts_for_utility else "corner")
    return ThresholdRule("budget", budget)


def choose_threshold(
    rule: ThresholdRule, outcomes: Outcomes, probability: Floats, lead: float = 0, *, headroom: bool = False
) -> float:
    """Return the threshold that meets the rule on these out-of-fold probabilities.

    With `headroom`, a budget is underspent, so that chance alone seldom puts later patients over it.
    """
    if rule.kind == "budget":
        return _within_budget(rule.target, outcomes, probability, headroom)
    if rule.kind == "utility":
        return _at_best_utility(outcomes, probability)
    stays, peak = outcomes.peaks(probability, lead)
    if rule.kind == "sensitivity":
        return _at_sensitivity(rule.target, peak[outcomes.case[stays]])
    if rule.kind == "ppv":
        return _at_ppv(rule.target, peak, outcomes.case[stays].astype(float))
    if (corner := nearest_corner_threshold(outcomes, probability, lead)) is None:
        raise ModelError("No stay has an hour far enough ahead of its onset to choose a threshold by.")
    return corner


def alert_budget(rule: ThresholdRule, outcomes: Outcomes, probability: Floats, threshold: float) -> float:
    """Return the false alerts a patient-day that the model is allowed.

    That is the budget asked for or, under another rule, the rate at this threshold plus a margin for chance.
    """
    if rule.kind == "budget":
        return rule.target
    alerts = false_alerts(outcomes, probability >= threshold) + 1  # so that none seen still leaves a margin
    return round((alerts + _chance_margin(alerts)) / _days_without_outcome(outcomes), 4)


def _within_budget(budget: float, outcomes: Outcomes, probability: Floats, headroom: bool) -> float:
    days = _days_without_outcome(outcomes)
    allowed = budget * days
    if headroom:
        allowed = max(allowed - _chance_margin(allowed), allowed / 2)
    chosen = None
    # From the top down, since at a low enough threshold one endless alert looks cheap again.
    shares_of_hours_flagged = np.geomspace(1e-4, 0.5, 200)
    for threshold in np.quantile(probability[~outcomes.case], 1 - shares_of_hours_flagged, method="higher"):
        alerts = false_alerts(outcomes, probability >= threshold)
        if alerts > allowed:
            break
        chosen = float(threshold)
    if chosen is None:
        raise ModelError(
            f"A budget of {budget:g} false alerts a patient-day is too small to set from these patients. It needs "
            f"about {math.ceil(days * alerts / allowed):,} patient-days without the outcome, and there are "
            f"{days:,.0f}. Raise the budget, or add patients."
        )
    return chosen


def _at_best_utility(outcomes: Outcomes, probability: Floats) -> float:
    """Return the middle of the nearly best thresholds, since which is the very best is down to chance."""
    levels, level = np.unique(-probability, return_inverse=True)  # negated, to put the highest first
    utility = np.cumsum(np.bincount(level, hourly_gain(outcomes.hours_to_onset)))
    if utility.max() <= 0:
        raise ModelError("No threshold earns more utility than never alerting. Use another rule, or add patients.")
    good = np.flatnonzero(utility >= NEARLY_BEST * utility.max())
    return float(-levels[good[len(good) // 2]])


def _at_sensitivity(target: float, peaks_of_cases: Floats) -> float:
    needed = math.ceil(round(FEWEST_EITHER_SIDE / min(target, 1 - target), 6))
    if len(peaks_of_cases) < needed:
        raise ModelError(
            f"A sensitivity of {target:g} needs at least {needed:,} events that could be warned of in time, and there "
            f"are {len(peaks_of_cases):,}. Choose a target nearer 0.5, or add patients."
        )
    return float(np.sort(peaks_of_cases)[-math.ceil(target * len(peaks_of_cases))])


def _at_ppv(target: float, peak: Floats, case: Floats) -> float:
    """Return the lowest threshold that reaches the target PPV, which catches the most cases."""
    levels, level = np.unique(-peak, return_inverse=True)  # negated, to put the highest first
    flagged, right = np.cumsum(np.bincount(level)), np.cumsum(np.bincount(level, case))
    ppv = np.where(flagged >= FEWEST_ALERTS, right / flagged, 0)
    if ppv[-1] >= target:
        raise ModelError(f"Alerting on everyone already has a PPV of {ppv[-1]:.2f}. Choose a target above that.")
    if not (ppv >= target).any():
        best = ppv.argmax()
        raise ModelError(
            f"No threshold reaches a PPV of {target:g} over at least {FEWEST_ALERTS} alerts. The best is "
            f"{ppv[best]:.2f}: {right[best]:,.0f} events among {flagged[best]:,} alerts, where "
            f"{math.ceil(target * flagged[best]):,} are needed. Lower the target, or add patients."
        )
    return float(-levels[np.flatnonzero(ppv >= target)[-1]])


def _days_without_outcome(outcomes: Outcomes) -> float:
    return int((~outcomes.case).sum()) / 24


def _chance_margin(count: float) -> float:
    """Return two standard deviations of a Poisson count."""
    return 2 * math.sqrt(count)


def ppv_bands(outcomes: Outcomes, probability: Floats, threshold: float) -> list[PpvBand]:
    """Return how often the outcome followed an alert, by decile of the alert's first score (Liu et al. 2019)."""
    starts = alert_starts(outcomes.stay, outcomes.hour, probability >= threshold) & (outcomes.hours_to_onset > 0)
    first, right = probability[starts], outcomes.case[starts]
    if not len(first):
        return []
    count = int(np.clip(len(first) // FEWEST_ALERTS, 1, MOST_BANDS))
    edges = np.unique(np.quantile(first, np.arange(count) / count, method="lower"))
    band = np.searchsorted(edges, first, side="right") - 1
    alerts, hits = np.bincount(band), np.bincount(band, right)
    return [
        PpvBand(float(lowest), int(size), wilson(int(hit), int(size)))
        for lowest, size, hit in zip([threshold, *edges[1:]], alerts, hits, strict=True)
    ]
