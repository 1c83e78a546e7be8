"""The effect of a threshold on stays: which are flagged, how early, and how many alerts are false."""

import msgspec
import numpy as np

from app.evaluation.arrays import Bools, Floats, Ints
from app.evaluation.bootstrap import Bootstrap
from app.evaluation.estimate import Estimate, wilson
from app.evaluation.outcomes import Outcomes

QUIET_HOURS = 24  # below the threshold, after which a crossing is a new alert


class Alerting(msgspec.Struct, frozen=True):
    """The confusion matrix by stay, and its figures. A stay is flagged if its score reaches the threshold in time."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    diagnostic_odds_ratio: Estimate
    median_warning_hours: Estimate
    """From the first row at or above the threshold to onset, among true positives."""
    false_alerts_per_day: Estimate
    """Alerts in stays without the outcome, over those stays' days."""


def alert_starts(stay: Ints, hour: Floats, above: Bools, quiet_hours: float = QUIET_HOURS) -> Bools:
    """Mark the rows that raise an alert: a stay's first above the threshold, and any after `quiet_hours` below it.

    A score holds until the next row, so the quiet spell runs from the first row below the threshold.
    """
    rows = np.flatnonzero(above)
    previous, current = rows[:-1], rows[1:]
    rearmed = (current > previous + 1) & (hour[current] - hour[previous + 1] >= quiet_hours)
    starts = np.zeros(len(above), dtype=bool)
    starts[rows[:1]] = True
    starts[current] = rearmed | (stay[current] != stay[previous])
    return starts


def false_alerts(outcomes: Outcomes, above: Bools) -> int:
    """Count the alerts raised in stays that never have the outcome."""
    return int(alert_starts(outcomes.stay, outcomes.hour, above & ~outcomes.case).sum())


def nearest_corner_threshold(outcomes: Outcomes, score: Floats, lead: float = 0) -> float | None:
    """Return the threshold whose point on the by-stay ROC curve is nearest the top left corner.

    Of equals it takes the higher. Returns None without stays of both kinds, or without any score.
    """
    outcomes.check_aligned(score=score)
    rows, peak = outcomes.peaks(score, lead)
    case = outcomes.case[rows]
    candidates = np.unique(peak[~np.isnan(peak)])[::-1]
    if case.all() or not case.any() or len(candidates) == 0:
        return None

    def share_below(peaks: Floats) -> Floats:
        return np.searchsorted(np.sort(np.where(np.isnan(peaks), -np.inf, peaks)), candidates) / len(peaks)

    return float(candidates[np.hypot(share_below(peak[case]), 1 - share_below(peak[~case])).argmin()])


def alerting(outcomes: Outcomes, above: Bools, lead: float, bootstrap: Bootstrap) -> Alerting:
    """Return the figures by stay, given which rows are at or above the threshold."""
    in_time = outcomes.in_time(lead)
    stays = outcomes.first_of_each_stay(in_time)
    crossings = outcomes.first_of_each_stay(in_time & above)
    warned = crossings[outcomes.case[crossings]]
    case = outcomes.case[stays]
    flagged = np.isin(outcomes.stay[stays], outcomes.stay[crossings])
    cell = np.where(flagged, 0, 2) + np.where(case, 0, 1)  # the confusion matrix, in the order below
    true_positives, false_positives, false_negatives, true_negatives = np.bincount(cell, minlength=4).tolist()

    def share(success: Bools, among: Bools) -> Estimate:
        return _proportion(outcomes, success[among], stays[among], bootstrap)

    return Alerting(
        true_positives=true_positives,
        false_positives=false_positives,
        false_negatives=false_negatives,
        true_negatives=true_negatives,
        sensitivity=share(flagged, among=case),
        specificity=share(~flagged, among=~case),
        ppv=share(case, among=flagged),
        diagnostic_odds_ratio=bootstrap.estimate(lambda weight: _odds_ratio(*np.bincount(cell, weight, 4)), stays),
        median_warning_hours=bootstrap.median(outcomes.hours_to_onset[warned], warned),
        false_alerts_per_day=_false_alert_rate(outcomes, above, bootstrap),
    )


def _proportion(outcomes: Outcomes, success: Bools, rows: Ints, bootstrap: Bootstrap) -> Estimate:
    estimate = bootstrap.ratio(success, np.ones_like(success), rows)
    if estimate.value not in (0, 1) or estimate.low is None:
        return estimate
    # Five of five resamples only to five of five, which would pass for certainty.
    patients = len(np.unique(outcomes.patient[rows]))
    return wilson(patients if estimate.value else 0, patients)


def _odds_ratio(tp: float, fp: float, fn: float, tn: float) -> float:
    """Return the diagnostic odds ratio from the true and false positives and negatives."""
    if 0 in (tp + fn, fp + tn, tp + fp, fn + tn):
        return np.nan
    # Haldane's correction keeps the ratio finite when one cell is empty.
    extra = 0.5 if 0 in (tp, fp, fn, tn) else 0.0
    return (tp + extra) * (tn + extra) / ((fp + extra) * (fn + extra))


def _false_alert_rate(outcomes: Outcomes, above: Bools, bootstrap: Bootstrap) -> Estimate:
    first = outcomes.first_rows
    alerts = np.add.reduceat(alert_starts(outcomes.stay, outcomes.hour, above), first, dtype=float)
    # The last row stands for an hour too, so that 24 hourly rows make a day.
    days = (np.maximum.reduceat(outcomes.hour, first) - outcomes.hour[first] + 1) / 24
    control = ~outcomes.case[first]
    return bootstrap.ratio(alerts[control], days[control], first[control])
