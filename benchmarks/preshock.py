"""The pre-shock paper's analyses that a model card does not hold. See docs/methods/preshock.md.

python benchmarks/preshock.py learners PHYSIONET_2012
python benchmarks/preshock.py odds PHYSIONET_2012
python benchmarks/preshock.py stability MIMIC_FHIR
"""

from dataclasses import replace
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
from app.sources.files import FileSource
from app.terminology.lookup import Terminology
from app.training.cohort import build_rows
from app.training.fitting import out_of_fold
from app.training.rows import Rows
from app.training.train import split

SEED = 0
Row = dict[str, Any]
cli = typer.Typer(help=__doc__)


def read(folder: Path) -> list[Chart]:
    source = FileSource(folder, Terminology())
    return [source.chart(patient) for patient in source.patient_ids()]


def read_icu(folder: Path) -> list[Chart]:
    """Without the admissions that never reached an ICU."""
    charts = []
    for chart in read(folder):
        admissions = {it.admission for it in chart.encounters if it.kind == "icu"}
        charts.append(replace(chart, encounters=[it for it in chart.encounters if it.admission in admissions]))
    return charts


def grid_of(charts: list[Chart]) -> tuple[Grid, Bootstrap]:
    grid = Grid([stay for chart in charts for stay in all_stays(chart)])
    _, patient = np.unique([stay.chart.patient.id for stay in grid.stays], return_inverse=True)
    return grid, Bootstrap(patient[grid.stay])


def unseen_scores(predictor: Predictor, charts: list[Chart]) -> tuple[Rows, Floats]:
    """Out of fold, among the training patients: the fifth that is set aside has no part in any choice."""
    rows, _ = split(build_rows(predictor, charts), SEED)
    return rows, out_of_fold(predictor, rows, SEED, progress=lambda step: None)


def at_nearest_corner(outcomes: Outcomes, score: Floats, lead: float) -> Row:
    threshold = nearest_corner_threshold(outcomes, score, lead)
    assert threshold is not None
    it = evaluate(outcomes, score, threshold, probabilities=False, lead=lead).alerting
    return {
        "Sensitivity": f"{it.sensitivity:.2f}",
        "Specificity": f"{it.specificity:.2f}",
        "PPV": f"{it.ppv:.2f}",
        "Median warning, h": f"{it.median_warning_hours:.0f}",
    }


@cli.command()
def learners(physionet_2012: Path) -> None:
    """Each learner on each set of inputs, by stay."""
    charts, ranking, alerting = read(physionet_2012), [], []
    for inputs in ("paper", "extended"):
        for learner in ("glm", "xgboost", "gru", "cox"):
            rows, score = unseen_scores(PREDICTOR(learner=learner, inputs=inputs), charts)
            outcomes, tested = rows.outcomes, rows.subgroups["Stays with a lactate"]
            name = {"Inputs": inputs, "Learner": learner}
            ranking.append(
                name
                | {f"AUROC, {lead} h ahead": auroc(outcomes, score, by="stay", lead=lead) for lead in (2, 1)}
                | {"With a lactate, 2 h ahead": auroc(outcomes.select(tested), score[tested], by="stay", lead=2)}
            )
            alerting.append(name | at_nearest_corner(outcomes, score, PREDICTOR.lead))
    print(rows.summary, markdown_table(ranking), markdown_table(alerting), sep="\n\n")


@cli.command()
def odds(physionet_2012: Path) -> None:
    """The lasso chooses among the paper's candidates, and the patients set aside give the odds ratios."""
    predictor = PREDICTOR(learner="glm", inputs="paper")
    learning, held_out = split(build_rows(predictor, read(physionet_2012)), SEED)
    predictor.fit(learning.features, learning.outcomes, SEED)
    held_out = held_out.select(held_out.scorable)
    print(*map(markdown_table, predictor.findings(held_out.features, held_out.outcomes).values()))


@cli.command()
def stability(mimic_fhir: Path) -> None:
    """How often each definition changes its mind. Sepsis-2 is given the default Sepsis-3's suspected infection."""
    grid, bootstrap = grid_of(read_icu(mimic_fhir))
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
                f"Mean hours in {words}": f"{bootstrap.ratio(state == it, entered & (state == it), rows):.1f}"
                for words, it in states.items()
            }
        )
    print(f"{first.sum()} ICU stays with a suspected infection", markdown_table(figures), sep="\n\n")


if __name__ == "__main__":
    cli()
