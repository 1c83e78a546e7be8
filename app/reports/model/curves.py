"""The plots of a risk model's report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.evaluation import Calibration, Outcomes, Ranking, alert_starts
from app.evaluation.arrays import Floats
from app.predictors.card import PpvBand
from app.reports.document import Axis, Dot, Line, Plot
from app.reports.groups import SMALLEST_GROUP

POINTS = 150  # on a curve
LONGEST_WARNING = 48  # hours
BEDS = 20  # alert rates are given for a full ICU of this size


class PlottedScore(NamedTuple):
    """One score to plot, with its threshold and its line style."""

    values: Floats
    threshold: float
    style: str


def roc_and_precision(outcomes: Outcomes, scores: Mapping[str, PlottedScore]) -> list[Plot]:
    """Return the ROC and precision-recall plots, by hour."""
    roc, precision, highest = [], [], 0.0
    for name, score in scores.items():
        false_rate, recall, ppv = Ranking(outcomes.positive, score.values).curves(POINTS)
        roc.append(Line(name, score.style, np.r_[0, false_rate, 1], np.r_[0, recall, 1]))
        # Steps, since a straight line between two of a score's levels would overstate it.
        precision.append(Line(name, score.style, np.r_[0, np.repeat(recall, 2)[:-1]], np.repeat(ppv, 2)))
        highest = max(highest, ppv[recall >= 0.03].max())  # at a lower recall, a few hours would set the scale
    chance = Line("Chance", "guide", [0, 1], [outcomes.positive.mean()] * 2)
    caught = "Hours near onset that are flagged"
    return [
        Plot(
            "ROC curve",
            Axis("Other hours that are flagged"),
            Axis(caught),
            [*roc, Line("Chance", "guide", [0, 1], [0, 1])],
        ),
        Plot(
            "Precision and recall",
            Axis(caught),
            Axis("Flagged hours that are near onset", min(1.1 * highest, 1)),
            [*precision, chance],
        ),
    ]


def reliability(fit: Calibration) -> Plot:
    """Return the plot of stated against observed risk."""
    highest = max(max(tenth.predicted, tenth.observed.high or tenth.observed.value or 0) for tenth in fit.reliability)
    stated, observed = Axis("Risk stated", highest), Axis("Share that came true", highest)
    perfect = Line("Perfect calibration", "guide", stated.ticks, stated.ticks)
    dots = [Dot(tenth.predicted, tenth.observed) for tenth in fit.reliability]
    return Plot("Calibration, by tenth of the hours", stated, observed, [perfect], dots)


def ppv_by_band(bands: Sequence[PpvBand]) -> Plot:
    """Return the plot of PPV by an alert's first score."""
    numbers = range(1, len(bands) + 1)
    return Plot(
        "PPV, by decile of an alert's first score" if len(bands) == 10 else "PPV, by band of an alert's first score",
        Axis("From the lowest first scores to the highest", len(bands) + 0.6, "d", numbers),
        Axis("Alerts that the outcome followed", max(band.ppv.high or 0 for band in bands)),
        dots=[Dot(number, band.ppv) for number, band in zip(numbers, bands, strict=True)],
    )


def warning_time(outcomes: Outcomes, scores: Mapping[str, PlottedScore], lead: float) -> Plot:
    """Return the plot of how many cases were flagged how long before onset."""
    in_time, hours = outcomes.in_time(lead) & outcomes.case, np.arange(LONGEST_WARNING + 1)
    cases = max(outcomes.count_stays(in_time), 1)
    lines = []
    for name, score in scores.items():
        warning = outcomes.hours_to_onset[outcomes.first_of_each_stay(in_time & (score.values >= score.threshold))]
        lines.append(Line(name, score.style, hours, (warning >= hours[:, None]).sum(axis=1) / cases))
    ahead = Axis("Hours before onset", LONGEST_WARNING, "d", range(0, LONGEST_WARNING + 1, 12))
    return Plot("Warning time", ahead, Axis("Cases flagged by then"), lines)


def against_threshold(outcomes: Outcomes, score: PlottedScore, lead: float) -> list[Plot]:
    """Return the plots of alerts a day, and of sensitivity and PPV, at every threshold."""
    stays, peak = outcomes.peaks(score.values, lead)
    case = outcomes.case[stays]
    highest = max(1.25 * score.threshold, float(np.quantile(np.nan_to_num(peak), 0.99)))
    axis = Axis("Threshold: the risk at which it alerts", min(highest, 1))
    thresholds = np.linspace(0, axis.ticks[-1], POINTS)[1:]

    starts = (alert_starts(outcomes.stay, outcomes.hour, score.values >= threshold) for threshold in thresholds)
    counts = np.array([(alerted.sum(), alerted[~outcomes.case].sum()) for alerted in starts])
    alerts, false = counts.T * BEDS * 24 / len(outcomes)
    flagged = peak >= thresholds[:, None]
    count, caught = flagged.sum(axis=1), flagged[:, case].sum(axis=1)
    ppv = np.where(count >= SMALLEST_GROUP, caught / np.maximum(count, 1), np.nan)

    def plot(title: str, y: Axis, curves: Mapping[str, Floats]) -> Plot:
        styles = ("model", "second")
        lines = [
            Line(name, style, thresholds, curve) for (name, curve), style in zip(curves.items(), styles, strict=True)
        ]
        return Plot(title, axis, y, [*lines, Line("Chosen", "guide", [score.threshold] * 2, [0, y.ticks[-1]])])

    a_day = Axis(f"Alerts a day for {BEDS} patients", alerts.max(), "g")
    return [
        plot("Alerts a day", a_day, {"All alerts": alerts, "False alerts": false}),
        plot(
            "What is caught",
            Axis("Share of stays"),
            {"Sensitivity by stay": caught / max(case.sum(), 1), "PPV by stay": ppv},
        ),
    ]
