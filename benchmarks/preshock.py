"""The pre-shock paper's analyses that a model card does not hold. See docs/methods/preshock.md.

python benchmarks/preshock.py learners PHYSIONET_2012
python benchmarks/preshock.py odds PHYSIONET_2012
python benchmarks/preshock.py stability MIMIC_FHIR
"""

from pathlib import Path
from typing import Any

import numpy as np
import typer

from app.chart.arrays import Floats
from app.chart.chart import Chart
from app.chart.grid import Grid
from app.chart.stays import all_stays
from app.clinical.course import Course
from app.clinical.definitions import DEFINITIONS
from app.clinical.sepsis2 import sepsis2_states
from app.clinical.sepsis3 import State
from app.evaluation import Bootstrap, Outcomes, auroc, evaluate, nearest_corner_threshold
from app.evaluation.outcomes import run_starts
from app.predictors.base import Predictor
from app.predictors.preshock import PREDICTOR
from app.reports.document import markdown_table
from app.training.cohort import build_rows
from app.training.fitting import out_of_fold
from app.training.rows import Rows
from app.training.train import split
from benchmarks.icu_charts import read_icu_charts

SEED = 0
Row = dict[str, Any]
main = typer.Typer(help=__doc__)


def grid_of(charts: list[Chart]) -> tuple[Grid, Bootstrap]:
    """Return the grid of every stay, and a bootstrap of its rows by patient."""
    grid = Grid([stay for chart in charts for stay in all_stays(chart)])
    _, patient = np.unique([stay.chart.patient.id for stay in grid.stays], return_inverse=True)
    return grid, Bootstrap(patient[grid.stay])


def out_of_fold_scores(predictor: Predictor, charts: list[Chart]) -> tuple[Rows, Floats]:
    """Return the training patients' rows and out-of-fold scores. The held-out fifth has no part in any choice."""
    rows, _ = split(build_rows(predictor, charts), SEED)
    return rows, out_of_fold(predictor, rows, SEED, progress=lambda step: None)


def at_nearest_corner(outcomes: Outcomes, score: Floats, lead: float) -> Row:
    """Return the alerting figures at the point of the ROC curve nearest its corner, as the paper does."""
    threshold = nearest_corner_threshold(outcomes, score, lead)
    assert threshold is not None
    alerting = evaluate(outcomes, score, threshold, probabilities=False, lead=lead).alerting
    return {
        "Sensitivity": f"{alerting.sensitivity:.2f}",
        "Specificity": f"{alerting.specificity:.2f}",
        "PPV": f"{alerting.ppv:.2f}",
        "Median warning, h": f"{alerting.median_warning_hours:.0f}",
    }


@main.command()
def learners(physionet_2012: Path) -> None:
    """Compare the four learners on both sets of inputs, by stay."""
    charts, ranking, alerting = read_icu_charts(physionet_2012), [], []
    for inputs in ("paper", "extended"):
        for learner in ("glm", "xgboost", "gru", "cox"):
            rows, score = out_of_fold_scores(PREDICTOR(learner=learner, inputs=inputs), charts)
            outcomes, tested = rows.outcomes, rows.subgroups["Stays with a lactate"]
            name = {"Inputs": inputs, "Learner": learner}
            ranking.append(
                name
                | {f"AUROC, {lead} h ahead": auroc(outcomes, score, by="stay", lead=lead) for lead in (2, 1)}
                | {"With a lactate, 2 h ahead": auroc(outcomes.select(tested), score[tested], by="stay", lead=2)}
            )
            alerting.append(name | at_nearest_corner(outcomes, score, PREDICTOR.lead))
    print(rows.summary, markdown_table(ranking), markdown_table(alerting), sep="\n\n")


@main.command()
def odds(physionet_2012: Path) -> None:
    """Print odds ratios, from the held-out patients, for the inputs that the lasso chooses among the paper's."""
    predictor = PREDICTOR(learner="glm", inputs="paper")
    learning, held_out = split(build_rows(predictor, read_icu_charts(physionet_2012)), SEED)
    predictor.fit(learning.features, learning.outcomes, SEED)
    held_out = held_out.select(held_out.scorable)
    print(*map(markdown_table, predictor.findings(held_out.features, held_out.outcomes).values()))


@main.command()
def stability(mimic_fhir: Path) -> None:
    """Count how often each definition's label changes in a stay. Sepsis-2 uses Sepsis-3's suspected infection."""
    grid, bootstrap = grid_of(read_icu_charts(mimic_fhir))
    course = Course(grid)
    infected = course.episodes.state >= State.SUSPECTED_INFECTION
    labels = {
        "Sepsis-2": sepsis2_states(course, infected),
        "Sepsis-3": course.episodes.state,
        "Sepsis-3, `liu`": Course(grid, DEFINITIONS["liu"]).episodes.state,
    }
    rows = np.flatnonzero(grid.in_stay & np.isin(grid.stay, grid.stay[infected & grid.in_stay]))
    first = np.isin(np.arange(len(rows)), run_starts(grid.stay[rows]))
    states = {"no sepsis": State.SUSPECTED_INFECTION, "sepsis": State.SEPSIS, "shock": State.SEPTIC_SHOCK}
    figures = []
    for name, label in labels.items():
        state = np.maximum(label[rows], State.SUSPECTED_INFECTION)
        entered = first | (state != np.roll(state, 1))
        figures.append(
            {"Definition": name, "Changes a stay": f"{bootstrap.ratio(entered & ~first, first, rows):.1f}"}
            | {
                f"Mean hours in {words}": f"{bootstrap.ratio(state == wanted, entered & (state == wanted), rows):.1f}"
                for words, wanted in states.items()
            }
        )
    print(f"{first.sum()} ICU stays with a suspected infection", markdown_table(figures), sep="\n\n")


if __name__ == "__main__":
    main()
