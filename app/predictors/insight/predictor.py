"""InSight behind the predictor interface."""

from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats
from app.clinical.course import Course
from app.clinical.diagnoses import coded, uncoded
from app.clinical.saps2 import saps2
from app.clinical.sepsis2 import sepsis2_states
from app.clinical.sepsis3 import State
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.base import Abstentions, Option, Predictor, RiskFactor, Target, adults_only, unmonitored
from app.predictors.insight.features import INPUTS, levels_and_changes
from app.predictors.insight.score import FALLING, MEMBERS, RISING, InsightScore
from app.predictors.shock_outcome import (
    first_time,
    needs_stand_in,
    not_in_shock,
    septic_shock,
    stand_in_shock,
    until_onset,
)

SAPS_II_FROM = 19  # the paper's cut-off four hours before onset
LEAST_CONTRIBUTION = 0.25  # log-odds, for an input to be shown as a reason


class InsightPredictor(Predictor):
    """Predicts septic shock in adults four hours ahead, from eight measurements and their trends."""

    name = "insight"
    title = "Shock risk (InSight)"
    method = (
        "InSight (Calvert et al. 2016) over SpO2, heart rate, pH, pulse pressure, respiratory rate, systolic pressure, "
        "temperature and white cells. Each value has a risk curve, and the five-hour trends of each one, pair and "
        "triplet a risk table. The risks are weighted by their correlation with the outcome, summed by kind and "
        "combined by logistic regression. It answers for adults who are not in septic shock."
    )
    foresees = State.SEPTIC_SHOCK
    horizon = 4
    false_alert_budget = 0.05
    defaults: ClassVar[dict[str, Option]] = {"label": "paper", "level": "latest"}

    _score: InsightScore

    def __init__(self, **options: Option) -> None:
        super().__init__(**options)
        if self.options["label"] not in ("paper", "sepsis3") or self.options["level"] not in ("latest", "mean"):
            raise ModelError("The insight model takes label=paper or sepsis3, and level=latest or mean.")

    def features(self, course: Course) -> Floats:
        """Return each measurement's level, then its change over five hours."""
        return levels_and_changes(course.grid, averaged=self.options["level"] == "mean")

    def outside_population(self, course: Course) -> Abstentions:
        """Abstain for children, and for patients already in septic shock."""
        return adults_only(course) | not_in_shock(course)

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Abstain where no heart rate or blood pressure was charted in the last 24 hours."""
        return unmonitored(course)

    def target(self, course: Course) -> Target:
        """Return shock onset by the `label` option's definition, or by a stand-in if the records need one."""
        if needs_stand_in(course):
            target = stand_in_shock(course)
        elif self.options["label"] == "sepsis3":
            target = septic_shock(course)
        else:
            shocked = sepsis2_states(course, _infected(course)) == State.SEPTIC_SHOCK
            target = until_onset(course, first_time(course.grid, shocked), "septic shock (SIRS definition)")
        # The paper judges detection as well as prediction, so the hour of onset is kept.
        grid = course.grid
        return target._replace(rows=(grid.time <= target.onset[grid.stay]) & ~course.child)

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Fit the score to the hours before onset."""
        before = outcomes.in_time(0)
        self._score = InsightScore.fit(features[before], outcomes.positive[before])

    def predict(self, features: Floats) -> Floats:
        """Return each row's log-odds of shock."""
        return self._score.log_odds(features)

    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return the measurements that raise this row's risk, the strongest first, with their trends."""
        terms = self._score.terms(features[[row]])[:, 0]
        directions = self._score.directions(features[[row]])[:, 0]
        contributions = np.zeros(len(INPUTS))
        for members, term in zip(MEMBERS, terms, strict=True):
            contributions[list(members)] += term / len(members)
        return [
            _reason(INPUTS[index], features[row, index], directions[index])
            for index in np.argsort(-contributions)
            if contributions[index] >= LEAST_CONTRIBUTION and not np.isnan(features[row, index])
        ]

    def comparators(self, course: Course) -> dict[str, tuple[Floats, float]]:
        """Return SAPS II with the paper's cut-off."""
        return {"SAPS II": (saps2(course), SAPS_II_FROM)}

    def subgroups(self, course: Course) -> dict[str, Bools]:
        """Return the paper's subgroup: patients coded with alcohol use disorder."""
        return {"Alcohol use disorder": coded(course.grid, "alcohol_use_disorder")}

    def feature_groups(self) -> dict[str, list[int]]:
        """Pair each measurement's level with its change."""
        return {name: [index, len(INPUTS) + index] for index, name in enumerate(INPUTS)}

    def save(self, folder: Path) -> None:
        """Write the fitted score to `score.json`."""
        (folder / "score.json").write_bytes(msgspec.json.encode(self._score) + b"\n")

    def load(self, folder: Path) -> None:
        """Read the fitted score from `score.json`."""
        self._score = msgspec.json.decode((folder / "score.json").read_bytes(), type=InsightScore)


def _infected(course: Course) -> Bools:
    """Mark the infected rows: by discharge code as in the paper or, with no codes, by suspected infection."""
    suspected = course.episodes.state >= State.SUSPECTED_INFECTION
    return coded(course.grid, "infection") | (uncoded(course.grid) & suspected)


def _reason(name: str, value: float, direction: int) -> RiskFactor:
    trend = {FALLING: "falling", RISING: "rising"}.get(direction, "")
    if name == "pulse_pressure":  # no measurement of its own, so the text carries the value
        text = f"Pulse pressure {value:.0f} mmHg"
        return RiskFactor("", f"{text}, {trend}" if trend else text)
    return RiskFactor(name, trend)
