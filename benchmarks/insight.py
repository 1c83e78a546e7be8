"""Judges the shipped InSight model against true septic shock, beside the bedside scores. See docs/methods/insight.md.

python benchmarks/insight.py MIMIC_FHIR
"""

from pathlib import Path

import typer

from app.evaluation import auroc_at_lead
from app.predictors.storage import load_model
from app.reports.document import markdown_table
from app.reports.model.risk_card import describe_cohort
from app.training.cohort import build_rows
from benchmarks.icu_charts import read_icu_charts

COMPARATORS = ("MEWS", "SIRS", "SAPS II")
LEADS = (0, 2, 4)  # hours before onset


def main(mimic_fhir: Path) -> None:
    """Print each score's AUROC at each lead, for Sepsis-3 shock and for the paper's definition."""
    model, charts = load_model("insight"), read_icu_charts(mimic_fhir)
    for label in ("sepsis3", "paper"):
        rows = build_rows(type(model.predictor)(**model.card.options | {"label": label}), charts)
        scores = {"InSight": rows.probability(model)} | {name: rows.comparators[name][0] for name in COMPARATORS}
        table = markdown_table(
            {"AUROC": name} | {f"{lead} h before": f"{auroc_at_lead(rows.outcomes, score, lead):.2f}" for lead in LEADS}
            for name, score in scores.items()
        )
        print(f"## {rows.outcome}: {describe_cohort(rows.summary)}\n\n{table}\n")


if __name__ == "__main__":
    typer.run(main)
