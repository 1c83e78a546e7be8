"""The report of a risk model."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats
from app.evaluation import Outcomes, Performance, evaluate
from app.evaluation.names import BY_DEMOGRAPHICS, BY_METHOD, CLOCK, CLOCK_ALERTS_AFTER
from app.predictors.card import Evaluation
from app.predictors.model import Model
from app.reports.document import Bars, Facts, Headline, Plots, ReportTable, Section
from app.reports.groups import SMALLEST_GROUP
from app.reports.model import curves
from app.reports.model.curves import PlottedScore
from app.reports.model.findings import CURRENT_MODEL, THIS_MODEL, findings
from app.reports.model.outline import which_patients, write_report
from app.reports.model.risk_card import (
    about_ppv_bands,
    alerts_at,
    card_of,
    describe_cohort,
    reportable_bands,
    started_from,
)
from app.terminology.catalog import MEASUREMENTS

STYLE_OF_COMPARATOR = {"NEWS2": "second", "SIRS": "third", "SIRS by the 2005 rule": "third", CLOCK: "clock"}
MOST_DRIVERS = 10


class HeldOutScores(NamedTuple):
    """The outcomes of the held-out hours, and every score to plot for them."""

    outcomes: Outcomes
    probability: Floats
    current: Floats | None  # the probabilities of the model that this one would replace
    comparators: Mapping[str, tuple[Floats, float]]  # each one's score and threshold


def write_risk_report(folder: Path, model: Model, held_out: HeldOutScores, current: Model | None) -> None:
    """Write report.html, with the current model beside this one where it could score the same patients."""
    card, evaluation, outcomes = model.card, model.card.evaluation, held_out.outcomes
    assert evaluation
    scores = {THIS_MODEL: PlottedScore(held_out.probability, card.threshold, "model")}
    figures = {THIS_MODEL: evaluation.model}
    if current and held_out.current is not None and not np.isnan(held_out.current).all():
        scores[CURRENT_MODEL] = PlottedScore(held_out.current, current.card.threshold, "current")
        figures[CURRENT_MODEL] = evaluate(
            outcomes, held_out.current, current.card.threshold, probabilities=False, lead=model.predictor.lead
        )
    for name, style in STYLE_OF_COMPARATOR.items():
        if name in evaluation.comparators:
            scores[name] = PlottedScore(*held_out.comparators[name], style)
            figures[name] = evaluation.comparators[name]

    provenance = {"Started from": started_from(card), "Alerts at": alerts_at(card)}
    if current:
        provenance["Current model"] = f"Version {current.card.version} (grade `{current.card.grade}`)"
    alerting = evaluation.model.alerting
    write_report(
        folder,
        card,
        title=model.predictor.title,
        purpose=f"Each hour it estimates the chance of {card.outcome} within {model.predictor.horizon:g} h, and it "
        f"flags a stay when that reaches {card.threshold:.1%}.",
        judged_on=f"{evaluation.data}: {describe_cohort(evaluation.cohort)}",
        headlines=[
            Headline(alerting.sensitivity, ".0%", "of stays with the outcome are flagged in time"),
            Headline(alerting.ppv, ".0%", "of flagged stays go on to have it"),
            Headline(alerting.median_warning_hours, ".0f", "from first alert to onset, at the median", " h"),
            Headline(alerting.false_alerts_per_day, ".2f", "false alerts a patient-day, in stays without it"),
        ],
        findings=list(findings(card, evaluation, outcomes, scores, current.card if current else None)),
        questions=[
            which_patients(card, Facts(provenance)),
            *_performance(model, evaluation, outcomes, scores, figures),
            *_groups_and_drivers(evaluation),
        ],
        appendix=card_of(model),
    )


def _performance(
    model: Model,
    evaluation: Evaluation,
    outcomes: Outcomes,
    scores: Mapping[str, PlottedScore],
    figures: Mapping[str, Performance],
) -> Iterator[Section]:
    card, predictor, fit = model.card, model.predictor, evaluation.model.calibration
    if not outcomes.positive.any() or not outcomes.in_time(predictor.lead).any() or not fit or not fit.reliability:
        yield Section("How does it do?", ["The patients set aside hold no event to judge it by. Add patients."])
        return
    yield Section(
        "Does it beat what we have?",
        [
            f"Each curve shows a score at every possible threshold, and higher is better. An hour is near onset from "
            f"{predictor.horizon:g} h before it. AUROC and AUPRC are the areas under the two curves; AUPRC is the "
            "sterner test when the outcome is rare. The clock rule knows only how long the patient has stayed: where "
            "it does well, so can a model that has learned nothing about illness.",
            Plots(curves.roc_and_precision(outcomes, scores)),
            ReportTable([_comparison_row(name, performance) for name, performance in figures.items()]),
            f"The last three columns are at each score's own threshold; the clock's is {CLOCK_ALERTS_AFTER} h. PPV is "
            "the share of flagged stays that have the outcome. False alerts are in patients who never do.",
        ],
    )
    bands = reportable_bands(card)
    yield Section(
        "Can its numbers be believed?",
        [
            "A stated risk should come true that often, which puts the dots on the diagonal. The slope is "
            f"{fit.slope:.2f} and observed over expected is {fit.observed_over_expected:.2f}; both are ideally 1.",
            Plots([curves.reliability(fit), *([curves.ppv_by_band(bands)] if bands else [])]),
            f"The second plot is the PPV that goes with an alert. {about_ppv_bands(card)}"
            if bands
            else "There are too few alerts to give each a PPV.",
        ],
    )
    yield Section(
        "How early does it warn?",
        [
            "The share of cases already flagged so many hours before onset. A score that flags most patients looks "
            "early too, so read this beside the false alerts above. A flag days ahead marks a sick patient more than "
            "it foresees an event.",
            Plots([curves.warning_time(outcomes, scores, predictor.lead)]),
        ],
    )
    yield Section(
        "What would another threshold cost?",
        [
            "A lower threshold catches more cases and interrupts more often. A patient alerts again only after 24 h "
            "below it, so at the very lowest thresholds one endless alert counts once. To move it, train again with "
            "`--threshold`.",
            Plots(curves.against_threshold(outcomes, scores[THIS_MODEL], predictor.lead)),
        ],
    )


def _comparison_row(name: str, performance: Performance) -> dict[str, str]:
    return {
        "Score": name,
        "AUROC by hour": f"{performance.auroc_by_hour:.3f}",
        "AUPRC by hour": f"{performance.auprc_by_hour:.3f}",
        "Sensitivity by stay": f"{performance.alerting.sensitivity:.0%}",
        "PPV by stay": f"{performance.alerting.ppv:.0%}",
        "False alerts a patient-day": f"{performance.alerting.false_alerts_per_day:.2f}",
    }


def _groups_and_drivers(evaluation: Evaluation) -> Iterator[Section]:
    if groups := [row for title in (BY_DEMOGRAPHICS, BY_METHOD) for row in evaluation.tables.get(title, [])]:
        yield Section(
            "Does it work for everyone?",
            [
                "Look for a group whose interval lies wholly below the others'. PPV also falls wherever the outcome is "
                f"rarer. A group with under {SMALLEST_GROUP} cases has no figures, and the counts beside it are "
                "rounded.",
                ReportTable(groups),
            ],
        )
    drivers = {
        MEASUREMENTS[name].label if name in MEASUREMENTS else name.replace("_", " ").capitalize(): loss
        for name, loss in list(evaluation.importance.items())[:MOST_DRIVERS]
    }
    if drivers:
        yield Section(
            "What drives it?",
            [
                "How much worse it does when one input is shuffled among the hours. This shows what it leans on, not "
                "what causes illness: a result may matter only because someone thought to order it.",
                Bars("AUROC lost when shuffled", drivers, ".3f"),
            ],
        )
