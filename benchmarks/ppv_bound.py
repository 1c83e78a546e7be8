"""Whether the one-sided 95% PPV bound holds, on simulated scores whose true PPV is known.

    python benchmarks/ppv_bound.py

A trial draws a hospital and takes `train`'s own steps: split, out-of-fold scores, calibration, threshold, bound. The
truth is that threshold's PPV in a far larger population. Some patients return, and their stays resemble each other.
"""

import argparse
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats
from app.evaluation import Outcomes, ppv_lower_bound, wilson
from app.predictors.card import ThresholdRule
from app.predictors.model import calibrated
from app.predictors.sepsis import SepsisPredictor
from app.reports.document import markdown_table
from app.training.fitting import learn
from app.training.rows import Rows
from app.training.threshold import choose_threshold
from app.training.train import split

HOURS = 2  # a stay
# Each with as many patients as give about 200 alerts among those set aside.
SCENARIOS = {
    "ppv=0.3": (ThresholdRule("ppv", 0.3), 2000),
    "ppv=0.5": (ThresholdRule("ppv", 0.5), 6500),
    "sensitivity=0.5": (ThresholdRule("sensitivity", 0.5), 5500),
    "budget=0.9": (ThresholdRule("budget", 0.9), 6000),
}


class GivenScore(SepsisPredictor):
    """The bound must hold whatever the learner, so none is fitted."""

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        pass

    def predict(self, features: Floats) -> Floats:
        return features[:, 0]


class Trial(NamedTuple):
    truth: float
    bound: float
    alerts: int


def hospital(patients: int, seed: int) -> Rows:
    random = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), random.geometric(0.75, patients))
    frailty, looks_ill = random.normal(size=(2, patients))[:, patient]
    case = frailty + 0.5 * random.normal(size=len(patient)) > 1.2
    stay, hour = np.repeat(np.arange(len(patient)), HOURS), np.tile(np.arange(float(HOURS)), len(patient))
    score = (1.3 * case + 0.8 * looks_ill)[stay] + 0.6 * random.normal(size=len(stay))
    outcomes = Outcomes(patient[stay], stay, hour, np.where(case[stay], HOURS - hour, np.inf), 6)
    return Rows(score[:, None], outcomes, hour >= 0, {}, {}, "the outcome", "simulated")


def trials(rule: ThresholdRule, patients: int, count: int) -> list[Trial]:
    population = hospital(500_000, seed=0)
    stays, peak = population.outcomes.peaks(population.features[:, 0], lead=0)
    order = np.argsort(peak)
    peak, case = peak[order], population.outcomes.case[stays][order]

    def trial(seed: int) -> Trial:
        training, held_out = split(hospital(patients, seed), seed)
        learned = learn("new", GivenScore(), None, training, seed, lambda step: None)
        threshold = choose_threshold(rule, training.outcomes, learned.probability)
        above = calibrated(learned.predictor.predict(held_out.features), learned.calibration) >= threshold
        slope, intercept = learned.calibration
        lowest_score = (np.log(threshold / (1 - threshold)) - intercept) / slope
        return Trial(
            case[np.searchsorted(peak, lowest_score) :].mean(),
            ppv_lower_bound(held_out.outcomes, above) or 0,
            len(held_out.outcomes.first_of_each_stay(above)),
        )

    return [trial(seed) for seed in range(1, count + 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    count = parser.parse_args().trials
    lines = []
    for name, (rule, patients) in SCENARIOS.items():
        truth, bound, alerts = np.array(trials(rule, patients, count)).T
        lines.append(
            {
                "Rule (simulated)": name,
                "Median alerts": f"{np.median(alerts):.0f}",
                "Median true PPV": f"{np.median(truth):.2f}",
                "The bound holds": f"{wilson((bound <= truth).sum(), count):.1%}",
                "Median gap (quartiles)": "{:.3f} ({:.3f} to {:.3f})".format(
                    *np.quantile(truth - bound, [0.5, 0.25, 0.75])
                ),
            }
        )
    print(markdown_table(lines))


if __name__ == "__main__":
    main()
