"""Every stay that a source held: when it was, which groups it falls in, and why it was left out. Never saved."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.chart.chart import Origin
from app.chart.stays import Stay
from app.chart.time import FOREVER, YEAR
from app.evaluation.arrays import Bools, Ints
from app.predictors.card import CohortStep, Span
from app.reports.groups import AGES_UNDER, NOT_RECORDED, POOLED, SMALLEST_GROUP, age_band

UNREADABLE = "the chart could not be read in full"
NOT_SAMPLED = "beyond the random sample of patients that fits in memory"


class StayEntry(NamedTuple):
    """One stay's times, demographics and reason for exclusion."""

    first_admitted: float  # the patient's earliest admission in the source
    admitted: float
    ended: float
    age: str
    sex: str
    race: str
    unit: str
    left_out: str  # the reason, or "" for a stay that is used
    public: bool


class StayLog:
    """The record of every stay in a source, from which the cohort table and the subgroups are made."""

    def __init__(self) -> None:
        self.entries: list[StayEntry] = []
        self.origins: set[Origin] = set()

    def enter(self, stays: Sequence[Stay], left_out: Sequence[str]) -> Ints:
        """Record these stays, and return their numbers. A patient's stays come in one call."""
        first_admitted: dict[str, float] = {}
        for stay in stays:
            patient_id = stay.chart.patient.id
            first_admitted[patient_id] = min(stay.admitted, first_admitted.get(patient_id, FOREVER))
        for stay, reason in zip(stays, left_out, strict=True):
            patient = stay.chart.patient
            self.entries.append(
                StayEntry(
                    first_admitted=first_admitted[patient.id],
                    admitted=stay.admitted,
                    ended=stay.end,
                    age=age_band((stay.start - patient.born) / YEAR),
                    sex=patient.sex or NOT_RECORDED,
                    race=patient.race or NOT_RECORDED,
                    unit=stay.unit or NOT_RECORDED,
                    left_out=reason,
                    public=patient.origin == "public",
                )
            )
            self.origins.add(patient.origin)
        return np.arange(len(self.entries) - len(stays), len(self.entries))

    def column(self, name: str) -> NDArray[Any]:
        """Return one field of every entry, by stay number."""
        return np.array([getattr(entry, name) for entry in self.entries])

    @property
    def dated(self) -> bool:
        """Return True if the dates are real. Public sets have none, or shifted ones."""
        return bool(self.origins) and "public" not in self.origins

    def span(self, stays: Ints) -> Span | None:
        """Return the period that these stays cover, ignoring public ones, whose dates are not real."""
        stays = stays[~self.column("public")[stays]]
        if not len(stays):
            return None
        return Span.between(self.column("admitted")[stays].min(), self.column("ended")[stays].max())

    def came_after(self, span: Span) -> Bools:
        """Return, by stay number, whether the patient was first admitted after that period."""
        return self.column("first_admitted") >= span.end

    def groups(self, trait: str, stays: Ints) -> dict[str, Bools]:
        """Return, by stay number, the members of each group that those stays fall in."""
        value = self.column(trait)
        names, counts = np.unique(value[stays], return_counts=True)
        # Even the name of a rare group could point to a patient.
        named = sorted(names[counts >= SMALLEST_GROUP].tolist(), key=lambda name: AGES_UNDER.get(name, math.inf))
        groups = {name: value == name for name in named} | {POOLED: ~np.isin(value, named)}
        return {name: members for name, members in groups.items() if members[stays].any()}

    def make_up(self, stays: Ints) -> dict[str, dict[str, float]]:
        """Return the shares of these stays by age, sex and race."""
        stays = np.unique(stays)
        return {
            trait: {name: round(float(members[stays].mean()), 2) for name, members in self.groups(trait, stays).items()}
            for trait in ("age", "sex", "race")
            if self.entries
        }

    def table(self, left_out: Mapping[str, int] = {}, used: Mapping[str, int] = {}) -> list[CohortStep]:
        """Return the cohort table, given what became of the stays that were not left out on reading."""
        reasons = Counter(entry.left_out for entry in self.entries if entry.left_out) + Counter(left_out)
        if used:
            reasons += Counter({NOT_SAMPLED: len(self.entries) - reasons.total() - sum(used.values())})
        return [
            CohortStep("Stays in the source", len(self.entries)),
            *(CohortStep(reason, stays, left_out=True) for reason, stays in reasons.items()),
            *(CohortStep(use, stays) for use, stays in used.items()),
        ]
