"""A grid with its scores and states, each worked out when first asked for."""

from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.clinical import bedside
from app.clinical.consciousness import Consciousness, consciousness
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.clinical.intake_output import fluid_resuscitated
from app.clinical.organs import OrganScore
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
        grid, gcs = self.grid, self.gcs.latest
        return {
            "sirs": bedside.sirs(grid),
            "qsofa": bedside.qsofa(grid, gcs),
            "mews": bedside.mews(grid, gcs),
            "news2": bedside.news2(grid, gcs),
        }

    @cached_property
    def hours_off_vasopressors(self) -> Floats:
        return hours_off_vasopressors(self.grid)

    @cached_property
    def on_vasopressor(self) -> Bools:
        return self.hours_off_vasopressors == 0

    @cached_property
    def hypoperfusion(self) -> Bools:
        return hypoperfusion(self.grid, self.on_vasopressor) & ~self.child

    @cached_property
    def episodes(self) -> Episodes:
        return episodes(self.grid, self.definition, lambda stay: self._adult_criteria)

    @cached_property
    def _adult_criteria(self) -> Criteria:
        resuscitated = fluid_resuscitated(self.grid) if self.definition.shock_needs_fluids else None
        shock = ShockCriteria(self.grid, self.hours_off_vasopressors, resuscitated)
        return Criteria(self.sofa, shock.met, self.hours_off_vasopressors, self.observed)
