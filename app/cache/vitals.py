"""Settled vital signs as arrays, so that a long stay's are read once and not at each poll.

The arrays come from the ordinary FHIR reader. The FHIR is kept too, and is read again if that reader changes.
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
from app.cache.classification import ObservationClass, classify
from app.cache.packing import TIGHTLY, Resources, as_records, of_types
from app.chart.chart import NO_MEASUREMENTS, Chart, Measurements
from app.chart.doubts import Doubt
from app.settings import Settings
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.reader import read_chart
from app.terminology.lookup import Terminology

# The code and data, under app/, that decide what the arrays hold.
READER_PATHS = ("terminology", "chart", "sources/fhir/read", "sources/fhir/resources", "cache/vitals.py")


class Vitals(NamedTuple):
    """The measurements and doubts that were read from some vital signs."""

    measurements: Measurements = NO_MEASUREMENTS
    doubts: Sequence[Doubt] = ()

    def packed(self) -> bytes:
        """Return these as bytes. A byte shuffle before compression halves their size."""
        table = np.array(self.measurements, dtype="<f8").reshape(-1)
        by_byte = table.view(np.uint8).reshape(-1, 8).T.tobytes()
        return zstandard.compress(msgspec.msgpack.encode((by_byte, self.doubts)), TIGHTLY)

    @classmethod
    def unpacked(cls, blob: bytes) -> Self:
        """Return the vital signs that `packed` turned into bytes."""
        by_byte, doubts = msgspec.msgpack.decode(zstandard.decompress(blob), type=tuple[bytes, list[Doubt]])
        table = np.frombuffer(by_byte, np.uint8).reshape(8, -1).T.copy().view("<f8")
        concept, time, known, value = table.reshape(4, -1)
        return cls(Measurements(concept.astype(np.int64), time, known, value), doubts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return several parts' vital signs as one."""
        if len(parts) < 2:
            return parts[0] if parts else cls()
        columns = zip(*(part.measurements for part in parts), strict=True)
        return cls(Measurements.of(*map(np.concatenate, columns)), [doubt for part in parts for doubt in part.doubts])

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

    Returns none if they change anything in the chart but its measurements and doubts, which arrays could not hold.
    """
    chosen = {
        key: resource
        for key, resource in resources.items()
        if key[0] is fhir.Observation and classify(resource, terminology) is ObservationClass.VITAL_SIGN
    }
    if not chosen:
        return Vitals(), {}
    context = of_types(context, fhir.Patient, fhir.Encounter)
    bare = read_chart(as_records(context).of(patient_id), terminology)
    full = read_chart(as_records(context | chosen).of(patient_id), terminology)
    others = {field.name for field in fields(Chart)} - {"patient", "measurements", "doubts"}
    if any(repr(getattr(bare, name)) != repr(getattr(full, name)) for name in others):  # repr, since NaN != NaN
        return Vitals(), {}
    return Vitals(full.measurements, list((Counter(full.doubts) - Counter(bare.doubts)).elements())), chosen


def reader_fingerprint(settings: Settings) -> str:
    """Return a text that changes with the reader's code, its dictionary, or the site's additions to that."""
    paths = [Path(app.__file__).parent / name for name in READER_PATHS] + [Path(name) for name in settings.overlays]
    chosen = (settings.overlays, settings.mimic_overlay, str(settings.timezone))
    fingerprint = blake2b(msgspec.json.encode(chosen), digest_size=12)
    for file in _files_in(paths):
        fingerprint.update(file.read_bytes())
    return fingerprint.hexdigest()


def _files_in(paths: Iterable[Path]) -> Iterable[Path]:
    for path in paths:
        inside = sorted(file for file in path.rglob("*") if file.suffix != ".pyc") if path.is_dir() else [path]
        yield from filter(Path.is_file, inside)


def _merged(settled: Measurements, recent: Measurements) -> Measurements:
    """Merge two sorted sets of measurements, a concept at a time. Only where their times overlap is anything sorted."""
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
