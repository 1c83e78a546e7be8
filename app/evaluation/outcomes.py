"""What happened to each patient, row by row: the truth that scores are judged against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.evaluation.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Row-aligned arrays. The rows of a stay are contiguous and in time order."""

    patient: Ints
    stay: Ints
    hour: Floats
    """Hours since the stay began."""
    hours_to_onset: Floats
    """Infinite where the stay never has the outcome; zero or less at and after onset."""
    horizon: float
    """A row is positive when onset is at most this many hours away, or past."""

    def __post_init__(self) -> None:
        self.check_aligned(stay=self.stay, hour=self.hour, hours_to_onset=self.hours_to_onset)
        if np.isnan(self.hours_to_onset).any():
            raise ValueError("hours_to_onset holds NaN: use inf for a stay that never has the outcome")
        if len(np.unique(self.stay[self.first_rows])) < len(self.first_rows):
            raise ValueError("the rows of each stay must be contiguous")
        if ((np.diff(self.hour) < 0) & (self.stay[1:] == self.stay[:-1])).any():
            raise ValueError("the rows of each stay must be in time order")

    def __len__(self) -> int:
        return len(self.patient)

    def check_aligned(self, **arrays: Floats | Ints | Bools) -> None:
        """Raise ValueError unless each array has one value for each row. Numpy might otherwise broadcast it."""
        for name, array in arrays.items():
            if array.shape != (len(self),):
                raise ValueError(f"{name} must have one value for each of {len(self)} rows, not shape {array.shape}")

    def select(self, rows: Bools) -> "Outcomes":
        """Return the outcomes of the chosen rows, such as a subgroup's."""
        return Outcomes(self.patient[rows], self.stay[rows], self.hour[rows], self.hours_to_onset[rows], self.horizon)

    @cached_property
    def case(self) -> Bools:
        """Return, for each row, whether its stay ever has the outcome."""
        return self.hours_to_onset < np.inf

    @cached_property
    def positive(self) -> Bools:
        """Return the hourly label: True where onset is within the horizon, or past."""
        return self.case & (self.hours_to_onset <= self.horizon)

    @cached_property
    def first_rows(self) -> Ints:
        """Return the index of each stay's first row."""
        return run_starts(self.stay)

    def in_time(self, lead: float) -> Bools:
        """Return a mask of the rows at which an alert would precede onset by `lead` hours or more."""
        return (self.hours_to_onset > 0) & (self.hours_to_onset >= lead)

    def first_of_each_stay(self, chosen: Bools) -> Ints:
        """Return the index of the earliest chosen row of each stay that has one."""
        rows = np.flatnonzero(chosen)
        return rows[run_starts(self.stay[rows])]

    def count_stays(self, chosen: Bools) -> int:
        """Return how many stays have at least one of the chosen rows."""
        return len(self.first_of_each_stay(chosen))

    def peaks(self, score: Floats, lead: float) -> tuple[Ints, Floats]:
        """Return each stay's first row and highest score, among rows at least `lead` hours before onset.

        A stay with no such row is left out. One that has no score in them gets NaN.
        """
        rows = np.flatnonzero(self.in_time(lead))
        starts = run_starts(self.stay[rows])
        return rows[starts], np.fmax.reduceat(score[rows], starts)


def run_starts(labels: Ints) -> Ints:
    """Return the index at which each run of equal labels begins."""
    changed = np.ones(len(labels), dtype=bool)
    changed[1:] = labels[1:] != labels[:-1]
    return np.flatnonzero(changed)
