"""An organ score that keeps its evidence: which value, from when, earned the points."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats
from app.chart.series import Readings
from app.clinical.tables.points import total, worst


class OrganCriterion(NamedTuple):
    """One way for an organ to earn points, row by row."""

    concept: str
    readings: Readings
    points: Floats
    note: str = ""

    def since(self, row: int) -> float:
        """Return when a value was taken, or an infusion began."""
        return float(min(self.readings.time[row], self.readings.known[row]))


@dataclass(frozen=True)
class Organ:
    """The criteria of one organ system."""

    criteria: list[OrganCriterion]
    sum_capped_at: int | None = None  # if set, the criteria add up to at most this; otherwise the worst one counts

    @cached_property
    def points(self) -> Floats:
        """Return the organ's points by row, NaN where it is unmeasured."""
        each = [criterion.points for criterion in self.criteria]
        return np.minimum(total(*each), self.sum_capped_at) if self.sum_capped_at else worst(*each)

    def evidence(self, row: int) -> list[OrganCriterion]:
        """Return the criteria that earned the points, or one that shows 0; none if the organ is unmeasured."""
        if self.sum_capped_at and self.points[row] > 0:
            return [criterion for criterion in self.criteria if criterion.points[row] > 0]
        return [criterion for criterion in self.criteria if criterion.points[row] == self.points[row]][:1]


class Moment(NamedTuple):
    """When something happened, and when the chart first showed it."""

    happened: float
    knowable: float


def when_all(*moments: Moment) -> Moment:
    """Return the moment from which all of these held."""
    return Moment(max(moment.happened for moment in moments), max(moment.knowable for moment in moments))


@dataclass(frozen=True)
class OrganScore:
    """A score such as SOFA, with the points that the patient has even when well."""

    name: str
    organs: dict[str, Organ]
    baseline: dict[str, Floats] = field(default_factory=dict)  # 0 for an organ that is left out

    @cached_property
    def total(self) -> Floats:
        """Return the score as published, baseline and all."""
        return total(*(organ.points for organ in self.organs.values()))

    @cached_property
    def acute_points(self) -> dict[str, Floats]:
        """Return each organ's points above its own baseline, so that one organ never offsets another."""
        return {
            name: np.maximum(organ.points - self.baseline[name], 0) if name in self.baseline else organ.points
            for name, organ in self.organs.items()
        }

    @cached_property
    def acute_total(self) -> Floats:
        """Return the points above the baseline."""
        return total(*self.acute_points.values()) if self.baseline else self.total

    def only(self, organ: str) -> "OrganScore":
        """Return the score of one organ alone."""
        return OrganScore(self.name, {organ: self.organs[organ]})

    def reached(self, points: float, row: int) -> Moment:
        """Return when the evidence of this row first added up to so many points above the baseline."""
        scoring = [
            (criterion, min(float(criterion.points[row]), acute))
            for name, organ in self.organs.items()
            if (acute := float(self.acute_points[name][row])) > 0
            for criterion in organ.evidence(row)
        ]

        def first_time(timed: list[tuple[float, float]]) -> float:
            """Return when a running total of these (time, points) pairs gets there."""
            times, earned = zip(*sorted(timed), strict=True)
            enough = (time for time, so_far in zip(times, accumulate(earned), strict=True) if so_far >= points)
            return float(next(enough, times[0]))

        return Moment(
            first_time([(criterion.since(row), earned) for criterion, earned in scoring]),
            first_time([(float(criterion.readings.known[row]), earned) for criterion, earned in scoring]),
        )
