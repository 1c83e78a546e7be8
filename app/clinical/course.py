"""A grid with its scores and states, each worked out when first asked for."""

from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.clinical import bedside, pediatric_sirs, phoenix
from app.clinical.consciousness import Consciousness, consciousness
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.clinical.intake_output import fluid_resuscitated
from app.clinical.organs import OrganScore
from app.clinical.psofa import psofa
from app.clinical.sepsis3 import Criteria, Episodes, episodes
from app.clinical.shock import ShockCriteria, hours_off_vasopressors, hypoperfusion
from app.clinical.sofa import sofa

ADULT_FROM = 18  # years


class Course:
    def __init__(self, grid: Grid, definition: Sepsis3Definition = DEFAULT) -> None:
        self.grid, self.definition = grid, definition

    @cached_property
    def child(self) -> Bools:
        """By age at admission, so that a birthday does not change the definition in mid-episode."""
        return (self.grid.age_years[self.grid.offsets[:-1]] < ADULT_FROM)[self.grid.stay]

    @cached_property
    def vitals_age_hours(self) -> Floats:
        """Of the last heart rate or blood pressure; NaN once they have expired."""
        return np.fmin.reduce([self.grid.age_hours(concept) for concept in ("heart_rate", "sbp", "map")])

    @cached_property
    def observed(self) -> Bools:
        return ~np.isnan(self.vitals_age_hours)

    @cached_property
    def gcs(self) -> Consciousness:
        return consciousness(self.grid, self.definition.sofa.intubated_gcs)

    @cached_property
    def sofa(self) -> OrganScore:
        """For every row; it is the caller that withholds it from children."""
        return sofa(self.grid, self.definition.sofa, self.gcs)

    @cached_property
    def bedside(self) -> dict[str, Floats]:
        """For a child SIRS goes by age, and the others abstain."""
        grid, gcs = self.grid, self.gcs.latest.value
        scores = {
            "sirs": bedside.sirs(grid),
            "qsofa": bedside.qsofa(grid, gcs),
            "mews": bedside.mews(grid, gcs),
            "news2": bedside.news2(grid, gcs),
        }
        if not self.child.any():
            return scores
        by_age = {"sirs": pediatric_sirs.count(grid)}
        return {name: np.where(self.child, by_age.get(name, np.nan), adult) for name, adult in scores.items()}

    @cached_property
    def phoenix(self) -> OrganScore:
        return phoenix.phoenix(self.grid, self.gcs)

    @cached_property
    def psofa(self) -> OrganScore:
        return psofa(self.grid, self.definition.sofa, self.sofa)

    def defining_score(self, row: int) -> OrganScore:
        """The one that decides this patient's state."""
        return self.phoenix if self.child[row] else self.sofa

    @cached_property
    def hours_off_vasopressors(self) -> Floats:
        return hours_off_vasopressors(self.grid)

    @cached_property
    def on_vasopressor(self) -> Bools:
        return self.hours_off_vasopressors == 0

    @cached_property
    def hypoperfusion(self) -> Bools:
        adult = hypoperfusion(self.grid, self.on_vasopressor)
        return np.where(self.child, phoenix.hypoperfusion(self.grid), adult) if self.child.any() else adult

    @cached_property
    def episodes(self) -> Episodes:
        return episodes(self.grid, self.definition, self._criteria_of)

    def _criteria_of(self, stay: int) -> Criteria:
        return self._child_criteria if self.child[self.grid.offsets[stay]] else self._adult_criteria

    @cached_property
    def _child_criteria(self) -> Criteria:
        score = self.phoenix
        hours_off = phoenix.hours_since_cardiovascular_point(self.grid, score)
        return Criteria(self.grid, score, lambda row, _: phoenix.shock(score, row), hours_off, self.observed)

    @cached_property
    def _adult_criteria(self) -> Criteria:
        resuscitated = fluid_resuscitated(self.grid) if self.definition.shock_needs_fluids else None
        shock = ShockCriteria(self.grid, self.hours_off_vasopressors, resuscitated)
        return Criteria(self.grid, self.sofa, shock.met, self.hours_off_vasopressors, self.observed)
