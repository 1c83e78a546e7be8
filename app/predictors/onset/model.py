"""The model of time since infection as it is served, saved and loaded."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import ClassVar, Self

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.chart.time import HOUR
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.predictors.base import adults_only
from app.predictors.model import answerable
from app.predictors.onset.answers import ESTIMATE, Onsets, Tolerances, answer
from app.predictors.onset.card import Basis, OnsetCard
from app.predictors.onset.estimation_points import estimation_points
from app.predictors.onset.evidence import evidence_at
from app.predictors.onset.lead import FixedLead, LeadRule, neighbour_votes
from app.predictors.onset.library import Library, Matches
from app.predictors.onset.trajectories import normalised, trajectories

LIBRARY, RULE = "library.json", "rule.json"


@dataclass(frozen=True)
class OnsetModel:
    """A trained model of time since infection, ready to serve."""

    title: ClassVar[str] = "Time since infection"

    library: Library
    tolerances: Tolerances
    rule: LeadRule | None  # None is the paper's method: each hour's own nearest neighbour
    card: OnsetCard

    @property
    def basis(self) -> Basis:
        """Return how this model arrives at its answer."""
        if self.rule is None:
            return "paper"
        return "fixed-lead" if isinstance(self.rule, FixedLead) else "combined"

    def estimate(self, course: Course, rows: Ints, *, ungated: bool = False) -> Onsets:
        """Answer for adults with a suspected infection. When ungated, anyone else gets the paper's method."""
        suspected = course.episodes.state[rows] >= State.SUSPECTED_INFECTION
        wanted = ungated | (adult(course)[rows] & suspected)
        if self.rule is None:
            return self._by_neighbour(course, rows, wanted)
        onsets = self._by_neighbour(course, rows, wanted & ~suspected)
        by_rule = np.flatnonzero(wanted & suspected)
        for point, members in estimation_points(course, rows[by_rule]).items():
            evidence = evidence_at(course.grid, point, self.library.concepts, self.library.spacing)
            lead = self.rule.lead(evidence, neighbour_votes(self.library, evidence))
            indices = by_rule[members]
            since_suspicion = (course.grid.time[rows[indices]] - point.suspected_at) / HOUR
            onsets.hours[indices], onsets.low[indices], onsets.high[indices] = np.add.outer(lead, since_suspicion)
            onsets.kind[indices] = ESTIMATE
            onsets.at[indices] = point.suspected_at - lead.hours * HOUR
        return onsets

    def _by_neighbour(self, course: Course, rows: Ints, wanted: Bools) -> Onsets:
        """Answer for the wanted rows by the paper's method."""
        if not wanted.any():
            return Onsets.unknown(len(rows))
        library = self.library
        since_suspicion = np.where(wanted, hours_since_suspicion(course)[rows], np.nan)
        matches = Matches(np.full(len(rows), np.nan), np.full(len(rows), np.nan), np.zeros(len(rows), dtype=np.int64))
        # Once the time since suspicion passes the library's range, no match could add to it.
        to_match = wanted & ~(since_suspicion >= library.range_hours)
        if to_match.any():
            values = trajectories(course.grid, rows[to_match], library.concepts, library.spacing)
            for column, found in zip(matches, library.nearest(normalised(values, library.biomarkers)), strict=True):
                column[to_match] = found
        return answer(matches, since_suspicion, library.range_hours, self.tolerances)

    def try_on(self, course: Course) -> None:
        """Raise an error unless the model can answer for this course."""
        self.estimate(course, np.arange(len(course.grid)), ungated=True)

    def save_weights(self, folder: Path) -> None:
        """Write everything but the card."""
        for name, content in _files(self.library, self.tolerances, self.rule).items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, card: OnsetCard, folder: Path) -> Self:
        """Read the files that go with this card."""
        files = {name: (folder / name).read_bytes() for name in ([LIBRARY] if card.format == 1 else [LIBRARY, RULE])}
        if _digest(files) != card.version:
            raise ValueError("its files are not the ones that model.json describes")
        library, tolerances = msgspec.json.decode(files[LIBRARY], type=tuple[Library, Tolerances])
        return cls(library, tolerances, msgspec.json.decode(files.get(RULE, b"null"), type=LeadRule | None), card)


def version_of(library: Library, tolerances: Tolerances, rule: LeadRule | None) -> str:
    """Return the version of a model with these parts."""
    return _digest(_files(library, tolerances, rule))


def _files(library: Library, tolerances: Tolerances, rule: LeadRule | None) -> dict[str, bytes]:
    files = {LIBRARY: msgspec.json.encode((library, tolerances))}
    return files | {RULE: msgspec.json.encode(rule)} if rule else files


def _digest(files: dict[str, bytes]) -> str:
    return sha256(b"".join(files.values())).hexdigest()[:8]


def adult(course: Course) -> Bools:
    """Return the rows of patients known to be adults."""
    return answerable(adults_only(course), course)


def hours_since_suspicion(course: Course) -> Floats:
    """Return each row's hours since infection was suspected; NaN where it is not."""
    return (course.grid.time - course.episodes.times["suspected_at"]) / HOUR
