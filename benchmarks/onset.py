"""Checks the time-since-infection model on real patients.

python benchmarks/onset.py MIMIC_FOLDER

No open data has true times of infection. So the estimated onset is judged only on how steady it is, and the
paper's nearest neighbour against the charted time since suspicion. Prints Markdown.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from app.clinical.definitions import DEFAULT
from app.evaluation import Bootstrap
from app.evaluation.names import NEIGHBOUR, NULL
from app.predictors.onset.card import Accuracy
from app.predictors.storage import load_onset
from app.reports.document import markdown
from app.reports.model.cards import evaluation_report
from app.reports.model.onset_card import accuracy_table
from app.sources.files import FileSource
from app.terminology.lookup import Terminology
from app.training.onset.cases import SUSPICION, Hours, find_cases
from app.training.onset.evaluate import accuracy_of, evaluate, random_null
from app.training.onset.fit import fit

FOLDS = 5
SEED = 0


def cross_validated(hours: Hours, spacing: int) -> dict[str, Accuracy]:
    """Return the accuracy of matching each patient against a library built from the other folds."""
    points = hours.at_time_points
    guesses: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(points.patient), np.nan))
    for patients in np.array_split(np.random.default_rng(SEED).permutation(np.unique(points.patient)), FOLDS):
        library = fit(hours.select(~np.isin(hours.patient, patients)), spacing=spacing, coverage=0.9, seed=SEED).library
        rows = np.isin(points.patient, patients)
        queries = points.select(rows).queries_for(library)
        guesses[NEIGHBOUR][rows] = library.nearest(queries).hours
        guesses[NULL][rows] = library.nearest(random_null(queries, SEED)).hours
        guesses["Constant guess: the library's median"][rows] = np.median(library.hours)
    bootstrap = Bootstrap(points.patient)
    return {name: accuracy_of(bootstrap, guess - points.time_point, spacing) for name, guess in guesses.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mimic", type=Path, help="the MIMIC-IV demo on FHIR, unpacked")
    source = FileSource(parser.parse_args().mimic, Terminology(["mimic"]))
    model = load_onset()
    spacing = model.library.spacing
    cases = find_cases(map(source.chart, source.patient_ids()), SUSPICION, DEFAULT, spacing, model.library.range_hours)

    print("# The shipped library\n")
    print(evaluation_report(evaluate(model, cases, "the MIMIC-IV demo")))
    print(f"\n# A library of the same patients, dated from suspicion, in {FOLDS} folds by patient\n")
    print(markdown(accuracy_table(cross_validated(cases.hours, spacing), spacing)))


if __name__ == "__main__":
    main()
