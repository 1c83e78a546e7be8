"""A random sample of patients that stays within a memory limit, however many are read."""

from dataclasses import replace

import numpy as np

from app.chart.arrays import Bools, Floats
from app.training.rows import Rows, joined

BYTES_BESIDE_FEATURES = 100  # a row's outcome, comparators and subgroups
MOST_ROWS = 1_400_000  # however narrow they are, since a method's working memory goes by rows too
SHRINK_FACTOR = 0.85
_HASH_RANGE = 2**32


class PatientSample:
    """Keeps a fraction of patients, chosen by their hashed ids, and lowers the fraction whenever they no longer fit."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._fraction = most_bytes, 1.0
        # The features are most of the memory, so they stay in one buffer, and the parts hold everything else.
        self._buffer, self._parts, self._length = bytearray(), list[Rows](), 0
        self._template = np.empty((0, 0))  # no rows, but the features' width and type

    def add(self, part: Rows) -> list[Rows]:
        """Add some stays. Return the hours before onset of any patients that this leaves out of the sample."""
        self._template = part.features[:0].copy()
        kept, unsampled = self._partition(part)
        self._buffer += kept.features.tobytes()
        self._keep(kept)
        row_bytes = self._template.itemsize * self._template.shape[1] + BYTES_BESIDE_FEATURES
        while self._length > min(self._most_bytes // row_bytes, MOST_ROWS):
            unsampled += self._shrink()
        return unsampled

    def rows(self) -> Rows | None:
        """Return the sample, or None if it is empty. Nothing may be added afterwards."""
        return joined(self._parts, self._features()) if self._parts else None

    def _features(self) -> Floats:
        return np.frombuffer(self._buffer, self._template.dtype).reshape(-1, self._template.shape[1])

    def _keep(self, part: Rows) -> None:
        if count := len(part.outcomes):
            self._parts.append(replace(part, features=np.empty((count, 0))))
            self._length += count

    def _partition(self, part: Rows) -> tuple[Rows, list[Rows]]:
        """Return the rows of the sampled patients, and the other patients' hours before onset, if any."""
        sampled: Bools = part.outcomes.patient % _HASH_RANGE < self._fraction * _HASH_RANGE
        if sampled.all():
            return part, []
        before_onset = ~sampled & part.outcomes.positive & part.scorable
        return part.select(sampled), [part.select(before_onset)] if before_onset.any() else []

    def _shrink(self) -> list[Rows]:
        self._fraction *= SHRINK_FACTOR
        unsampled = self._compact()
        del self._buffer[self._length * self._template.itemsize * self._template.shape[1] :]
        return unsampled

    def _compact(self) -> list[Rows]:
        """Drop the patients that are no longer sampled, moving the others' features up within the buffer."""
        features, parts = self._features(), self._parts
        self._parts, self._length, end = [], 0, 0
        unsampled = []
        for part in parts:
            start, end = end, end + len(part.outcomes)
            kept, dropped = self._partition(replace(part, features=features[start:end]))
            features[self._length : self._length + len(kept.outcomes)] = kept.features
            self._keep(kept)
            unsampled += dropped
        return unsampled
