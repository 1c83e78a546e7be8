"""Timing, and printing a row of a table."""

import time
from collections.abc import Callable
from statistics import median


def timed(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """The median, in seconds."""

    def once() -> float:
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start

    return median(once() for _ in range(repeats))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def against(name: str, ours: float, floor_name: str, floor: float) -> None:
    row(name, floor_name, f"{ours / floor:.2f}", f"{ours * 1000:,.1f} ms against {floor * 1000:,.1f}")


def small_and_large(small: dict[str, float], large: dict[str, float], floor: float) -> None:
    for name, first in small.items():
        second = large[name]
        row(name, f"{first / floor:,.1f}", f"{second / floor:,.1f}", f"{first * 1000:,.1f} ms, {second * 1000:,.1f}")
