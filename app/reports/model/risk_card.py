"""A risk model's card, written from the record that is saved with the model."""

from app.evaluation import Performance, wilson
from app.evaluation.names import BY_DEMOGRAPHICS
from app.predictors.card import Cohort, Evaluation, ModelCard, PpvBand
from app.predictors.model import Model
from app.reports.document import Block, ReportTable, Section
from app.reports.groups import SMALLEST_GROUP
from app.reports.model.source_attributes import UNRECORDED, CardContent, cohort_table, source_attributes

THRESHOLD_PURPOSES = {
    "budget": "for at most {:g} false alerts a patient-day",
    "sensitivity": "for a sensitivity of {:g}",
    "ppv": "for a PPV of {:g}",
    "corner": "as the point of the ROC curve nearest its corner",
    "utility": "for the best PhysioNet 2019 utility",
}


def card_of(model: Model) -> Section:
    """Return the model card as a document."""
    card, predictor = model.card, model.predictor
    performance = [performance_section(card.evaluation)] if card.evaluation else []
    bands = reportable_bands(card)
    if bands and card.grade != "simulated":
        rows = [
            {"From": f"{band.lowest:.4f}", "Alerts": band.alerts, "PPV by stay": f"{band.ppv:.0%}"} for band in bands
        ]
        performance.append(Section("PPV by an alert's first score", [about_ppv_bands(card), ReportTable(rows)]))
    by_group = card.evaluation and BY_DEMOGRAPHICS in card.evaluation.tables
    content = CardContent(
        title=predictor.title,
        method=predictor.method,
        output=f"A prediction: the probability of {card.outcome} within {predictor.horizon:g} h",
        use=f"To prompt an earlier review of {card.population} who may be heading for {card.outcome}",
        inputs=list(predictor.feature_groups()),
        training={
            "Trained on": f"{card.data}: {describe_cohort(card.trained_on)}",
            "Started from": started_from(card),
            "Alerts at": alerts_at(card),
        },
        performance=performance,
        fairness="Performance is given below by age, sex, race and unit, where the source records them."
        if by_group
        else f"Performance by age, sex, race and unit is {UNRECORDED}; `evaluate` gives it.",
        promotion="A site's new version must pass the promotion gate on later patients, or have a recorded override.",
        elsewhere=_elsewhere(model),
    )
    return source_attributes(card, content)


def _elsewhere(model: Model) -> list[Block]:
    card, stated = model.card, model.ppv
    if not card.elsewhere:
        return []
    rows = []
    for counts in card.elsewhere:
        right, flagged = counts.at(card.threshold)
        rows.append(
            {
                "Hospital": counts.place,
                "Stays": f"{counts.stays:,}",
                f"With {counts.outcome}": f"{counts.cases:,}",
                "Alerted in time": f"{flagged:,}",
                "PPV by stay": f"{wilson(right, flagged):.0%}",
            }
        )
    blocks: list[Block] = [
        "By stay, at hospitals that it did not learn from, with Wilson intervals.",
        ReportTable(rows),
    ]
    if stated and stated.basis == "elsewhere":
        blocks.append(f"Until your hospital has outcomes of its own, an alert states a PPV of {stated.overall:.0%}.")
    return blocks


def started_from(card: ModelCard) -> str:
    """Say which model this one was adapted from, if any."""
    parent = card.parent
    if parent is None:
        return f"Nothing: trained anew. {card.advice}".strip()
    how = "recalibrated" if card.adaptation == "recalibrate" else "trained further"
    return f"Version {parent.version} (grade `{parent.grade}`), {how}. It came from {parent.data}. {card.advice}"


def alerts_at(card: ModelCard) -> str:
    """Say what the threshold is, and how it was chosen."""
    rule = card.threshold_rule
    why = f", chosen on out-of-fold scores {THRESHOLD_PURPOSES[rule.kind].format(rule.target)}" if rule else ""
    return f"A probability of {card.threshold:.4f}{why}"


def reportable_bands(card: ModelCard) -> list[PpvBand]:
    """Return the bands of scores that hold enough alerts for their PPV to be shown."""
    return [band for band in card.ppv_bands if band.alerts >= SMALLEST_GROUP]


def about_ppv_bands(card: ModelCard) -> str:
    """Say what the PPV of a band of scores means."""
    return (
        f"How often {card.outcome} followed later in the stay, among {card.population}. From out-of-fold scores of "
        "the training patients, with Wilson intervals."
    )


def describe_cohort(cohort: Cohort) -> str:
    """Say how large a cohort is."""
    return f"{cohort.stays:,} stays ({cohort.cases:,} with the outcome), {cohort.rows:,} hours"


def performance_section(evaluation: Evaluation) -> Section:
    """Return the section with every figure of an evaluation."""
    scores = {"Model": evaluation.model, **evaluation.comparators}
    ahead = f"at least {evaluation.model.lead:g} h " if evaluation.model.lead else ""
    simulated = " (simulated)" if evaluation.simulated else ""
    blocks: list[Block] = [
        f"On {evaluation.data}: {describe_cohort(evaluation.cohort)}. The outcome is {evaluation.outcome}. "
        f"Intervals are 95%, bootstrapped by patient. A stay counts as flagged if it alerts {ahead}before onset. "
        f"The model abstained in {evaluation.model.abstained:.1%} of hours.",
        *([cohort_table(evaluation.cohort_table)] if evaluation.cohort_table else []),
        ReportTable([{"Score": name, **_discrimination_cells(performance)} for name, performance in scores.items()]),
        ReportTable([{"Score": name, **_alerting_cells(performance)} for name, performance in scores.items()]),
    ]
    if evaluation.ppv_bound is not None:
        blocks.append(
            f"With 95% confidence (one-sided), the model's PPV is at least {int(evaluation.ppv_bound * 100)}%."
        )
    if fit := evaluation.model.calibration:
        blocks.append(
            f"Calibration: slope {fit.slope:.2f}, observed over expected {fit.observed_over_expected:.2f}, "
            f"Brier score {fit.brier:.4f}."
        )
    importance = [
        {"Input": name, "AUROC lost when shuffled": str(loss)} for name, loss in evaluation.importance.items()
    ]
    tables = evaluation.tables | ({"Permutation importance": importance} if importance else {})
    blocks += [Section(f"{title}{simulated}", [ReportTable(rows)]) for title, rows in tables.items()]
    return Section(f"Performance{simulated}", blocks)


def _discrimination_cells(performance: Performance) -> dict[str, str]:
    return {
        "AUROC by hour": f"{performance.auroc_by_hour:.3f}",
        "within bands of stay hour": f"{performance.auroc_within_bands:.3f}",
        "AUPRC by hour": f"{performance.auprc_by_hour:.3f}",
        "AUROC by stay": f"{performance.auroc_by_stay:.3f}",
        "AUPRC by stay": f"{performance.auprc_by_stay:.3f}",
    }


def _alerting_cells(performance: Performance) -> dict[str, str]:
    alerting = performance.alerting
    return {
        "Threshold": f"{performance.threshold:.3g}",
        "Sensitivity by stay": f"{alerting.sensitivity:.0%}",
        "Specificity by stay": f"{alerting.specificity:.0%}",
        "PPV by stay": f"{alerting.ppv:.0%}",
        "Odds ratio": f"{alerting.diagnostic_odds_ratio:.1f}",
        "Median warning, h": f"{alerting.median_warning_hours:.0f}",
        "False alerts a patient-day": f"{alerting.false_alerts_per_day:.2f}",
    }
