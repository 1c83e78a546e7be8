"""Records that outgrow memory: NDJSON lines filed by patient in a temporary file."""

import os
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import IO

from isal import isal_zlib

from app.chart.doubts import Doubt
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.record import Filed, PatientRecord, Records
from app.sources.temporary import no_space, temporary_file

_PATIENT = "Patient/"
_BLOCK = struct.Struct("<qq")  # where the same patient's previous block starts, and this one's length
_NO_BLOCK = -1


class Spill:
    """Lines filed by key in a temporary file.

    Each key's blocks are chained on disk, so memory holds one number a key however the lines interleave.
    """

    def __init__(self, buffer_bytes: int) -> None:
        self._buffer_bytes, self._buffered = buffer_bytes, 0
        self._buffers: dict[str, bytearray] = defaultdict(bytearray)
        self._last_block: dict[str, int] = {}

    @cached_property
    def _file(self) -> IO[bytes]:
        return temporary_file(self)

    def keys(self) -> set[str]:
        """Return every key that has a line, on disk or still buffered."""
        return {*self._last_block, *self._buffers}

    def add(self, key: str, line: bytes) -> None:
        """File a line under a key, writing the buffer to disk when it is full."""
        self._buffers[key] += line if line.endswith(b"\n") else line + b"\n"
        self._buffered += len(line)
        if self._buffered > self._buffer_bytes:
            try:
                self._flush()
            except OSError as error:
                raise no_space(error) from None

    def _flush(self) -> None:
        end = self._file.seek(0, os.SEEK_END)
        for key, lines in self._buffers.items():
            block = isal_zlib.compress(lines, 1)
            previous, self._last_block[key] = self._last_block.get(key, _NO_BLOCK), end
            end += self._file.write(_BLOCK.pack(previous, len(block)) + block)
        self._file.flush()
        self._buffers.clear()
        self._buffered = 0

    def lines(self, key: str) -> Iterator[bytes]:
        """Yield a key's lines, in the order they were added."""
        blocks, start = [bytes(self._buffers.get(key, b""))], self._last_block.get(key, _NO_BLOCK)
        while start != _NO_BLOCK:
            previous, length = _BLOCK.unpack(self._read(start, _BLOCK.size))
            blocks.append(isal_zlib.decompress(self._read(start + _BLOCK.size, length)))
            start = previous
        for block in reversed(blocks):
            yield from block.split(b"\n")[:-1]

    def _read(self, start: int, length: int) -> bytes:
        if sys.platform == "linux":  # where forked workers share the file's position
            return os.pread(self._file.fileno(), length, start)
        self._file.seek(start)
        return self._file.read(length)


class BoundedRecords(Records):
    """Records that keep `memory_bytes` of lines in memory and spill the rest. With `only`, others' are dropped."""

    def __init__(
        self, parse: Callable[[bytes], fhir.AnyResource | None], memory_bytes: int, only: str | None = None
    ) -> None:
        super().__init__()
        self._parse, self._bytes_left, self._only = parse, memory_bytes, only
        self._spill = Spill(memory_bytes // 8)
        self.dropped_some = False

    def add_line(self, line: bytes, resource: fhir.AnyResource | None) -> None:
        """Keep a resource in memory, or spill its line to disk once the memory allowance is used up."""
        subject = target(resource.subject) if isinstance(resource, fhir.Clinical) else ""
        if not subject.startswith(_PATIENT):
            self.add(resource)
        elif self._only is not None and subject != _PATIENT + self._only:
            self.dropped_some = True
        elif self._bytes_left > 0:
            self._bytes_left -= len(line)
            self.add(resource)
        else:
            self._spill.add(subject.removeprefix(_PATIENT), line)

    def add_doubt(self, doubt: Doubt, patient_id: str | None = None) -> None:
        """Raise a doubt for one patient, or for all."""
        (self.doubts if patient_id is None else self._own_doubts[patient_id]).add(doubt)

    def undescribed_ids(self) -> set[str]:
        """Return the patients who are the subject of something, but have no Patient resource under any of their ids."""
        described = {linked for patient in self.described_patient_ids() for linked in self.linked_ids(patient)}
        return self._subject_ids() - described

    def _subject_ids(self) -> set[str]:
        return (super()._subject_ids() | self._spill.keys()) - {""}

    def of(self, patient_id: str, *, alone: bool = True) -> PatientRecord:
        """Return a patient's resources, with those that were spilled."""
        record, own_ids = super().of(patient_id, alone=alone), self.linked_ids(patient_id)
        strays = list(record.strays)
        for other in sorted(self._spill.keys() - set(own_ids)) if alone else ():
            held = self._by_subject[_PATIENT + other]
            for kind, resources in self._with_spilled(held, [other]).items():
                strays += [resource for key, resource in resources.items() if key not in held.get(kind, ())]
        foreign = record.foreign + len(strays) - len(record.strays)
        return replace(record, resources=self._with_spilled(record.resources, own_ids), foreign=foreign, strays=strays)

    def _with_spilled(self, held: Filed, patient_ids: list[str]) -> Filed:
        """Return the resources with those on disk added, as a copy that is freed once the chart has been made."""
        filed: Filed = defaultdict(dict, {kind: dict(resources) for kind, resources in held.items()})
        for resource in map(self._parse, chain.from_iterable(map(self._spill.lines, patient_ids))):
            assert isinstance(resource, fhir.Clinical)
            self._file(filed, self._key(resource, None), resource)
        return filed
