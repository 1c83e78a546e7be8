"""Signal complexity: how irregular the window is."""

import numpy as np

from app.chart.arrays import Bools, Floats
from app.predictors.signals.arrays import divide
from app.predictors.signals.physiomarkers.batch import Columns, Extractor, WindowBatch, features

TOLERANCE_PERCENTS = (10, 30, 50, 70, 90)
BINS = 10
PEAK_SUPPORTS = (1, 3, 5, 10)


def approximate_entropy(percent: int) -> Extractor:
    """Return an extractor of Pincus's ApEn, for runs of two that match within `percent` of the SD.

    Each tolerance is costly, so each has its own extractor and is computed only if wanted.
    """

    @features(f"approximate_entropy_{percent}")
    def extractor(batch: WindowBatch) -> Columns:
        pairs, triples = (np.log(count / count.shape[1]).mean(axis=1) for count in _alike_runs(batch, percent / 100))
        return [np.abs(pairs - triples)]

    return extractor


@features("sample_entropy")
def sample_entropy(batch: WindowBatch) -> Columns:
    """Return the sample entropy, or NaN if no run matches.

    This follows tsfresh, which counts one more run of two than Richman and Moorman do.
    """
    pairs, triples = ((count - 1).sum(axis=1) for count in _alike_runs(batch, 0.2))
    return [np.log(divide(pairs, triples))]


@features("binned_entropy")
def binned_entropy(batch: WindowBatch) -> Columns:
    """Return the entropy of a histogram of ten equal bins."""
    lower_edges = batch.minimum + np.outer(np.arange(BINS), batch.span / BINS)
    at_or_above = (batch.values >= lower_edges[:, :, None]).sum(axis=2)
    share = -np.diff(at_or_above, axis=0, append=0) / batch.length
    return [(share * np.log(divide(1, share, undefined=1))).sum(axis=0)]


@features("complexity_estimate")
def complexity_estimate(batch: WindowBatch) -> Columns:
    """Return the root sum of squared steps, in SDs (Batista's CID); 0 for a flat window."""
    return [divide(np.sqrt(np.vecdot(batch.steps, batch.steps)), batch.sd, undefined=0)]


@features(*(f"peaks_{support}" for support in PEAK_SUPPORTS))
def peaks(batch: WindowBatch) -> Columns:
    """Count the samples that are higher than 1, 3, 5 and 10 neighbours on both sides."""
    x = batch.values
    is_peak = np.ones(x.shape, dtype=bool)
    counts = {}
    for reach in range(1, max(PEAK_SUPPORTS) + 1):
        middle = x[:, reach:-reach]
        is_peak = is_peak[:, 1:-1] & (middle > x[:, : -2 * reach]) & (middle > x[:, 2 * reach :])
        counts[reach] = is_peak
    return [counts[support].sum(axis=1) for support in PEAK_SUPPORTS]


def _alike_runs(batch: WindowBatch, tolerance_in_sds: float) -> tuple[Floats, Floats]:
    """Count, for each run of two samples and each of three, the runs in its window that match it (itself too)."""
    close = batch.distances <= (tolerance_in_sds * batch.sd)[:, None, None]
    pairs = close[:, :-1, :-1] & close[:, 1:, 1:]
    triples = pairs[:, :-1, :-1] & close[:, 2:, 2:]
    return _count(pairs), _count(triples)


def _count(matches: Bools) -> Floats:
    # Adding bytes into the narrowest type that cannot overflow is several times faster than adding booleans.
    return matches.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(matches.shape[1])).astype(float)


EXTRACTORS = (
    *map(approximate_entropy, TOLERANCE_PERCENTS),
    sample_entropy,
    binned_entropy,
    complexity_estimate,
    peaks,
)
