"""A figure with its 95% interval."""

import math

import msgspec
import numpy as np

from app.evaluation.arrays import Floats

Z_95 = 1.959963984540054


class Estimate(msgspec.Struct, frozen=True):
    """A figure and its 95% interval; each is None where the data leave it undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        """Format all three numbers by the spec: f"{ppv:.0%}" reads "22% (18% to 27%)"."""
        spec = spec or ".3f"
        if self.value is None:
            return "n/a"
        if self.low is None or self.high is None:
            return format(self.value, spec)
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)

    def times(self, factor: float) -> "Estimate":
        """Return the same figure in another unit."""
        return Estimate(*(None if number is None else number * factor for number in (self.value, self.low, self.high)))


def ratio(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN when there is nothing to divide by."""
    return float(numerator / denominator) if denominator else math.nan


def ratios(numerators: Floats, denominators: Floats) -> Floats:
    """Return `ratio` of each pair."""
    return numerators / np.where(denominators == 0, np.nan, denominators)


def wilson(successes: float, n: float) -> Estimate:
    """Return a proportion of independent trials, with Wilson's score interval.

    The counts may be fractions, as an effective sample size is. SciPy's `binomtest` refuses those, and is too slow to
    import while serving.
    """
    if not 0 <= successes <= n:
        raise ValueError(f"successes must lie between 0 and n, not {successes} of {n}")
    if n == 0:
        return Estimate()
    share = float(successes / n)
    centre = (successes + Z_95**2 / 2) / (n + Z_95**2)
    half_width = Z_95 * math.sqrt(successes * (1 - share) + Z_95**2 / 4) / (n + Z_95**2)
    low = float(centre - half_width) if successes > 0 else 0.0
    high = float(centre + half_width) if successes < n else 1.0
    return Estimate(share, low, high)
