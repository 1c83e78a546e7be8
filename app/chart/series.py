"""The events of one kind across all the stays of a grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.chart.arrays import Bools, Floats, Ints, pick


class Readings(NamedTuple):
    """Values with their two times; all three are NaN where there is none."""

    value: Floats
    time: Floats
    known: Floats

    def at(self, index: Ints) -> "Readings":
        """Return the readings at these indices, with NaN where the index is -1."""
        return Readings(pick(self.value, index), pick(self.time, index), pick(self.known, index))

    def unless(self, mask: Bools, other: "Readings") -> "Readings":
        """Return these readings, but the other's where the mask is set."""
        return Readings(*(np.where(mask, theirs, ours) for ours, theirs in zip(self, other, strict=True)))


def _keys(stay: Ints, time: Floats) -> NDArray[np.complex128]:
    """Return keys with which one search covers every stay: complex numbers sort by real part and then imaginary."""
    keys = np.empty(len(stay), dtype=np.complex128)
    keys.real, keys.imag = stay, time
    return keys


@dataclass(frozen=True, eq=False)
class Series:
    """The readings of one concept, ordered by stay and then clinical time."""

    stay: Ints
    time: Floats
    known: Floats
    value: Floats

    def __len__(self) -> int:
        return len(self.stay)

    @property
    def readings(self) -> Readings:
        """Return the values with their times."""
        return Readings(self.value, self.time, self.known)

    @cached_property
    def _keys(self) -> NDArray[np.complex128]:
        return _keys(self.stay, self.time)

    def where(self, keep: Bools | Ints | slice) -> "Series":
        """Return the events that a mask, indices or a slice select."""
        return Series(self.stay[keep], self.time[keep], self.known[keep], self.value[keep])

    def merged(self, other: "Series") -> "Series":
        """Return the events of both series, in order. Of two at one moment, this series' counts as the later."""
        if not len(other):
            return self
        if not len(self):
            return other
        both = Series(
            np.concatenate([other.stay, self.stay]),
            np.concatenate([other.time, self.time]),
            np.concatenate([other.known, self.known]),
            np.concatenate([other.value, self.value]),
        )
        return both.where(np.lexsort((both.time, both.stay)))

    def position(self, stay: Ints, time: Floats, side: Literal["left", "right"] = "right") -> Ints:
        """Return where each (stay, time) would be inserted to keep the order, as np.searchsorted does."""
        return self._keys.searchsorted(_keys(stay, time), side=side)

    def latest(self, stay: Ints, time: Floats) -> Ints:
        """Return the index of each stay's last event at or before each time; -1 where there is none."""
        if len(self) and self.stay[0] == self.stay[-1]:  # as for one patient: searching by time alone is quicker
            return np.where(stay == self.stay[0], self.time.searchsorted(time, side="right") - 1, -1)
        index = self.position(stay, time) - 1
        return np.where(self.stay[index] == stay, index, -1) if len(self) else index

    def known_by(self, index: Ints, moment: Floats) -> Ints:
        """Step each index back to the nearest event of its stay that was already known at that moment."""
        index = index.copy()
        (late,) = (pick(self.known, index) > moment).nonzero()
        while len(late):
            previous = index[late] - 1
            index[late] = np.where(self.stay[previous] == self.stay[index[late]], previous, -1)
            late = late[pick(self.known, index[late]) > moment[late]]
        return index


@dataclass(frozen=True)
class Spans:
    """Treatments, ordered by stay and then start. A span is still running at the very moment that it ends."""

    stay: Ints
    start: Floats
    end: Floats
    rate: Floats
    per_kg: Bools
    bolus_ml: Floats
    concept: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.stay)

    def where(self, keep: Bools | Ints) -> Self:
        """Return the spans that a mask or indices select."""
        return type(self)(*(column[keep] for column in vars(self).values()))

    def last_running(self, stay: Ints, time: Floats) -> Floats:
        """Return when a span last ran, as of each time: that time itself if one is running, -inf if none has."""
        if not len(self):
            return np.full(len(stay), -np.inf)
        index = _keys(self.stay, self.start).searchsorted(_keys(stay, time), side="right") - 1
        furthest = np.maximum.accumulate(_keys(self.stay, self.end)).imag
        begun = (index >= 0) & (self.stay[index] == stay)
        return np.where(begun, np.minimum(furthest[index], time), -np.inf)

    def cover(self, stay: Ints, time: Floats) -> Bools:
        """Return True where a span of that stay is running at that time."""
        return self.last_running(stay, time) == time
