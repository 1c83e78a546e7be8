"""The ranges of a model's training data, which show when a patient is unlike any that it learned from."""

from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from app.chart.arrays import Bools, Floats
from app.evaluation.arrays import Ints

TAIL = 0.0005  # of the training hours, on either side: mostly charting errors
FEWEST_STAYS = 200  # with a measurement, for it to have a range
# The model is meant for the very ill, so one or two extreme values do not make it abstain.
FEWEST_OUTLIERS = 4  # values well outside their ranges at once
WELL_OUTSIDE, FAR_OUTSIDE = 0.1, 0.5  # in widths of the range


class TrainingRanges(msgspec.Struct, frozen=True):
    """A range for each of some columns, or None where too little is known."""

    low: list[float | None]
    high: list[float | None]

    @classmethod
    def of(cls, values: Floats, stay: Ints) -> Self:
        """Return the range of each column among these rows."""
        ranges = [_range_of(column, stay) for column in values.T]
        return cls(low=[low for low, _ in ranges], high=[high for _, high in ranges])

    def joined(self, other: Self) -> Self:
        """Return ranges that cover both these and the other's."""
        low = np.fmin(*np.array([self.low, other.low], dtype=float))
        high = np.fmax(*np.array([self.high, other.high], dtype=float))
        return type(self)(_none_for_nan(low), _none_for_nan(high))

    def outliers(self, values: Floats, decisive: Bools) -> Bools:
        """Mark the rows with one `decisive` column far outside its range, or several others well outside theirs."""
        low, high = np.array([self.low, self.high], dtype=float)
        margin = (high - low) * np.where(decisive, FAR_OUTSIDE, WELL_OUTSIDE)
        outside = (values < low - margin) | (values > high + margin)
        return outside[:, decisive].any(axis=1) | (outside.sum(axis=1) >= FEWEST_OUTLIERS)

    def save(self, folder: Path) -> None:
        """Write the ranges to the folder."""
        (folder / "ranges.json").write_bytes(msgspec.json.encode(self) + b"\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        return msgspec.json.decode((folder / "ranges.json").read_bytes(), type=cls)


def _range_of(column: Floats, stay: Ints) -> tuple[float | None, float | None]:
    measured = ~np.isnan(column)
    if len(np.unique(stay[measured])) < FEWEST_STAYS:
        return None, None
    low, high = np.quantile(column[measured], [TAIL, 1 - TAIL]).tolist()
    return (round(low, 2), round(high, 2)) if low < high else (None, None)


def _none_for_nan(limits: Floats) -> list[float | None]:
    return [None if np.isnan(limit) else limit for limit in limits.tolist()]
