"""A grid with its scores and states, each worked out when first asked for."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.clinical import newborns, phoenix
from app.clinical.antimicrobials import Antimicrobials
from app.clinical.baseline import chronic_baseline
from app.clinical.bedside import BEDSIDE_SCORES
from app.clinical.bundle import BundleProgress
from app.clinical.clocks import PatientCondition, start_clocks
from app.clinical.consciousness import Consciousness, consciousness
from app.clinical.definitions import DEFAULT, Sepsis3Definition
from app.clinical.facts import CareFacts
from app.clinical.intake_output import fluid_resuscitated
from app.clinical.limits import LIMITS
from app.clinical.organs import OrganScore
from app.clinical.psofa import psofa
from app.clinical.sepsis3 import EpisodeCriteria, Episodes, episodes
from app.clinical.shock import ShockCriteria, hours_off_vasopressors, hypoperfusion
from app.clinical.sofa import sofa
from app.clinical.sofa2 import sofa2
from app.clinical.tables.sofa_shared import BY_VERSION
from app.terminology.bands import Bands

ADULT_FROM_YEARS: int = LIMITS["sepsis"]["adult_from_years"]
CORE_VITALS = ("heart_rate", "sbp", "map")  # with none of these, a patient cannot be assessed


class Course:
    """The clinical course of every stay in a grid, by one definition."""

    def __init__(self, grid: Grid, definition: Sepsis3Definition = DEFAULT) -> None:
        self.grid, self.definition = grid, definition

    @cached_property
    def child(self) -> Bools:
        """Return True for a child. It goes by age at admission, so that a birthday never changes the definition."""
        return (self.grid.age_years[self.grid.offsets[:-1]] < ADULT_FROM_YEARS)[self.grid.stay]

    @cached_property
    def outside_phoenix(self) -> dict[str, Bools]:
        """Return each reason why Phoenix was not made for a child, with the rows that it applies to."""
        return newborns.outside_phoenix(self.grid) if self.child.any() else {}

    @cached_property
    def out_of_scope(self) -> Bools:
        """Return True for a child whom Phoenix was not made for."""
        return np.any([np.zeros(len(self.grid), dtype=bool), *self.outside_phoenix.values()], axis=0)

    @cached_property
    def vitals_age_hours(self) -> Floats:
        """Return the age of the last heart rate or blood pressure; NaN once they have expired."""
        return np.fmin.reduce([self.grid.age_hours(concept) for concept in CORE_VITALS])

    @cached_property
    def observed(self) -> Bools:
        """Return True while vital signs are being charted."""
        return ~np.isnan(self.vitals_age_hours)

    @cached_property
    def gcs(self) -> Consciousness:
        """Return the examinations of consciousness that each row knows."""
        return consciousness(self.grid, self.definition.sofa.intubated_gcs)

    @property
    def sofa_bands(self) -> dict[str, Bands]:
        """Return the cut-offs of the definition's version of SOFA."""
        return BY_VERSION[self.definition.sofa.table].bands

    @cached_property
    def sofa(self) -> OrganScore:
        """Return SOFA for every row, children's included: the caller must leave those out."""
        rules = self.definition.sofa
        score = (sofa2 if rules.table == "sofa-2" else sofa)(self.grid, rules, self.gcs)
        if self.definition.baseline != "chronic":
            return score
        return replace(score, baseline=chronic_baseline(self.grid, score, self.sofa_bands))

    @cached_property
    def bedside(self) -> dict[str, Floats]:
        """Return each bedside score by name. One that has no version for children is NaN for them."""
        grid, gcs = self.grid, self.gcs.latest
        scores = {score.name: score.adult(grid, gcs) for score in BEDSIDE_SCORES}
        if self.child.any():
            for score in BEDSIDE_SCORES:
                for_child = score.child(grid) if score.child else np.nan
                scores[score.name] = np.where(self.child, for_child, scores[score.name])
        return scores

    @cached_property
    def phoenix(self) -> OrganScore:
        """Return the Phoenix score for every row."""
        return phoenix.phoenix(self.grid, self.gcs, self.definition.sofa.organ_support)

    @cached_property
    def psofa(self) -> OrganScore:
        """Return pediatric SOFA for every row."""
        return psofa(self.grid, self.definition.sofa, self.gcs)

    def defining_score(self, row: int) -> OrganScore:
        """Return the score that decides this patient's state."""
        return self.phoenix if self.child[row] else self.sofa

    @cached_property
    def acute_points(self) -> dict[str, Floats]:
        """Return each organ's points above its chronic baseline. A child's are the higher of pSOFA's and Phoenix's."""
        adult = self.sofa.acute_points
        if not self.child.any():
            return adult
        by_age = replace(self.psofa, baseline=self.sofa.baseline).acute_points
        by_age |= {name: np.fmax(by_age[name], organ.points) for name, organ in self.phoenix.organs.items()}
        return {name: np.where(self.child, by_age[name], points) for name, points in adult.items()}

    @cached_property
    def hours_off_vasopressors(self) -> Floats:
        """Return 0 while a vasopressor runs, and inf if none has."""
        return hours_off_vasopressors(self.grid)

    @cached_property
    def on_vasopressor(self) -> Bools:
        """Return True while a vasopressor runs."""
        return self.hours_off_vasopressors == 0

    @cached_property
    def hypoperfusion(self) -> Bools:
        """Return True where lactate and circulation show hypoperfusion, whatever its cause."""
        adult = hypoperfusion(self.grid, self.on_vasopressor)
        return np.where(self.child, phoenix.hypoperfusion(self.grid), adult) if self.child.any() else adult

    @cached_property
    def episodes(self) -> Episodes:
        """Return each row's state, with its evidence."""
        return episodes(self.grid, self.definition, self._antimicrobials, self._criteria_of)

    @cached_property
    def facts(self) -> CareFacts:
        """Return what has been ordered, given and done."""
        return CareFacts(self.grid, self._antimicrobials)

    @cached_property
    def bundle(self) -> BundleProgress:
        """Return the progress of the sepsis bundle."""
        grid = self.grid
        condition = PatientCondition(
            grid, self.child, self.hours_off_vasopressors, self.hypoperfusion, self.acute_points
        )
        clocks = start_clocks(grid, self.episodes, self.facts, condition)
        return BundleProgress(grid, clocks, self._antimicrobials, self.facts, condition, self.definition.bundle)

    @cached_property
    def _antimicrobials(self) -> list[Antimicrobials]:
        return [Antimicrobials(stay) for stay in self.grid.stays]

    def _criteria_of(self, stay: int) -> EpisodeCriteria:
        return self._child_criteria if self.child[self.grid.offsets[stay]] else self._adult_criteria

    @cached_property
    def _child_criteria(self) -> EpisodeCriteria:
        score = self.phoenix
        hours_off = phoenix.hours_since_cardiovascular_point(self.grid, score)
        return EpisodeCriteria(self.grid, score, lambda row, _: phoenix.shock(score, row), hours_off, self.observed)

    @cached_property
    def _adult_criteria(self) -> EpisodeCriteria:
        resuscitated = fluid_resuscitated(self.grid) if self.definition.shock_needs_fluids else None
        shock = ShockCriteria(self.grid, self.hours_off_vasopressors, resuscitated)
        return EpisodeCriteria(self.grid, self.sofa, shock.met, self.hours_off_vasopressors, self.observed)
