"""How well the sepsis model predicts on PhysioNet 2019's held-out stays. For other hospitals, see travel.py.

    python benchmarks/prediction.py PHYSIONET_2019_FOLDER [--only shipped utility stay-time]

Those are the fifth that `train` sets aside. Every threshold comes from out-of-fold scores of the other stays.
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
Row = dict[str, str]


def figures(outcomes: Outcomes, probability: Floats, threshold: float) -> Row:
    """Return the discrimination, utility, alerting and calibration of these probabilities."""
    result = evaluate(outcomes, probability, threshold, probabilities=True)
    alert = probability >= threshold
    assert result.calibration
    late = ~outcomes.case & (outcomes.hour > 48)
    return {
        "AUROC within bands": f"{result.auroc_within_bands:.3f}",
        "AUROC by hour": f"{result.auroc_by_hour:.3f}",
        "Utility": f"{physionet_utility(outcomes, alert):.3f}",
        "Flagged before onset": f"{result.alerting.sensitivity:.2f}",
        "False alerts a day": f"{result.alerting.false_alerts_per_day:.3f}",
        "Alerting hours after day 2, no sepsis": f"{Bootstrap(outcomes.patient).ratio(alert & late, late):.1%}",
        "Calibration slope": f"{result.calibration.slope:.2f}",
        "Observed over expected": f"{result.calibration.observed_over_expected:.2f}",
        "Abstained": f"{result.abstained:.1%}",
    }


def ppv_at_half(outcomes: Outcomes, probability: Floats) -> Estimate:
    """Return the PPV at the threshold that flags half of these stays' cases."""
    stays, peak = outcomes.peaks(np.nan_to_num(probability), lead=0)
    case = outcomes.case[stays]
    flagged = peak >= np.median(peak[case])
    return wilson(int((flagged & case).sum()), int(flagged.sum()))


def with_stay_time(learning: Rows, judged: Rows) -> tuple[Floats, float]:
    """Return the probabilities and threshold that `train` would give, from all of these rows."""
    learning = learning.select(learning.scorable)
    fitted = learn("new", predictor_for("sepsis", {"stay_time": True}), None, learning, 0, lambda step: None)
    threshold = choose_threshold(default_rule(fitted.predictor), learning.outcomes, fitted.probability)
    answered = judged.scorable & ~fitted.predictor.unfamiliar(judged.features)
    return np.where(
        answered, calibrated(fitted.predictor.predict(judged.features), fitted.calibration), np.nan
    ), threshold


def shipped(model: Model, held_out: Rows) -> Iterator[Row]:
    """Yield the shipped model's figures at its own threshold."""
    outcomes, probability = held_out.outcomes, held_out.probability(model)
    clock, after = held_out.comparators[CLOCK]
    found = figures(outcomes, probability, model.card.threshold) | {
        "PPV with half of septic stays flagged": f"{ppv_at_half(outcomes, probability):.2f}",
        "Utility of the clock alone": f"{physionet_utility(outcomes, clock >= after):.3f}",
    }
    yield from ({"Figure": name, "Value": value} for name, value in found.items())


def without_a_budget(model: Model, learning: Rows, held_out: Rows) -> Row:
    """Return the shipped model's figures at `--threshold utility`."""
    learning = learning.select(learning.scorable)
    fitted = learn("new", model.predictor.untrained(), None, learning, model.card.seed, lambda step: None)
    threshold = choose_threshold(parse_rule("utility"), learning.outcomes, fitted.probability)
    return figures(held_out.outcomes, held_out.probability(model), threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("physionet", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    model, parts = load_model("sepsis"), set(options.only)

    def show(title: str, rows: Iterator[Row] | list[Row]) -> None:
        print(f"## {title}\n\n{markdown_table(rows)}\n", flush=True)

    charts = list(map(read_2019, sorted(options.physionet.glob("*/*.psv"))))
    if parts & {"shipped", "utility"}:
        learning, held_out = split(build_rows(model.predictor.untrained(), charts), model.card.seed)
        if "shipped" in parts:
            show(f"The shipped model on {describe_cohort(held_out.summary)}", shipped(model, held_out))
        if "utility" in parts:
            show("The same with no budget of false alerts", [without_a_budget(model, learning, held_out)])
    if "stay-time" in parts:
        learning, held_out = split(build_rows(predictor_for("sepsis", {"stay_time": True}), charts), model.card.seed)
        show("With stay time", [figures(held_out.outcomes, *with_stay_time(learning, held_out))])


if __name__ == "__main__":
    main()
