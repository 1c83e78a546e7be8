"""InSight's analyses that its model card does not hold. See docs/methods/insight.md.

python benchmarks/insight.py PHYSIONET_2019 MIMIC_FHIR
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from preshock import SEED, Row, alerting_hours, judged, read, read_icu, unseen_scores

from app.chart.chart import Chart
from app.evaluation import auroc_at_lead, auroc_difference
from app.predictors.insight import PREDICTOR
from app.predictors.model import Model
from app.predictors.storage import load_model
from app.reports.document import markdown_table
from app.training.evaluate import LEADS
from app.training.splitting import HELD_OUT

COMPARATORS = ("MEWS", "SIRS", "SAPS II")


def gains(model: Model, charts: list[Chart]) -> Iterator[Row]:
    """Paired, on the patients set aside."""
    rows, scores = judged(model, charts)
    unseen = rows.fold(HELD_OUT, SEED) == 0
    outcomes, risk = rows.outcomes.select(unseen), scores["insight"][unseen]
    for name in COMPARATORS:
        yield {"AUROC gained over": name} | {
            f"{lead} h": f"{auroc_difference(outcomes, risk, scores[name][unseen], by='lead', lead=lead):.2f}"
            for lead in LEADS
        }


def levels(charts: list[Chart]) -> Iterator[Row]:
    for level in ("latest", "mean"):
        rows, score = unseen_scores(PREDICTOR(level=level), charts)
        yield {"Level": level} | {f"{lead} h": auroc_at_lead(rows.outcomes, score, lead) for lead in (0, 2, 4)}


def against_septic_shock(model: Model, charts: list[Chart]) -> Iterator[Row]:
    for label in ("sepsis3", "paper"):
        model.predictor.options["label"] = label
        rows, scores = judged(model, charts)
        outcomes, drinking = rows.outcomes, rows.subgroups["Alcohol use disorder"]
        print(label, rows.summary, f"{len(np.unique(outcomes.stay[drinking]))} stays with alcohol use disorder")
        for name in ("insight", *COMPARATORS):
            yield {"Label": label, "Score": name} | {
                f"{lead} h": f"{auroc_at_lead(outcomes, scores[name], lead):.2f}" for lead in (0, 2, 4)
            }


def main(physionet_2019: Path, mimic_fhir: Path) -> None:
    model, training, mimic = load_model("insight"), read(physionet_2019), read_icu(mimic_fhir)
    for figures in (
        gains(model, training),
        levels(training),
        alerting_hours(model, training, mimic),
        against_septic_shock(model, mimic),
    ):
        print(markdown_table(figures), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
