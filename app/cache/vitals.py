"""Settled vital signs as arrays, so that a long stay's are read once and not at each poll.

They go through the one reader like all else. Their FHIR is kept too, and is read again if the reader changes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import zstandard

import app
from app.cache.packing import TIGHTLY, Resources, as_records, of_types
from app.cache.sorting import Sort, sort_of
from app.chart.chart import NO_MEASUREMENTS, Chart, Measurements
from app.chart.doubts import Doubt
from app.settings import Settings
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.reader import read_chart
from app.terminology.lookup import Terminology

_READER = ("terminology", "chart", "sources/fhir/read", "sources/fhir/resources", "cache/vitals.py")


class Vitals(NamedTuple):
    """All that the reader made of some vital signs."""

    measurements: Measurements = NO_MEASUREMENTS
    doubts: Sequence[Doubt] = ()

    def packed(self) -> bytes:
        """Return these as bytes. Like bytes of each number are put together, which halves their size."""
        table = np.array(self.measurements, dtype="<f8").reshape(-1)
        by_byte = table.view(np.uint8).reshape(-1, 8).T.tobytes()
        return zstandard.compress(msgspec.msgpack.encode((by_byte, self.doubts)), TIGHTLY)

    @classmethod
    def unpacked(cls, blob: bytes) -> Self:
        """Return what was packed."""
        by_byte, doubts = msgspec.msgpack.decode(zstandard.decompress(blob), type=tuple[bytes, list[Doubt]])
        table = np.frombuffer(by_byte, np.uint8).reshape(8, -1).T.copy().view("<f8")
        concept, time, known, value = table.reshape(4, -1)
        return cls(Measurements(concept.astype(np.int64), time, known, value), doubts)

    @classmethod
    def joined(cls, each: Sequence[Self]) -> Self:
        """Return several as one."""
        if len(each) < 2:
            return each[0] if each else cls()
        columns = zip(*(vitals.measurements for vitals in each), strict=True)
        return cls(Measurements.of(*map(np.concatenate, columns)), [doubt for it in each for doubt in it.doubts])

    def added_to(self, chart: Chart) -> Chart:
        """Return the chart as it would be had these been read with it."""
        if not (len(self.measurements.time) or self.doubts):
            return chart
        measurements = _merged(self.measurements, chart.measurements)
        return replace(chart, measurements=measurements, doubts=sorted([*chart.doubts, *self.doubts]))


def read_vitals(
    resources: Resources, context: Resources, patient_id: str, terminology: Terminology
) -> tuple[Vitals, Resources]:
    """Read the vital signs among these resources. Returns them, and the resources that they were made from.

    Returns none at all if the reader makes anything of them but measurements and doubts.
    """
    chosen = {
        key: resource
        for key, resource in resources.items()
        if key[0] is fhir.Observation and sort_of(resource, terminology) is Sort.VITAL_SIGN
    }
    if not chosen:
        return Vitals(), {}
    context = of_types(context, fhir.Patient, fhir.Encounter)
    bare, full = (read_chart(as_records(it).of(patient_id), terminology) for it in (context, context | chosen))
    others = {field.name for field in fields(Chart)} - {"patient", "measurements", "doubts"}
    if any(repr(getattr(bare, name)) != repr(getattr(full, name)) for name in others):  # repr, since NaN != NaN
        return Vitals(), {}
    return Vitals(full.measurements, list((Counter(full.doubts) - Counter(bare.doubts)).elements())), chosen


def reader_fingerprint(settings: Settings) -> str:
    """Return a text that changes with the reader's code, its dictionary, or the site's additions to that."""
    paths = [Path(app.__file__).parent / name for name in _READER] + [Path(name) for name in settings.overlays]
    chosen = (settings.overlays, settings.mimic_overlay, str(getattr(settings, "timezone", None)))
    fingerprint = blake2b(msgspec.json.encode(chosen), digest_size=12)
    for file in _files_in(paths):
        fingerprint.update(file.read_bytes())
    return fingerprint.hexdigest()


def _files_in(paths: Iterable[Path]) -> Iterable[Path]:
    for path in paths:
        inside = sorted(file for file in path.rglob("*") if file.suffix != ".pyc") if path.is_dir() else [path]
        yield from filter(Path.is_file, inside)


def _merged(settled: Measurements, recent: Measurements) -> Measurements:
    """Return both in order. Only where their times overlap is anything sorted, so the cost is little but a copy."""
    pieces: list[Sequence[np.ndarray]] = []
    settled_at = recent_at = 0
    while settled_at < len(settled.concept):
        concept = settled.concept[settled_at]
        settled_end = int(settled.concept.searchsorted(concept, "right"))
        first, recent_end = (int(recent.concept.searchsorted(concept, side)) for side in ("left", "right"))
        pieces.append([column[recent_at:first] for column in recent])
        newer = [column[first:recent_end] for column in recent]
        overlap = settled_end
        if first < recent_end:
            overlap = settled_at + int(settled.time[settled_at:settled_end].searchsorted(recent.time[first]))
        if overlap < settled_end:
            both = zip(settled, newer, strict=True)
            columns: list[Any] = [np.concatenate([old[overlap:settled_end], new]) for old, new in both]
            newer = list(Measurements.of(*columns))
        pieces += [[column[settled_at:overlap] for column in settled], newer]
        settled_at, recent_at = settled_end, recent_end
    pieces.append([column[recent_at:] for column in recent])
    return Measurements(*map(np.concatenate, zip(*pieces, strict=True)))
