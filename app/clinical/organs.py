"""An organ score that keeps its evidence: which value, from when, earned the points."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats, filled
from app.chart.series import Readings


def total(points: Iterable[Floats]) -> Floats:
    """The sum of what was measured; NaN if nothing was."""
    stacked = np.array(list(points))
    return np.where(np.isnan(stacked).all(axis=0), np.nan, filled(stacked).sum(axis=0))


class Finding(NamedTuple):
    """One way for an organ to earn points, row by row."""

    concept: str
    readings: Readings
    points: Floats
    note: str = ""

    def since(self, row: int) -> float:
        """When a value was taken, or an infusion began."""
        return float(min(self.readings.time[row], self.readings.known[row]))


@dataclass(frozen=True)
class Organ:
    findings: list[Finding]
    adds_up_to: int | None = None  # the cap, where findings add; otherwise the worst one counts

    @cached_property
    def points(self) -> Floats:
        """NaN where the organ is unmeasured."""
        each = [finding.points for finding in self.findings]
        return np.minimum(total(each), self.adds_up_to) if self.adds_up_to else reduce(np.fmax, each)

    def evidence(self, row: int) -> list[Finding]:
        """What earned the points, or with none what shows that; nothing if the organ is unmeasured."""
        if self.adds_up_to and self.points[row] > 0:
            return [it for it in self.findings if it.points[row] > 0]
        return [it for it in self.findings if it.points[row] == self.points[row]][:1]


class Moment(NamedTuple):
    happened: float
    knowable: float


def when_all(*moments: Moment) -> Moment:
    return Moment(max(it.happened for it in moments), max(it.knowable for it in moments))


@dataclass(frozen=True)
class OrganScore:
    name: str
    organs: dict[str, Organ]

    @cached_property
    def total(self) -> Floats:
        return total(organ.points for organ in self.organs.values())

    def only(self, organ: str) -> "OrganScore":
        return OrganScore(self.name, {organ: self.organs[organ]})

    def reached(self, points: float, row: int) -> Moment:
        """When the evidence of this row first added up to so many points."""
        found = [it for organ in self.organs.values() for it in organ.evidence(row) if it.points[row] > 0]

        def first(times: list[float]) -> float:
            in_order = sorted(zip(times, (float(it.points[row]) for it in found), strict=True))
            so_far = accumulate(earned for _, earned in in_order)
            return next((time for (time, _), it in zip(in_order, so_far, strict=True) if it >= points), min(times))

        return Moment(first([it.since(row) for it in found]), first([float(it.readings.known[row]) for it in found]))
