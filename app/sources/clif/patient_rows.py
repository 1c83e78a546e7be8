"""Rows of numbers filed by patient, in whatever order they arrive and in bounded memory."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from app.chart.arrays import Floats, Ints
from app.sources.temporary import no_space, temporary_file

_ROWS_AT_ONCE = 2**18
_BYTES_IN_A_NUMBER = 8


class PatientRows:
    """A table sorted by patient, with a counting sort. Add batches and call `finish`; a patient is then one slice.

    Past `memory_bytes` the rows go to a temporary file.
    """

    def __init__(self, patients: int, columns: int, memory_bytes: int) -> None:
        self._bytes_left = memory_bytes
        self._counts = np.zeros(patients, np.int64)
        self._batches: list[Floats] = []  # each with the patient's number as a first column
        self._overflow: IO[bytes] | None = None
        self._sorted: Floats = np.empty((0, columns))
        self._starts = np.zeros(patients + 1, np.int64)

    def add(self, patient: Ints, rows: Floats) -> None:
        """Take a batch of rows, with the number of the patient that each belongs to."""
        batch = np.column_stack([patient, rows])
        self._counts += np.bincount(patient, minlength=len(self._counts))
        self._bytes_left -= batch.nbytes
        if self._bytes_left >= 0:
            self._batches.append(batch)
            return
        try:
            self._overflow = self._overflow or temporary_file(self)
            self._overflow.write(batch.tobytes())
        except OSError as error:
            raise no_space(error) from None

    def finish(self) -> None:
        """Put the rows in order of patient, keeping each patient's in the order that they came."""
        np.cumsum(self._counts, out=self._starts[1:])
        shape = int(self._starts[-1]), self._sorted.shape[1]
        try:
            self._sorted = self._mapped(shape) if self._overflow and shape[0] else np.empty(shape)
        except OSError as error:
            raise no_space(error) from None
        next_free = self._starts[:-1].copy()
        for batch in self._drain():
            order = batch[:, 0].argsort(kind="stable")
            patient = batch[order, 0].astype(np.int64)
            rank = np.arange(len(patient)) - patient.searchsorted(patient)
            self._sorted[next_free[patient] + rank] = batch[order, 1:]
            next_free += np.bincount(patient, minlength=len(next_free))

    def of(self, patient: int) -> Floats:
        """Return one patient's rows."""
        return self._sorted[self._starts[patient] : self._starts[patient + 1]]

    def _drain(self) -> Iterator[Floats]:
        """Yield the batches in the order that they were added, freeing each."""
        while self._batches:
            yield self._batches.pop(0)
        if self._overflow:
            width = self._sorted.shape[1] + 1
            self._overflow.seek(0)
            while block := self._overflow.read(_ROWS_AT_ONCE * width * _BYTES_IN_A_NUMBER):
                yield np.frombuffer(block).reshape(-1, width)
            self._overflow.close()

    def _mapped(self, shape: tuple[int, int]) -> Floats:
        """Return an array that is backed by a temporary file."""
        file = temporary_file(self)
        for first in range(0, shape[0], _ROWS_AT_ONCE):  # a full disk is an error here, but a crash once it is mapped
            file.write(bytes(min(_ROWS_AT_ONCE, shape[0] - first) * shape[1] * _BYTES_IN_A_NUMBER))
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r+", shape=shape))
