"""A library with its tolerances and its card: what is served, saved and loaded."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.chart.time import HOUR
from app.clinical.course import Course
from app.predictors.base import adults_only
from app.predictors.card import FORMAT
from app.predictors.model import answerable
from app.predictors.onset.answers import Onsets, Tolerances, answer
from app.predictors.onset.card import OnsetCard
from app.predictors.onset.library import Library, Matches
from app.predictors.onset.trajectories import normalised, trajectories

NAME = "onset"


@dataclass(frozen=True)
class OnsetModel:
    library: Library
    tolerances: Tolerances
    card: OnsetCard

    def estimate(self, course: Course, rows: Ints, *, ungated: bool = False) -> Onsets:
        """For adults with a suspected infection, or when ungated for whoever has vital signs."""
        library = self.library
        asked = ungated | (adult(course)[rows] & (course.episodes.state[rows] > 0))
        if not asked.any():
            return Onsets.unknown(len(rows))
        since_suspicion = np.where(asked, hours_since_suspicion(course)[rows], np.nan)
        matches = Matches(np.full(len(rows), np.nan), np.full(len(rows), np.nan), np.zeros(len(rows), dtype=np.int64))
        # Once the chart alone says more than the library can, there is nothing to look up.
        if (sought := asked & ~(since_suspicion >= library.reach)).any():
            values = trajectories(course.grid, rows[sought], library.concepts, library.spacing)
            for column, found in zip(matches, library.nearest(normalised(values, library.biomarkers)), strict=True):
                column[sought] = found
        return answer(matches, since_suspicion, library.reach, self.tolerances)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "library.json").write_bytes(msgspec.json.encode((self.library, self.tolerances)))
        (folder / "model.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.card), indent=1) + b"\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = msgspec.json.decode((folder / "model.json").read_bytes(), type=OnsetCard)
        if card.format > FORMAT or card.name != NAME:
            raise ValueError(f"it is a {card.name} model in format {card.format}")
        saved = (folder / "library.json").read_bytes()
        if _digest(saved) != card.version:
            raise ValueError("library.json is not the one that model.json describes")
        return cls(*msgspec.json.decode(saved, type=tuple[Library, Tolerances]), card)


def version_of(library: Library, tolerances: Tolerances) -> str:
    return _digest(msgspec.json.encode((library, tolerances)))


def _digest(saved: bytes) -> str:
    return sha256(saved).hexdigest()[:8]


def adult(course: Course) -> Bools:
    return answerable(adults_only(course), course)


def hours_since_suspicion(course: Course) -> Floats:
    """NaN where no infection is suspected."""
    return (course.grid.time - course.episodes.times["suspected_at"]) / HOUR
