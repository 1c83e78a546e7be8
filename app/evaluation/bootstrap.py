"""Confidence intervals by resampling patients, since the hours of one patient are far from independent."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from app.evaluation.arrays import Bools, Floats, Ints
from app.evaluation.estimate import Estimate, ratios

RowSelection = Ints | Bools | slice
Statistic = Callable[[Floats], float]

EVERY_ROW = slice(None)


class Bootstrap:
    """Resamples of patients. Every call sees the same ones, so differences are paired.

    A row's weight is how often its patient was drawn. Any statistic of those weights will do, and returns NaN for
    weights that leave it undefined:

        Bootstrap(patient).estimate(lambda weight: np.average(error, weights=weight))

    A statistic that depends only on sums is far quicker from `totals`. With `replicates=0` there are no intervals.
    """

    def __init__(self, patient: Ints, *, replicates: int = 200, seed: int = 0) -> None:
        patients, self._patient_of_row = np.unique(patient, return_inverse=True)
        self._times_drawn = _draws(len(patients), replicates, seed)

    def estimate(self, statistic: Statistic, rows: RowSelection = EVERY_ROW) -> Estimate:
        """Return the statistic with its percentile interval. It is given the weights of `rows` only."""
        return self.estimates(lambda weight: [statistic(weight)], rows)[0]

    def estimates(
        self, statistics: Callable[[Floats], Sequence[float] | Floats], rows: RowSelection = EVERY_ROW
    ) -> list[Estimate]:
        """Return several figures that share their work, each as `estimate` would."""
        patient = self._patient_of_row[rows]
        figures = [statistics(times_drawn[patient].astype(float)) for times_drawn in self._samples(patient)]
        return [with_interval(column) for column in np.array(figures, dtype=float).T]

    def totals(self, slot: Ints, slots: int, rows: RowSelection = EVERY_ROW) -> Floats:
        """Return the summed weight of the rows in each slot: shape (samples, slots).

        The first sample is the data as they are, and the others are the resamples.
        """
        from scipy.sparse import csr_array  # slow to import, and serving has no use for it

        patient = self._patient_of_row[rows]
        by_patient = csr_array((np.ones(len(slot)), (slot, patient)), shape=(slots, self._times_drawn.shape[1]))
        return (by_patient @ self._samples(patient).T).T

    def ratio(self, numerator: Floats | Bools, denominator: Floats | Bools, rows: RowSelection = EVERY_ROW) -> Estimate:
        """Return the ratio of two sums over `rows`: a mean, a share or a rate."""
        patient, patients = self._patient_of_row[rows], self._times_drawn.shape[1]
        sums = np.array([np.bincount(patient, values, patients) for values in (numerator, denominator)], dtype=float)
        return with_interval(ratios(*(sums @ self._samples(patient).T)))

    def median(self, values: Floats, rows: RowSelection = EVERY_ROW) -> Estimate:
        """Return the median of the values of `rows`."""

        def weighted_median(weight: Floats) -> float:
            return float(np.median(np.repeat(values, weight.astype(int)))) if weight.any() else np.nan

        return self.estimate(weighted_median, rows)

    def _samples(self, patient: Ints) -> NDArray[np.uint8]:
        """Return how often each patient is drawn in each sample, for a figure about these patients."""
        # One patient, resampled, shows no variation and would pass for certainty.
        varied = len(patient) > 0 and patient.min() < patient.max()
        return self._times_drawn if varied else self._times_drawn[:1]


def with_interval(by_sample: Floats) -> Estimate:
    """Return a figure from its value in the data, followed by its value in each resample."""
    value, replicates = by_sample[0], by_sample[1:]
    if not np.isfinite(value):
        return Estimate()
    defined = replicates[np.isfinite(replicates)]
    if len(defined) < max(2, len(replicates) / 2):
        return Estimate(float(value))
    # These plotting positions keep the nominal coverage; numpy's default falls short with few replicates.
    low, high = np.quantile(defined, [0.025, 0.975], method="weibull")
    return Estimate(float(value), float(low), float(high))


@lru_cache(maxsize=2)
def _draws(patients: int, replicates: int, seed: int) -> NDArray[np.uint8]:
    """Return how often each patient is drawn: once each in the first row, and then in each resample."""
    random = np.random.default_rng(seed)
    times_drawn = np.ones((replicates + 1, patients), dtype=np.uint8)
    for resample in times_drawn[1:]:
        resample[:] = np.bincount(random.integers(patients, size=patients), minlength=patients)
    return times_drawn
