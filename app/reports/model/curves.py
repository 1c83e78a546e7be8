"""The plots of a risk model's report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.evaluation import Calibration, Outcomes, Ranking, alert_starts
from app.evaluation.arrays import Floats
from app.predictors.card import PpvBand
from app.reports.document import Axis, Dot, Line, Plot

POINTS = 150  # on a curve
LONGEST_WARNING = 48  # hours
BEDS = 20  # alert rates are told for a full ICU of this size


class PlottedScore(NamedTuple):
    """One score to plot, with its threshold and its line style."""

    values: Floats
    threshold: float
    style: str


def roc_and_precision(outcomes: Outcomes, scores: Mapping[str, PlottedScore]) -> list[Plot]:
    """Return the ROC and precision-recall plots, by hour."""
    roc, precision, highest = [Line("Chance", "guide", [0, 1], [0, 1])], [], 0.0
    for name, score in scores.items():
        false_rate, recall, ppv = Ranking(outcomes.positive, score.values).curves(POINTS)
        roc.append(Line(name, score.style, np.r_[0, false_rate, 1], np.r_[0, recall, 1]))
        # Steps, since a straight line between two of a score's levels would overstate it.
        precision.append(Line(name, score.style, np.r_[0, np.repeat(recall, 2)[:-1]], np.repeat(ppv, 2)))
        highest = max(highest, ppv[recall >= 0.03].max())
    chance = Line("Chance", "guide", [0, 1], [outcomes.positive.mean()] * 2)
    caught = "Hours near onset that are flagged"
    return [
        Plot("ROC curve", Axis("Other hours that are flagged"), Axis(caught), [*roc[1:], roc[0]]),
        Plot(
            "Precision and recall",
            Axis(caught),
            Axis("Flagged hours that are near onset", min(1.1 * highest, 1)),
            [*precision, chance],
        ),
    ]


def reliability(fit: Calibration) -> Plot:
    """Return the plot of stated against observed risk."""
    reach = max(max(it.predicted, it.observed.high or it.observed.value or 0) for it in fit.reliability)
    stated, observed = Axis("Risk stated", reach), Axis("Share that came true", reach)
    perfect = Line("Perfect calibration", "guide", stated.ticks, stated.ticks)
    dots = [Dot(it.predicted, it.observed) for it in fit.reliability]
    return Plot("Calibration, by tenth of the hours", stated, observed, [perfect], dots)


def ppv_by_band(bands: Sequence[PpvBand]) -> Plot:
    """Return the plot of PPV by an alert's first score."""
    numbers = range(1, len(bands) + 1)
    return Plot(
        "PPV, by decile of an alert's first score" if len(bands) == 10 else "PPV, by band of an alert's first score",
        Axis("From the lowest first scores to the highest", len(bands) + 0.6, "d", numbers),
        Axis("Alerts that the outcome followed", max(it.ppv.high or 0 for it in bands)),
        dots=[Dot(number, it.ppv) for number, it in zip(numbers, bands, strict=True)],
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
    """Return the plots of burden and of catch at every threshold."""
    stays, peak = outcomes.peaks(score.values, lead)
    case = outcomes.case[stays]
    highest = max(1.25 * score.threshold, float(np.quantile(np.nan_to_num(peak), 0.99)))
    axis = Axis("Threshold: the risk at which it alerts", min(highest, 1))
    thresholds = np.linspace(0, axis.ticks[-1], POINTS)[1:]

    starts = (alert_starts(outcomes.stay, outcomes.hour, score.values >= it) for it in thresholds)
    alerts, false = np.array([(it.sum(), it[~outcomes.case].sum()) for it in starts]).T * BEDS * 24 / len(outcomes)
    flagged = peak >= thresholds[:, None]
    count, caught = flagged.sum(axis=1), flagged[:, case].sum(axis=1)
    ppv = np.where(count >= 10, caught / np.maximum(count, 1), np.nan)

    def plot(title: str, y: Axis, curves: Mapping[str, Floats]) -> Plot:
        styles = ("model", "second")
        lines = [Line(name, style, thresholds, it) for (name, it), style in zip(curves.items(), styles, strict=True)]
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
