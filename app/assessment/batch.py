"""Many stays assessed at once, as arrays. A timeline prints these rows; a live assessment describes the last one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.assessment.assessment import StateName
from app.assessment.doubts import DoubtSummary, WeighedDoubt, summarise, weigh
from app.assessment.relevance import may_be_core_vitals
from app.chart.arrays import Bools, Ints
from app.chart.doubt_wording import heading
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.clinical.admission import rows_of
from app.clinical.course import Course
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.clinical.sepsis3 import State
from app.predictors.base import Abstentions
from app.predictors.model import Model, Scored
from app.predictors.onset import OnsetModel, Onsets

STATES: tuple[StateName, ...] = ("no-sepsis", "suspected-infection", "sepsis", "septic-shock", "cannot-assess")
CANNOT_ASSESS = STATES.index("cannot-assess")
DIED = "the patient has died"
NO_VITALS = "no heart rate or blood pressure in the last 24 h"


@dataclass(frozen=True)
class AssessmentConfig:
    """What to assess with: the sepsis definition, and the live and shadow models."""

    models: Mapping[str, Model] = field(default_factory=dict)
    definition: Sepsis3Definition = DEFAULT
    onset: OnsetModel | None = None
    ungated: bool = False  # score even the patients whom a model is not meant for
    shadow: Mapping[str, Model] = field(default_factory=dict)
    shadow_onset: OnsetModel | None = None
    simulated_only: bool = False  # a demo lets unvalidated models raise cards, so it takes no real patient


class Batch:
    """The states, doubts and risks of every hour of some stays, each worked out when first asked for."""

    def __init__(self, stays: Sequence[Stay], config: AssessmentConfig) -> None:
        self.config = config
        self.grid = Grid(stays)
        self.course = Course(self.grid, config.definition)

    @cached_property
    def deceased(self) -> Bools:
        """Return True from the patient's death on."""
        return self.grid.time >= self.grid.per_row([stay.chart.patient.died for stay in self.grid.stays])

    @cached_property
    def weighed(self) -> list[list[WeighedDoubt]]:
        """Return each stay's doubts, with the rows of the stay at which each could change the state or an alert."""
        return [weigh(self.course, index) if stay.chart.doubts else [] for index, stay in enumerate(self.grid.stays)]

    @cached_property
    def gaps(self) -> dict[str, Bools]:
        """Return the rows that data which never arrived might have changed, by cause."""
        return self._rows_in_doubt(never_arrived=True)

    @cached_property
    def blind_spots(self) -> dict[str, Bools]:
        """Return the rows where the chart lacks something that the criteria cannot do without, by cause."""
        grid = self.grid
        lacks_care_data = np.array([not stay.chart.has_care_data for stay in grid.stays])
        return {
            NO_VITALS: ~self.course.observed,
            "the patient's age is unknown": np.isnan(grid.age_years),
            "the source has no drugs or cultures": lacks_care_data[grid.stay],
        }

    @cached_property
    def vitals_unusable(self) -> Bools:
        """Return the rows with no heart rate or blood pressure, where an entry that could not be used may be one."""
        rows = np.zeros(len(self.grid), dtype=bool)
        for index, weighed in enumerate(self.weighed):
            for doubt, matters in weighed:
                if may_be_core_vitals(doubt.concepts):
                    rows[rows_of(self.grid, index)] |= matters
        return rows & ~self.course.observed

    @cached_property
    def doubts(self) -> dict[str, Bools]:
        """Return every reason why "criteria not met" could not be trusted, with its rows."""
        return {DIED: self.deceased, **self.gaps, **self._rows_in_doubt(never_arrived=False), **self.blind_spots}

    def doubt_summary(self, row: int) -> DoubtSummary:
        """Return what an assessment of this row says about what could not be read."""
        now, step = self.grid.time[row], self.grid.step[row]
        summary = summarise(
            [
                (doubt, bool(matters[step]))
                for doubt, matters in self.weighed[self.grid.stay[row]]
                if matters[step] or max(doubt.start, doubt.known) <= now
            ],
            has_vitals=bool(self.course.observed[row]),
        )
        died = [DIED] if self.deceased[row] else []
        blind_spots = [cause for cause, rows in self.blind_spots.items() if rows[row]]
        if summary.vitals_unusable:
            blind_spots.remove(NO_VITALS)  # they were charted, as the first reason says
        return summary._replace(cannot_assess=[*died, *summary.cannot_assess, *blind_spots])

    def _rows_in_doubt(self, *, never_arrived: bool) -> dict[str, Bools]:
        """Return the rows at which doubts matter, by heading: of data that never arrived, or of all other data."""
        rows: dict[str, Bools] = defaultdict(lambda: np.zeros(len(self.grid), dtype=bool))
        for index, weighed in enumerate(self.weighed):
            for doubt, matters in weighed:
                if doubt.never_arrived == never_arrived and matters.any():
                    rows[heading(doubt)][rows_of(self.grid, index)] |= matters
        return dict(rows)

    @cached_property
    def state(self) -> Ints:
        """Return each row's index into STATES. What is known still counts: sepsis on partial data is sepsis."""
        met = self.course.episodes.state
        doubtful = np.logical_or.reduce(list(self.doubts.values())) & (met < State.SEPSIS)
        return np.where(doubtful | self.deceased, CANNOT_ASSESS, met)

    def onsets(self, rows: Ints, model: OnsetModel | None = None) -> Onsets:
        """Estimate the time since infection at these rows, by the live model unless given another."""
        model = model or self.config.onset
        onsets = Onsets.unknown(len(rows))
        alive = ~self.deceased[rows]
        if model and alive.any():
            found = model.estimate(self.course, rows[alive], ungated=self.config.ungated)
            for column, values in zip(onsets, found, strict=True):
                column[alive] = np.ceil((values * 100).round(6)) / 100  # up, to stay above the time since suspicion
        return onsets

    @cached_property
    def risks(self) -> dict[str, Scored]:
        """Return every row's score by each live model."""
        return {name: self.score(model) for name, model in self.config.models.items()}

    def score(self, model: Model) -> Scored:
        """Score every row by one model."""
        return model.score(self.course, ungated=self.config.ungated, withheld=self._withheld)

    def score_at(self, model: Model, rows: Ints) -> Scored:
        """Return what `score` has at these rows, at most one of each stay, without scoring every row."""
        return model.score_at(self.course, rows, ungated=self.config.ungated, withheld=self._withheld)

    @property
    def _withheld(self) -> Abstentions:
        return {} if self.config.ungated else {DIED: self.deceased}
