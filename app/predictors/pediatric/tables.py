"""The paper's figures, as tables for the model card."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from app.chart.arrays import Floats
from app.evaluation import Bootstrap, Estimate, Outcomes, auroc, net_reclassification, permutation_importance
from app.predictors.base import Table
from app.predictors.pediatric.inputs import NAMES
from app.predictors.pediatric.logistic import fit_logistic

ScoreFunction = Callable[[Floats], Floats]

EVENT_WINDOWS = (6, 12, 24)  # hours before onset that count as the event; the paper's headline is the last
TIME_COURSE = range(0, 36, 6)
CENTILES = (5, 25, 50, 75, 95)
PROFILED_INPUTS = 9
SHUFFLES = 2
SHUFFLED_ROWS, PROFILED_ROWS = 5000, 500
FEWEST_CASES = 10  # patients, for a figure to be given


def beside_marker(outcomes: Outcomes, log_odds: Floats, marker: Floats) -> Table:
    """Compare the model with the SIRS marker at each event window, by AUROC and net reclassification."""
    table = []
    for hours in EVENT_WINDOWS:
        window = replace(outcomes, horizon=hours)
        designs = np.column_stack([marker, log_odds]), marker[:, None]
        both, alone = (fit_logistic(design, window.positive).log_odds(design) for design in designs)
        table.append(
            {
                "Onset within": f"{hours} h",
                "AUROC, model": str(auroc(window, log_odds)),
                "AUROC, SIRS marker": str(auroc(window, marker)),
                "Net reclassification on adding the model": str(net_reclassification(window, both, alone).total),
            }
        )
    return table


def time_course(outcomes: Outcomes, relative_risk: Floats) -> Table:
    """Tabulate the mean relative risk in six-hour bands before onset, and in stays without sepsis."""
    ahead = outcomes.hours_to_onset
    width = TIME_COURSE.step
    bands = {f"{start}-{start + width} h": (ahead > start) & (ahead <= start + width) for start in TIME_COURSE}
    bootstrap = Bootstrap(outcomes.patient)
    return [
        {"Before onset": name, "Mean": f"{bootstrap.ratio(relative_risk[rows], np.ones(rows.sum()), rows):.2f}"}
        for name, rows in (bands | {"No onset": ~outcomes.case}).items()
        if len(np.unique(outcomes.patient[rows])) >= FEWEST_CASES
    ]


def importance(outcomes: Outcomes, features: Floats, log_odds: ScoreFunction) -> dict[str, Estimate]:
    """Return the rise in squared error per 1,000 rows when each input is shuffled, the largest first."""
    outcomes, features = _thinned(outcomes, features, SHUFFLED_ROWS)
    measured = {name: [column] for column, name in enumerate(NAMES) if not np.isnan(features[:, column]).all()}
    rises = permutation_importance(
        outcomes,
        features,
        lambda shuffled: expit(log_odds(np.asarray(shuffled, dtype=float))),
        measured,
        measure="brier",
        repeats=SHUFFLES,
    )
    scaled = {
        name: Estimate(*(None if each is None else 1000 * each for each in (rise.value, rise.low, rise.high)))
        for name, rise in rises.items()
    }
    return dict(sorted(scaled.items(), key=lambda item: -(item[1].value or 0)))


def against_noise(rises: dict[str, Estimate]) -> Table:
    """Tabulate each input's importance, and whether it exceeds that of the white-noise input."""
    floor = max(rises["noise"].value or 0, 0)
    return [
        {"Input": name, "Rise": f"{rise:.2f}", "Above the noise": "yes" if (rise.value or 0) > floor else "no"}
        for name, rise in rises.items()
    ]


def risk_profiles(outcomes: Outcomes, features: Floats, relative_risk: ScoreFunction, ranked: list[str]) -> Table:
    """Tabulate the mean relative risk with one input set to each centile, for the top inputs and age."""
    outcomes, sample = _thinned(outcomes, features, PROFILED_ROWS)
    bootstrap = Bootstrap(outcomes.patient)
    table = []
    for name in [name for name in ranked if name in ranked[:PROFILED_INPUTS] or name == "age"]:
        column, altered, profile = NAMES.index(name), sample.copy(), {"Input": name}
        for centile, value in zip(CENTILES, np.nanpercentile(features[:, column], CENTILES), strict=True):
            altered[:, column] = value
            mean = bootstrap.ratio(relative_risk(altered), np.ones(len(altered)))
            profile[f"{centile}th centile"] = f"at {value:.3g}: {mean:.2f}"
        table.append(profile)
    return table


def _thinned(outcomes: Outcomes, features: Floats, most: int) -> tuple[Outcomes, Floats]:
    """Keep at most `most` evenly spaced rows. Neighbouring hours are alike, and each is costly to score."""
    stride = math.ceil(len(outcomes) / most)
    keep = np.arange(len(outcomes)) % stride == 0
    return outcomes.select(keep), features[keep]
