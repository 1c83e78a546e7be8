"""Every feature by name and family, and the function that computes them."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

import numpy as np

from app.chart.arrays import Floats
from app.predictors.signals.physiomarkers import change, complexity, descriptive, memory, spectra
from app.predictors.signals.physiomarkers.batch import WindowBatch

MIN_WINDOW_LENGTH = 30
SAMPLE_PAIRS_AT_ONCE = 1 << 20  # the entropies compare every two samples of a window: 8 MB of distances


class Family(StrEnum):
    """The paper's four groups, as far as its text names them."""

    DESCRIPTIVE = "descriptive statistics"
    CHANGE = "change statistics"
    SIGNAL_PROCESSING = "signal processing"
    COMPLEXITY = "signal complexity"


_EXTRACTORS = {
    **dict.fromkeys(descriptive.EXTRACTORS, Family.DESCRIPTIVE),
    **dict.fromkeys(change.EXTRACTORS, Family.CHANGE),
    **dict.fromkeys(spectra.EXTRACTORS + memory.EXTRACTORS, Family.SIGNAL_PROCESSING),
    **dict.fromkeys(complexity.EXTRACTORS, Family.COMPLEXITY),
}

FEATURE_FAMILIES: Mapping[str, Family] = {
    name: family for extractor, family in _EXTRACTORS.items() for name in extractor.names
}
FEATURE_NAMES = tuple(FEATURE_FAMILIES)


def window_features(windows: Floats, only: Sequence[str] | None = None) -> Floats:
    """Return a row for each window and a column for each of FEATURE_NAMES, or for each name in `only`, in its order.

    A feature is NaN where a window leaves it undefined, as a flat one does its autocorrelation, and never infinite.
    """
    names = FEATURE_NAMES if only is None else only
    if unknown := sorted(set(names) - FEATURE_FAMILIES.keys()):
        raise ValueError(f"unknown features: {', '.join(unknown)}")
    if windows.ndim != 2 or windows.shape[1] < MIN_WINDOW_LENGTH:
        raise ValueError(f"windows must be rows of at least {MIN_WINDOW_LENGTH} samples, not shape {windows.shape}")

    wanted = set(names)
    needed = [extractor for extractor in _EXTRACTORS if not wanted.isdisjoint(extractor.names)]
    position = {name: index for index, name in enumerate(name for extractor in needed for name in extractor.names)}
    order = [position[name] for name in names]

    table = np.empty((len(windows), len(names)))
    chunk = max(1, SAMPLE_PAIRS_AT_ONCE // windows.shape[1] ** 2)
    for start in range(0, len(windows) if needed else 0, chunk):
        batch = WindowBatch(np.ascontiguousarray(windows[start : start + chunk], dtype=float))
        if not np.isfinite(batch.values).all():
            raise ValueError("windows must be finite: fill the gaps, or leave those windows out")
        table[start : start + chunk] = np.concatenate([extractor.compute(batch) for extractor in needed])[order].T
    return table
