"""A model's card and an evaluation as Markdown, written from the run's own records."""

from collections.abc import Iterable, Mapping
from typing import Any

from app.metrics import Performance
from app.predictors.card import Cohort, Evaluation
from app.predictors.model import Model

GRADES = {
    "site": "trained on this hospital's patients",
    "public": "trained on real, public patients and the true outcome",
    "proxy": "trained on real, public patients and a stand-in outcome",
    "simulated": "trained on simulated patients and not validated: it raises no card and gives no PPV",
}


def table(rows: Iterable[Mapping[str, Any]]) -> str:
    rows = list(rows)
    columns = list({column: None for row in rows for column in row})
    lines = [columns, ["---"] * len(columns), *([str(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def model_card(model: Model) -> str:
    card, predictor = model.card, model.predictor
    facts = {
        "Grade": f"`{card.grade}`: {GRADES[card.grade]}",
        "Predicts": f"{card.outcome}, within {predictor.horizon:g} h",
        "Trained on": f"{card.data}: {_size(card.trained_on)}",
        "Alerts at": f"a probability of {card.threshold:.4f}",
        "Version, seed, options": f"{card.version}, {card.seed}, {card.options or 'none'}",
    }
    parts = [
        f"# {predictor.title}: model card",
        predictor.method,
        "\n".join(f"- **{k}:** {v}" for k, v in facts.items()),
    ]
    if card.evaluation:
        parts.append(evaluation_report(card.evaluation))
    if card.grade != "simulated" and card.ppv_bands:
        parts += [
            "## PPV by an alert's first score",
            f"How often {card.outcome} followed later in the stay, among {card.population}. From out-of-fold scores of "
            "the training patients, with Wilson intervals.",
            table({"From": f"{it.lowest:.4f}", "Alerts": it.alerts, "PPV": f"{it.ppv:.2f}"} for it in card.ppv_bands),
        ]
    return "\n\n".join(parts) + "\n"


def evaluation_report(it: Evaluation) -> str:
    scores = {"Model": it.model, **it.comparators}
    ahead = f"at least {it.model.lead:g} h " if it.model.lead else ""
    simulated = " (simulated)" if it.simulated else ""
    parts = [
        f"## Performance{simulated}",
        f"On {it.data}: {_size(it.cohort)}. The outcome is {it.outcome}. Intervals are 95%, bootstrapped by patient. "
        f"A stay counts as flagged if it alerts {ahead}before onset. The model abstained in "
        f"{it.model.abstained:.1%} of hours.",
        table({"Score": name, **_ranking(each)} for name, each in scores.items()),
        table({"Score": name, **_alerting(each)} for name, each in scores.items()),
    ]
    if fit := it.model.calibration:
        parts.append(
            f"Calibration: slope {fit.slope:.2f}, observed over expected {fit.observed_over_expected:.2f}, "
            f"Brier score {fit.brier:.4f}."
        )
    for title, rows in it.tables.items():
        parts += [f"### {title}{simulated}", table(rows)]
    return "\n\n".join(parts)


def _size(cohort: Cohort) -> str:
    return f"{cohort.stays:,} stays ({cohort.cases:,} with the outcome), {cohort.rows:,} hours"


def _ranking(it: Performance) -> dict[str, str]:
    return {
        "AUROC by hour": f"{it.auroc_by_hour:.3f}",
        "within bands of stay hour": f"{it.auroc_within_bands:.3f}",
        "AUPRC by hour": f"{it.auprc_by_hour:.3f}",
        "AUROC by stay": f"{it.auroc_by_stay:.3f}",
        "AUPRC by stay": f"{it.auprc_by_stay:.3f}",
    }


def _alerting(performance: Performance) -> dict[str, str]:
    it = performance.alerting
    return {
        "Threshold": f"{performance.threshold:.3g}",
        "Sensitivity": f"{it.sensitivity:.2f}",
        "Specificity": f"{it.specificity:.2f}",
        "PPV": f"{it.ppv:.2f}",
        "Odds ratio": f"{it.diagnostic_odds_ratio:.1f}",
        "Median warning, h": f"{it.median_warning_hours:.0f}",
        "False alerts a day": f"{it.false_alerts_per_day:.3f}",
    }
