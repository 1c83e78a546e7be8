"""How well the sepsis model predicts on PhysioNet 2019's unseen stays. For other hospitals, see travel.py.

    python benchmarks/prediction.py PHYSIONET_2019_FOLDER [--only shipped utility stay-time]

Unseen stays are the fifth that `train` sets aside. Every threshold comes from out-of-fold scores of the other stays.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.chart.arrays import Floats
from app.evaluation import Bootstrap, Estimate, Outcomes, evaluate, physionet_utility, wilson
from app.evaluation.names import CLOCK
from app.predictors.model import Model, calibrated
from app.predictors.storage import load_model, predictor_for
from app.reports.document import markdown_table
from app.reports.model.risk_card import describe_cohort
from app.sources.physionet import read_2019
from app.training.cohort import build_rows
from app.training.fitting import learn
from app.training.rows import Rows
from app.training.threshold import choose_threshold, default_rule, parse_rule
from app.training.train import split

PARTS = ("shipped", "utility", "stay-time")
Line = dict[str, str]


def figures(outcomes: Outcomes, probability: Floats, threshold: float) -> Line:
    it, alert = evaluate(outcomes, probability, threshold, probabilities=True), probability >= threshold
    assert it.calibration
    late = ~outcomes.case & (outcomes.hour > 48)
    return {
        "AUROC within bands": f"{it.auroc_within_bands:.3f}",
        "AUROC by hour": f"{it.auroc_by_hour:.3f}",
        "Utility": f"{physionet_utility(outcomes, alert):.3f}",
        "Flagged before onset": f"{it.alerting.sensitivity:.2f}",
        "False alerts a day": f"{it.alerting.false_alerts_per_day:.3f}",
        "Alerting hours after day 2, no sepsis": f"{Bootstrap(outcomes.patient).ratio(alert & late, late):.1%}",
        "Calibration slope": f"{it.calibration.slope:.2f}",
        "Observed over expected": f"{it.calibration.observed_over_expected:.2f}",
        "Abstained": f"{it.abstained:.1%}",
    }


def ppv_at_half(outcomes: Outcomes, probability: Floats) -> Estimate:
    """A point of the curve, read off the stays judged."""
    stays, peak = outcomes.peaks(np.nan_to_num(probability), lead=0)
    case = outcomes.case[stays]
    flagged = peak >= np.median(peak[case])
    return wilson(int((flagged & case).sum()), int(flagged.sum()))


def with_stay_time(learning: Rows, judged: Rows) -> tuple[Floats, float]:
    """The probabilities and threshold that `train` would give, from all of these rows."""
    learning = learning.select(learning.scorable)
    it = learn("new", predictor_for("sepsis", {"stay_time": True}), None, learning, 0, lambda step: None)
    threshold = choose_threshold(default_rule(it.predictor), learning.outcomes, it.probability)
    answered = judged.scorable & ~it.predictor.unfamiliar(judged.features)
    return np.where(answered, calibrated(it.predictor.predict(judged.features), it.calibration), np.nan), threshold


def shipped(model: Model, unseen: Rows) -> Iterator[Line]:
    outcomes, probability = unseen.outcomes, unseen.probability(model)
    clock, after = unseen.comparators[CLOCK]
    found = figures(outcomes, probability, model.card.threshold) | {
        "PPV with half of septic stays flagged": f"{ppv_at_half(outcomes, probability):.2f}",
        "Utility of the clock alone": f"{physionet_utility(outcomes, clock >= after):.3f}",
    }
    yield from ({"Figure": name, "Value": value} for name, value in found.items())


def without_a_budget(model: Model, learning: Rows, unseen: Rows) -> Line:
    """The shipped model at `--threshold utility`."""
    learning = learning.select(learning.scorable)
    it = learn("new", model.predictor.untrained(), None, learning, model.card.seed, lambda step: None)
    threshold = choose_threshold(parse_rule("utility"), learning.outcomes, it.probability)
    return figures(unseen.outcomes, unseen.probability(model), threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("physionet", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args()
    model, parts = load_model("sepsis"), set(asked.only)

    def show(title: str, lines: Iterator[Line] | list[Line]) -> None:
        print(f"## {title}\n\n{markdown_table(lines)}\n", flush=True)

    charts = list(map(read_2019, sorted(asked.physionet.glob("*/*.psv"))))
    if parts & {"shipped", "utility"}:
        learning, unseen = split(build_rows(model.predictor.untrained(), charts), model.card.seed)
        if "shipped" in parts:
            show(f"The shipped model on {describe_cohort(unseen.summary)}", shipped(model, unseen))
        if "utility" in parts:
            show("The same with no budget of false alerts", [without_a_budget(model, learning, unseen)])
    if "stay-time" in parts:
        learning, unseen = split(build_rows(predictor_for("sepsis", {"stay_time": True}), charts), model.card.seed)
        show("With stay time", [figures(unseen.outcomes, *with_stay_time(learning, unseen))])


if __name__ == "__main__":
    main()
