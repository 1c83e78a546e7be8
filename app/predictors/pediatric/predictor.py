"""The pediatric ICU method behind the predictor interface."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.special import expit

from app.chart.arrays import Bools, Floats
from app.clinical import pediatric_consensus, pediatric_sirs
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.array_files import read_arrays
from app.predictors.base import (
    Abstentions,
    Option,
    Predictor,
    RiskFactor,
    Table,
    Target,
    columns_by_concept,
    not_in_sepsis,
    unmonitored,
)
from app.predictors.minutes import has_readings
from app.predictors.occlusion import groups_raising_risk
from app.predictors.pediatric import tables
from app.predictors.pediatric.forest import Forest
from app.predictors.pediatric.inputs import COLUMNS, PREDICTORS, SIRS, age_on_admission, inputs
from app.predictors.pediatric.logistic import LogisticFit, SplineLogistic, fit_logistic
from app.predictors.pediatric.monitor import FEWEST_MINUTES, LOOK_BACK_MINUTES

LEARNERS: dict[Option, type[Forest] | type[SplineLogistic]] = {"forest": Forest, "logistic": SplineLogistic}
AGE_BANDS = {"Under 1 year": (0, 1), "1 to 4 years": (1, 5), "5 to 11 years": (5, 12), "12 to 17 years": (12, 18)}
LEAST_CONTRIBUTION = 0.1  # log-odds, for an input to be shown as a reason
NEVER_SHOWN = ("age", "male", "noise")
REASON_TEXT = {
    "rr_interval": "beat-to-beat variability",
    "arterial_line": "has an arterial line",
    "invasive_ventilation": "ventilated",
}


class PediatricPredictor(Predictor):
    """Predicts sepsis in children 12 hours ahead, with a random forest or a logistic regression."""

    name = "pediatric"
    title = "Pediatric sepsis risk"
    method = (
        "A balanced forest of 400 trees, or a logistic regression on splines, over 30-minute windows of monitor data "
        "where the chart has them, charted vital signs, results up to 48 hours old, age, sex, an arterial line and "
        "ventilation. It answers for children who do not yet meet sepsis criteria and are not on ECMO."
    )
    horizon = 12
    defaults: ClassVar[dict[str, Option]] = {"learner": "forest", "cosen": False, "adults": False}

    _medians: Floats
    _learner: Forest | SplineLogistic
    _marker: LogisticFit

    def __init__(self, **options: Option) -> None:
        super().__init__(**options)
        if self.options["learner"] not in LEARNERS:
            raise ModelError("The pediatric model's learner is forest or logistic.")
        if not all(isinstance(self.options[switch], bool) for switch in ("cosen", "adults")):
            raise ModelError("The pediatric model's options cosen and adults are true or false.")

    def features(self, course: Course) -> Floats:
        """Return the paper's predictors, then the SIRS criteria for its reference marker."""
        return inputs(course, with_cosen=bool(self.options["cosen"]))

    def outside_population(self, course: Course) -> Abstentions:
        """Abstain for adults, and for children who have sepsis, lately had it or are on ECMO.

        With the `adults` option, it answers only for research records that carry their own label.
        """
        grid = course.grid
        if self.options["adults"]:
            return {"a method check, for research records only": np.isnan(_own_labels(course))[grid.stay]}
        by_age = {"age unknown": np.isnan(grid.age_years), "18 or older": ~course.child}
        if not course.child.any():
            return by_age
        recent = pediatric_consensus.resolving(grid, pediatric_consensus.events(grid))
        censored = {"cultured and treated with SIRS in the last 14 days": recent, "on ECMO": grid.running("ecmo")}
        return by_age | not_in_sepsis(course) | censored

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Abstain where no heart rate or blood pressure was charted in the last 24 hours."""
        return unmonitored(course)

    def target(self, course: Course) -> Target:
        """Return sepsis onset by the 2005 consensus or, with the `adults` option, by the record's own label."""
        grid = course.grid
        if self.options["adults"]:
            onset = _own_labels(course)
            return Target(onset, grid.time < onset[grid.stay], "sepsis by the record's own label", stand_in=True)
        onset, uncensored = pediatric_consensus.label(grid)
        onset = np.where([stay.chart.has_care_data for stay in grid.stays], onset, np.nan)
        at_risk = uncensored & course.child & (course.episodes.state < State.SEPSIS)
        return Target(onset, at_risk, "sepsis by the 2005 consensus")

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Fit the chosen learner, the medians that fill missing inputs, and the SIRS reference marker."""
        label = outcomes.positive
        self._medians = np.array([_median(column) for column in features[:, PREDICTORS].T])
        self._marker = fit_logistic(_marker_inputs(features), label)
        if self.options["learner"] == "forest":
            self._learner = Forest.fit(self._imputed(features), label, seed)
        else:
            self._learner = SplineLogistic.fit(self._imputed(features), label, outcomes.patient.astype(np.int64))

    def predict(self, features: Floats) -> Floats:
        """Return each row's log-odds of sepsis, with missing inputs set to their training medians."""
        return self._learner.log_odds(self._imputed(features))

    def sirs_marker(self, features: Floats) -> Floats:
        """Return the paper's reference marker: log-odds from the SIRS criteria alone."""
        return self._marker.log_odds(_marker_inputs(features))

    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return the inputs that raise this row's risk, leaving out age, sex and the noise input."""
        groups = {name: columns for name, columns in self.feature_groups().items() if name not in NEVER_SHOWN}
        raising = groups_raising_risk(self.predict, features[row], groups, LEAST_CONTRIBUTION)
        # Where most training patients had a line or a ventilator, it can be the lack of one that raises the risk.
        present = [
            name for name in raising if name not in REASON_TEXT or np.nan_to_num(features[row, groups[name]]).any()
        ]
        return [RiskFactor("", REASON_TEXT[name]) if name in REASON_TEXT else RiskFactor(name) for name in present]

    def comparators(self, course: Course) -> dict[str, tuple[Floats, float]]:
        """Return whether SIRS is met by the 2005 rule, as a score of 0 or 1."""
        return {"SIRS by the 2005 rule": (pediatric_sirs.met(course.grid).astype(float), 1)}

    def subgroups(self, course: Course) -> dict[str, Bools]:
        """Return the age bands, and the hours with and without minute data."""
        if self.options["adults"]:
            return {}
        age, on_monitor = (
            age_on_admission(course.grid),
            has_readings(course.grid, "heart_rate", LOOK_BACK_MINUTES, FEWEST_MINUTES),
        )
        return {name: (age >= youngest) & (age < under) for name, (youngest, under) in AGE_BANDS.items()} | {
            "Hours with minute data": on_monitor,
            "Hours with charting alone": ~on_monitor,
        }

    def feature_groups(self) -> dict[str, list[int]]:
        """Group the columns by the concept that they measure."""
        return columns_by_concept(concept for concept, _ in COLUMNS)

    def findings(self, features: Floats, outcomes: Outcomes) -> dict[str, Table]:
        """Return the paper's tables for the model card: SIRS comparison, time course, importance and profiles."""
        log_odds = self.predict(features)
        average = expit(log_odds).mean()

        def relative_risk(rows: Floats) -> Floats:
            """Return the predicted risk over its average, as the paper does for the forest."""
            return expit(self.predict(rows)) / average

        importances = tables.importance(outcomes, features, self.predict)
        return {
            "Beside the SIRS reference marker": tables.beside_marker(outcomes, log_odds, self.sirs_marker(features)),
            "Relative risk as onset nears": tables.time_course(outcomes, relative_risk(features)),
            "Rise in squared error for each 1,000 hours when an input is shuffled": tables.against_noise(importances),
            "Risk profiles: mean relative risk with one input set": tables.risk_profiles(
                outcomes, features, relative_risk, list(importances)
            ),
        }

    def save(self, folder: Path) -> None:
        """Write the learner, the medians and the marker to `learner.npz`."""
        np.savez_compressed(
            folder / "learner.npz",
            medians=self._medians,
            marker=self._marker.coefficients,
            **self._learner._asdict(),
        )

    def load(self, folder: Path) -> None:
        """Read the learner, the medians and the marker from `learner.npz`."""
        kind, arrays = LEARNERS[self.options["learner"]], read_arrays(folder / "learner.npz")
        self._medians = arrays["medians"]
        self._marker = LogisticFit(arrays["marker"], np.nan)
        self._learner = kind(*(arrays[name] for name in kind._fields))
        if isinstance(self._learner, Forest):
            self._learner.check()

    def _imputed(self, features: Floats) -> Floats:
        predictors = features[:, PREDICTORS]
        return np.where(np.isnan(predictors), self._medians, predictors)


def _median(column: Floats) -> float:
    """Return the median of the measured values, or 0 if there are none: any constant leaves the input unused."""
    measured = column[~np.isnan(column)]
    return float(np.median(measured)) if len(measured) else 0.0


def _own_labels(course: Course) -> Floats:
    """Return each stay's onset as a research set labels it, or NaN for any other chart."""
    return np.array([stay.chart.labelled_onset for stay in course.grid.stays], dtype=float)


def _marker_inputs(features: Floats) -> Floats:
    """Return each SIRS criterion, and whether at least two, three and four are met.

    A plain count would only repeat the sum of the criteria.
    """
    met = features[:, SIRS] == 1
    return np.column_stack([met, met.sum(axis=1)[:, None] >= (2, 3, 4)]).astype(float)
