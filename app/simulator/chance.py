"""The random draws and noise processes that the simulator is built from."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from app.chart.arrays import Bools, Floats
from app.simulator.constants import DAY, Minutes


def happens(rng: Generator, probability: float) -> bool:
    """Return True with the given probability."""
    return rng.random() < probability


def pick(rng: Generator, weights: Mapping[str, float]) -> str:
    """Draw one key, with a probability proportional to its weight."""
    cumulative = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))]


def draw_near(rng: Generator, median: float, spread: float) -> float:
    """Draw a log-normal value with this median and log SD, clipped at 2.5 SD to avoid absurd patients."""
    return median * math.exp(spread * min(max(rng.standard_normal(), -2.5), 2.5))


def draw_minutes(rng: Generator, median_minutes: float, spread: float = 0.6) -> int:
    """Draw a log-normal duration in whole minutes, at least one."""
    return max(1, round(draw_near(rng, median_minutes, spread)))


def jittered_times(rng: Generator, minutes: int, start: int, end: int) -> Minutes:
    """Return times from `start` to just before `end`, each 75% to 125% of `minutes` after the last."""
    gaps = minutes * rng.uniform(0.75, 1.25, max(0, end - start) * 2 // minutes + 1)
    times = start + np.concatenate([[0], np.cumsum(gaps)]).astype(np.int64)
    return times[times < end]


def random_spells(rng: Generator, length: int, per_day: float, median_minutes: float, spread: float) -> Bools:
    """Return a mask over `length` minutes that is true during randomly placed spells of log-normal length."""
    inside = np.zeros(length, dtype=bool)
    for start in rng.integers(0, length, rng.poisson(per_day * length / DAY)):
        inside[start : start + draw_minutes(rng, median_minutes, spread)] = True
    return inside


def correlated_noise(rng: Generator, rows: int, steps: int, time_constant: float) -> Floats:
    """Return rows of stationary Ornstein-Uhlenbeck noise with SD 1. The time constant is in steps."""
    decay = math.exp(-1 / time_constant)
    innovations = rng.standard_normal((rows, steps))
    innovations[:, 1:] *= math.sqrt(1 - decay**2)
    return lfilter([1.0], [1.0, -decay], innovations)


def lagged(values: Floats, time_constant: float) -> Floats:
    """Pass `values` through a first-order lag that starts from zero. The time constant is in steps."""
    decay = math.exp(-1 / time_constant)
    return lfilter([1 - decay], [1.0, -decay], values)
