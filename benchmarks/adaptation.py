"""Compares the ways to adapt hospital A's sepsis model to hospital B, by how many of B's stays each is given.

    python benchmarks/adaptation.py PHYSIONET_2019_FOLDER

Each size is drawn several times. An interval is of the mean over those draws, bootstrapped by the patients judged on.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.chart.arrays import Floats
from app.errors import ModelError
from app.evaluation import Bootstrap, Outcomes, Ranking, alert_starts
from app.evaluation.calibration import calibration
from app.predictors.model import Model, calibrated
from app.predictors.sepsis import SepsisPredictor
from app.reports.document import markdown_table
from app.sources.physionet import read_2019
from app.training.adaptation import recommended_adaptation
from app.training.cohort import build_rows
from app.training.fitting import learn
from app.training.rows import Rows
from app.training.threshold import choose_threshold, default_rule
from app.training.train import train

SIZES = (200, 500, 1000, 5000)
ADAPTATIONS = ("recalibrate", "continue", "new")
Scores = tuple[Floats, float]  # probabilities, and the threshold


def rows_of(folder: Path) -> Rows:
    """Return the sepsis model's rows for one hospital's records."""
    return build_rows(SepsisPredictor(), map(read_2019, sorted(folder.glob("*.psv"))))


def samples(pool: Rows, size: int, draws: int) -> Iterator[Rows]:
    """Yield `draws` random samples of `size` stays."""
    stays = np.unique(pool.outcomes.stay)
    for draw in range(draws):
        chosen = np.random.default_rng([size, draw]).choice(stays, size, replace=False)
        yield pool.select(np.isin(pool.outcomes.stay, chosen) & pool.scorable)


def adapted(adaptation: str, parent: Model, sample: Rows, held_out: Rows) -> Scores:
    """Adapt as `train` does, but with no refusal for too few events, and no fifth set aside."""
    fitted = learn(adaptation, SepsisPredictor(), None if adaptation == "new" else parent, sample, 0, lambda step: None)
    try:
        threshold = choose_threshold(default_rule(fitted.predictor), sample.outcomes, fitted.probability)
    except ModelError:
        threshold = np.nan  # so few rows that the trees give nearly all of them one score
    return calibrated(fitted.predictor.predict(held_out.features), fitted.calibration), threshold


def figures(outcomes: Outcomes, draws: list[Scores], unchanged: Floats) -> dict[str, str]:
    """Return the mean figures over the draws, and their gain over the unchanged model."""
    bootstrap, positive, well = Bootstrap(outcomes.patient), outcomes.positive, ~outcomes.case
    before, rankings = Ranking(positive, unchanged), [Ranking(positive, score) for score, _ in draws]

    def areas_and_gains(weight: Floats) -> Floats:
        areas = np.mean([ranking.areas(weight) for ranking in rankings], axis=0)
        return np.concatenate([areas, areas - before.areas(weight)])

    auroc, auprc, auroc_gain, auprc_gain = bootstrap.estimates(areas_and_gains)
    starts = [alert_starts(outcomes.stay, outcomes.hour, score >= limit) & well for score, limit in draws]
    alerts = np.mean(starts, axis=0)
    mean_probability = np.mean([score for score, _ in draws], axis=0)
    no_intervals = Bootstrap(outcomes.patient, replicates=0)
    slopes = [calibration(outcomes, score, no_intervals).slope.value or np.nan for score, _ in draws]
    unset = any(np.isnan(limit) for _, limit in draws)
    return {
        "AUROC": f"{auroc:.3f}",
        "AUROC gain": f"{auroc_gain:+.3f}",
        "AUPRC": f"{auprc:.3f}",
        "AUPRC gain": f"{auprc_gain:+.3f}",
        "Observed over expected": f"{bootstrap.ratio(positive, mean_probability):.2f}",
        "Slope, each draw": ", ".join(f"{slope:.2f}" for slope in slopes),
        "False alerts a day": "no threshold fits" if unset else f"{bootstrap.ratio(alerts, well / 24):.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()

    parent = train(SepsisPredictor(), rows_of(options.folder / "training_setA"), data="hospital A", population="")
    hospital_b = rows_of(options.folder / "training_setB")
    in_pool = hospital_b.fold(2, seed=7) == 0
    pool, held_out = hospital_b.select(in_pool), hospital_b.select(~in_pool & hospital_b.scorable)
    print(f"Learned at A from {parent.card.trained_on}.\nJudged at B on {held_out.summary}.\n", flush=True)

    unchanged = parent.probability(held_out.features)
    table = [{"Stays": "0", "Events": "", "Adaptation": "unchanged"}]
    table[0] |= figures(held_out.outcomes, [(unchanged, parent.card.threshold)], unchanged)
    for size in SIZES:
        drawn = list(samples(pool, size, options.draws))
        events = round(np.mean([sample.summary.cases for sample in drawn]))
        for adaptation in ADAPTATIONS:
            recommended = adaptation == recommended_adaptation(events, can_continue=True)
            name = f"**{adaptation}**" if recommended else adaptation
            scores = [adapted(adaptation, parent, sample, held_out) for sample in drawn]
            table.append({"Stays": f"{size:,}", "Events": f"{events}", "Adaptation": name})
            table[-1] |= figures(held_out.outcomes, scores, unchanged)
    print(markdown_table(table))


if __name__ == "__main__":
    main()
