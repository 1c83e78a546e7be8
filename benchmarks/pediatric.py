"""Method check: the pediatric model's two learners on real adults, since no open pediatric ICU series was found.

    python benchmarks/pediatric.py PHYSIONET_2019_FOLDER [--stays N] [--seed N]

A fifth of a random sample of stays is set aside. Only the hours before onset are learned from and judged.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.chart.arrays import Floats
from app.evaluation import Outcomes, auroc, auroc_difference
from app.predictors.pediatric import PREDICTOR
from app.reports.document import markdown_table
from app.reports.model.risk_card import describe_cohort
from app.sources.files import FileSource
from app.terminology.lookup import Terminology
from app.training.cohort import build_rows
from app.training.train import split


def aurocs(outcomes: Outcomes, score: Floats) -> dict[str, str]:
    """Return a score's AUROC by hour, in three views."""
    return {
        "Onset within 12 h": str(auroc(outcomes, score)),
        "The same, within bands of stay hour": str(auroc(outcomes, score, by="band")),
        "Onset within 24 h": str(auroc(replace(outcomes, horizon=24), score)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("physionet2019", type=Path, help="holds a .psv for each stay")
    parser.add_argument("--stays", type=int, default=16_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    source = FileSource(options.physionet2019, Terminology())
    sample = np.random.default_rng(options.seed).permutation(source.patient_ids())[: options.stays]
    learning, held_out = split(build_rows(PREDICTOR(adults=True), map(source.chart, sample)), options.seed)
    held_out = held_out.select(held_out.scorable)
    print(f"Learned from {describe_cohort(learning.summary)}\nJudged on {describe_cohort(held_out.summary)}\n")

    scores = {}
    for name, learner in {"Balanced forest": "forest", "Spline logistic regression": "logistic"}.items():
        predictor = PREDICTOR(adults=True, learner=learner)
        predictor.fit(learning.features, learning.outcomes, options.seed)
        scores[name] = predictor.predict(held_out.features)
    forest, logistic = scores.values()
    scores["SIRS reference marker"] = predictor.sirs_marker(held_out.features)
    scores |= {name: held_out.comparators[name][0] for name in ("SIRS", "MEWS", "Clock only")}
    print(markdown_table({"AUROC by hour": name} | aurocs(held_out.outcomes, score) for name, score in scores.items()))
    print(f"\nForest less logistic, onset within 12 h: {auroc_difference(held_out.outcomes, forest, logistic)}")


if __name__ == "__main__":
    main()
