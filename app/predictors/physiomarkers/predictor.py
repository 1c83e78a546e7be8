"""The physiomarkers method behind the predictor interface."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats
from app.clinical.course import Course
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
    adults_only,
    columns_by_concept,
    not_in_sepsis,
)
from app.predictors.occlusion import groups_raising_risk
from app.predictors.physiomarkers.pooled import LinearSvm, separation_by_lead
from app.predictors.physiomarkers.streams import COLUMNS, has_window, on_monitor, physiomarkers
from app.predictors.physiomarkers.study import final_svm, study
from app.predictors.physiomarkers.svm import KernelSvm
from app.predictors.physiomarkers.tables import held_out_table, importance_by_lead, training_tables
from app.predictors.targets import sepsis_onset

LEAST_CONTRIBUTION = 0.1  # to the SVM's margin, for a vital sign to be shown as a reason


class PhysiomarkersPredictor(Predictor):
    """Predicts sepsis in adults 24 hours ahead, from two hours of minute-by-minute vital signs."""

    name = "physiomarkers"
    title = "Sepsis risk from minute vitals"
    method = (
        "A linear support vector machine over the strongest of 1,005 time and frequency features of the last two hours "
        "of heart rate, respiratory rate and three pressures, minute by minute. It learns from every hour of the day "
        "before onset, the nearest most, and keeps at most 70 features and no more than it has cases. "
        "It answers for monitored adults who do not yet meet sepsis criteria."
    )
    horizon = 24
    format = 3
    defaults: ClassVar[dict[str, Option]] = {"fit": "pooled"}
    svm_class: ClassVar[type[LinearSvm] | type[KernelSvm]] = LinearSvm

    _svm: LinearSvm | KernelSvm | None = None
    _tables: dict[str, Table]

    @classmethod
    def variant(cls, options: Mapping[str, Option], format: int) -> type[Predictor]:
        """Return the published fit for `fit=paper` or an older folder, and otherwise the pooled fit."""
        if options.get("fit", "pooled") not in ("pooled", "paper"):
            raise ModelError("The physiomarkers model takes fit=pooled or paper.")
        as_published = options.get("fit") == "paper" or format < PhysiomarkersPredictor.format
        return PaperPredictor if as_published else PhysiomarkersPredictor

    def features(self, course: Course) -> Floats:
        """Return every physiomarker. To save time, a fitted model leaves those that it does not read as NaN."""
        return self.features_at(course, np.ones(len(course.grid), dtype=bool))

    def features_at(self, course: Course, rows: Bools) -> Floats:
        """Return the physiomarkers of these rows only, and NaN for the others, since each window is costly."""
        columns = range(len(COLUMNS)) if self._svm is None else self._svm.columns.tolist()
        return physiomarkers(course.grid, columns, rows)

    def outside_population(self, course: Course) -> Abstentions:
        """Abstain for children, and for patients who already have sepsis."""
        return adults_only(course) | not_in_sepsis(course)

    def lacks_inputs(self, course: Course, features: Floats) -> Abstentions:
        """Abstain where there is no two-hour window of monitor data."""
        reason = "needs two recent hours of minute-by-minute heart and respiratory rates, with blood pressures"
        return {reason: ~has_window(features)}

    def target(self, course: Course) -> Target:
        """Return sepsis onset. As in the paper, a stay that was never on a monitor is no part of the cohort."""
        target, grid = sepsis_onset(course), course.grid
        monitored = np.logical_or.reduceat(on_monitor(grid), grid.offsets[:-1])
        return target._replace(onset=np.where(monitored, target.onset, np.nan))

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Fit the linear SVM, and tabulate which features separate the classes at each lead time."""
        self._svm = LinearSvm.fit(features, outcomes, seed)
        self._tables = importance_by_lead(*separation_by_lead(features, outcomes), "the best separated")

    def predict(self, features: Floats) -> Floats:
        """Return each row's SVM margin."""
        assert self._svm, "fit or load it first"
        return self._svm.margin(features)

    def explain(self, course: Course, features: Floats, row: int) -> list[RiskFactor]:
        """Return the vital signs whose two-hour pattern raises this row's risk."""
        streams = groups_raising_risk(self.predict, features[row], self.feature_groups(), LEAST_CONTRIBUTION)
        return [RiskFactor(stream, "its pattern over two hours") for stream in streams]

    def feature_groups(self) -> dict[str, list[int]]:
        """Group the columns by vital sign."""
        return columns_by_concept(column.stream for column in COLUMNS)

    def findings(self, features: Floats, outcomes: Outcomes) -> dict[str, Table]:
        """Return held-out performance by lead time, and the tables made during fitting."""
        title = "At the SVM's own boundary, with cases and controls weighted alike"
        return {title: held_out_table(outcomes, self.predict(features))} | self._tables

    def save(self, folder: Path) -> None:
        """Write the SVM to `svm.npz`, and the training tables to `study.json`."""
        assert self._svm, "fit or load it first"
        np.savez_compressed(folder / "svm.npz", **self._svm._asdict())
        (folder / "study.json").write_bytes(msgspec.json.encode(self._tables) + b"\n")

    def load(self, folder: Path) -> None:
        """Read the SVM and the training tables."""
        arrays = read_arrays(folder / "svm.npz")
        self._svm = self.svm_class(*(arrays[name] for name in self.svm_class._fields))
        self._tables = msgspec.json.decode((folder / "study.json").read_bytes(), type=dict[str, Table])


class PaperPredictor(PhysiomarkersPredictor):
    """The fit as published, which needs hundreds of cases. It is also what release 0.1.0 stored."""

    method = (
        "A support vector machine over the 70 strongest of 1,005 time and frequency features of the last two hours of "
        "heart rate, respiratory rate and three pressures, minute by minute. A random forest ranks the features, and "
        "the hours before onset that it learns from are chosen by an F1 score that rewards early warning. "
        "It answers for monitored adults who do not yet meet sepsis criteria."
    )
    format = 1
    defaults: ClassVar[dict[str, Option]] = {"fit": "paper"}
    svm_class = KernelSvm

    def fit(self, features: Floats, outcomes: Outcomes, seed: int) -> None:
        """Choose the band and the features by cross-validation, and fit the kernel SVM to them."""
        results = study(features, outcomes, seed)
        self._svm, self._tables = final_svm(features, results, seed), training_tables(results)
