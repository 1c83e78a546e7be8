"""The pre-shock method behind the predictor interface."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.time import HOUR
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.clinical.shock import LACTATE_RAISED
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.base import (
    Abstentions,
    Option,
    Predictor,
    RiskFactor,
    Table,
    Target,
    adults_only,
    columns_by_concept,
    unmonitored,
)
from app.predictors.preshock import untested
from app.predictors.preshock.boosted import BoostedLearner
from app.predictors.preshock.features import (
    CANDIDATES,
    EXTENDED,
    EXTENDED_STREAMS,
    SELECTED,
    STEPS,
    sequences,
    table,
)
from app.predictors.preshock.learner import Learner
from app.predictors.preshock.linear import CoxLearner, GlmLearner, LinearLearner
from app.predictors.preshock.recurrent import GruLearner
from app.predictors.shock_outcome import needs_stand_in, not_in_shock, septic_shock, stand_in_shock

LEARNERS: dict[Option, type[Learner]] = {
    "xgboost": BoostedLearner,
    "glm": GlmLearner,
    "gru": GruLearner,
    "cox": CoxLearner,
}
# The columns of a table, and the streams of a sequence.
INPUTS = {"extended": (EXTENDED, EXTENDED_STREAMS), "paper": (CANDIDATES, SELECTED)}
EARLIEST_ONSET = 4  # hours into a research record, which holds no data from before arrival to predict from
FEWEST_CASES_FOR_RATIOS = 30


class PreshockPredictor(Predictor):
    """Predicts septic shock in adults who have sepsis, with one of four learners."""

    name = "preshock"
    title = "Shock risk"
    method = (
        "The pre-shock method (Liu et al. 2019). A learner is taught to tell the hours from 2 h to 1 h before shock "
        "from the hours of patients who never reach it, by vital signs, results, SOFA subscores and their trends. "
        "A patient enters the pre-shock state when the risk first crosses the threshold, and that first score sets the "
        "PPV. A test that was not done reads as a normal one, except that the lower the pressure, the more an undrawn "
        "lactate counts as raised. It answers for adults in sepsis who are not in septic shock."
    )
    foresees = State.SEPTIC_SHOCK
    horizon = 12
    format = 3
    lead = 2
    defaults: ClassVar[dict[str, Option]] = {"learner": "xgboost", "inputs": "extended"}

    _learner: Learner

    def __init__(self, **options: Option) -> None:
        super().__init__(**options)
        if self.options["learner"] not in LEARNERS or self.options["inputs"] not in INPUTS:
            raise ModelError("The preshock model takes learner=xgboost, glm, gru or cox, and inputs=extended or paper.")
        self._learner_class = LEARNERS[self.options["learner"]]
        columns, self._streams = INPUTS[str(self.options["inputs"])]
        self._columns = self._streams * STEPS if self._learner_class is GruLearner else columns

    @classmethod
    def variant(cls, options: Mapping[str, Option], format: int) -> type[Predictor]:
        """Return the class that reads this format of model folder."""
        return PreshockPredictor if format >= PreshockPredictor.format else Format1Predictor

    def features(self, course: Course) -> Floats:
        """Return the learner's columns, and then how strongly to presume that an undrawn lactate is raised."""
        return np.column_stack(
            [untested.as_normal(self._as_charted(course), self._columns), untested.presumption(course.grid)]
        )

    def _as_charted(self, course: Course) -> Floats:
        return (
            sequences(course.grid, self._streams)
            if self._learner_class is GruLearner
            else table(course.grid, self._columns)
        )

    def _learner_inputs(self, features: Floats) -> Floats:
        return features[:, : len(self._columns)]

    def outside_population(self, course: Course) -> Abstentions:
        """Abstain unless the patient is a monitored adult who has sepsis and is not in shock."""
        not_septic = {"does not meet sepsis criteria": course.episodes.state < State.SEPSIS}
        return adults_only(course) | not_septic | not_in_shock(course) | unmonitored(course)

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Abstain where there are no vital signs, lactate or blood gas."""
        # A blood gas often comes hours before the first charted vital sign, from theatre.
        tested = ~np.isnan(np.fmin(course.grid.value("lactate"), course.grid.value("ph")))
        return {"no vital signs, lactate or blood gas": ~course.observed & ~tested}

    def target(self, course: Course) -> Target:
        """Return the onset of septic shock among hours in sepsis, or a stand-in if the records need one."""
        if needs_stand_in(course):
            target = stand_in_shock(course)
            too_early = target.onset < np.array([stay.start for stay in course.grid.stays]) + EARLIEST_ONSET * HOUR
            return target._replace(onset=np.where(too_early, np.nan, target.onset))
        target = septic_shock(course)
        return target._replace(rows=target.rows & (course.episodes.state == State.SEPSIS))

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Fit the learner that the options name."""
        self._learner = self._learner_class.fit(self._learner_inputs(features), outcomes, self._columns, seed)

    def predict(self, features: Floats) -> Floats:
        """Return the learner's score, allowing for tests that have not been done."""
        return untested.score(self._learner.score, self._learner_inputs(features), features[:, -1], self._columns)

    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return the measured values that raise this row's risk, and any missing test that does."""
        risk_factors = self._learner.risk_factors(self._learner_inputs(features)[row], self.feature_groups())
        measured = [
            RiskFactor(name) for name in risk_factors if name != "age" and not np.isnan(course.grid.value(name)[row])
        ]
        presumed = features[row, len(self._columns) :].any()
        return [*measured[:1], RiskFactor("", untested.REASON), *measured[1:]] if presumed else measured

    def comparators(self, course: Course) -> dict[str, tuple[Floats, float]]:
        """Return lactate alone, which alerts when it is raised."""
        return {"Lactate alone": (course.grid.value("lactate"), float(np.nextafter(LACTATE_RAISED, np.inf)))}

    def subgroups(self, course: Course) -> dict[str, Bools]:
        """Return the tested patients, so that being tested is not mistaken for being ill."""
        grid = course.grid
        return {
            "Stays with a lactate": np.isin(grid.stay, grid.charted("lactate").stay),
            "Hours with a lactate known": ~np.isnan(grid.value("lactate")),
        }

    def feature_groups(self) -> dict[str, list[int]]:
        """Group the columns by the concept that they measure."""
        return columns_by_concept(column.concept for column in self._columns)

    def findings(self, features: Floats, outcomes: Outcomes) -> dict[str, Table]:
        """Return a linear learner's odds or hazard ratios, if there are enough cases."""
        cases = outcomes.case[outcomes.first_rows].sum()
        if not isinstance(self._learner, LinearLearner) or cases < FEWEST_CASES_FOR_RATIOS:
            return {}
        by_column = self._learner.ratios(self._learner_inputs(features), outcomes)
        ratios = sorted(by_column.items(), key=lambda item: -abs(np.log(item[1].value or 1)))
        kind = "Odds" if self._learner_class is GlmLearner else "Hazard"
        return {
            f"{kind} ratios per standard deviation": [
                {"Input": str(self._columns[index]), f"{kind} ratio": f"{ratio:.2f}"} for index, ratio in ratios
            ]
        }

    def save(self, folder: Path) -> None:
        """Have the learner write its files into the folder."""
        self._learner.save(folder)

    def load(self, folder: Path) -> None:
        """Read the files of the learner that the options name."""
        self._learner = self._learner_class.load(folder)


class Format1Predictor(PreshockPredictor):
    """A model stored by release 0.1.0, which read a missing test as missing."""

    method = (
        "The pre-shock method (Liu et al. 2019), in its first format. It has learned that patients who were not tested "
        "seldom reach the outcome, so it understates the risk where no lactate was drawn. Train it again with "
        "--adapt new. It answers for adults in sepsis who are not in septic shock."
    )
    format = 1

    def features(self, course: Course) -> Floats:
        """Return the inputs as charted, with no allowance for missing tests."""
        return self._as_charted(course)

    def predict(self, features: Floats) -> Floats:
        """Return the learner's score unadjusted."""
        return self._learner.score(features)
