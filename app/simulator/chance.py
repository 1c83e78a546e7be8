"""The few kinds of randomness that everything else is made from."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from app.simulator.constants import DAY, Flags, Floats, Minutes


def happens(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def pick(rng: Generator, weights: Mapping[str, float]) -> str:
    cumulative = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))]


def around(rng: Generator, median: float, spread: float) -> float:
    """A log-normal draw, cut at 2.5 SD so that no patient is absurd."""
    return median * math.exp(spread * min(max(rng.standard_normal(), -2.5), 2.5))


def wait(rng: Generator, median_minutes: float, spread: float = 0.6) -> int:
    return max(1, round(around(rng, median_minutes, spread)))


def every(rng: Generator, minutes: int, start: int, end: int) -> Minutes:
    """Times from `start` to just before `end`, about `minutes` apart."""
    gaps = minutes * rng.uniform(0.75, 1.25, max(0, end - start) * 2 // minutes + 1)
    times = start + np.concatenate([[0], np.cumsum(gaps)]).astype(np.int64)
    return times[times < end]


def spells(rng: Generator, length: int, per_day: float, median_minutes: float, spread: float) -> Flags:
    """Which of `length` minutes fall in a randomly placed spell."""
    inside = np.zeros(length, dtype=bool)
    for start in rng.integers(0, length, rng.poisson(per_day * length / DAY)):
        inside[start : start + wait(rng, median_minutes, spread)] = True
    return inside


def wander(rng: Generator, rows: int, steps: int, time_constant: float) -> Floats:
    """Rows of Ornstein-Uhlenbeck noise with SD 1 from the first step on; the time constant is in steps."""
    memory = math.exp(-1 / time_constant)
    kicks = rng.standard_normal((rows, steps))
    kicks[:, 1:] *= math.sqrt(1 - memory**2)
    return lfilter([1.0], [1.0, -memory], kicks)


def trail(values: Floats, time_constant: float) -> Floats:
    """`values` as seen through a first-order lag that starts from zero; the time constant is in steps."""
    memory = math.exp(-1 / time_constant)
    return lfilter([1 - memory], [1.0, -memory], values)
