"""Times work, and prints the results as rows of a Markdown table."""

import time
from collections.abc import Callable
from statistics import median

Timings = dict[str, float]  # seconds, by what was timed


def timed(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """Return the median time that `work(*arguments)` takes, in seconds."""

    def once() -> float:
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start

    return median(once() for _ in range(repeats))


def row(*cells: str) -> None:
    """Print one row."""
    print(f"| {' | '.join(cells)} |", flush=True)


def against(name: str, ours: float, floor_name: str, floor: float) -> None:
    """Print a time beside its floor, which is the least that any program must do with the same input."""
    row(name, floor_name, f"{ours / floor:.2f}", f"{ours * 1000:,.1f} ms against {floor * 1000:,.1f}")


def small_and_large(small: Timings, large: Timings, floor_name: str) -> None:
    """Print each time on both inputs, in milliseconds and as multiples of the one called `floor_name`."""
    row("", "Small, ms", "Large, ms", f"As multiples of {floor_name}")
    floor = small[floor_name]
    for name in small:
        multiples = f"{small[name] / floor:,.1f}, {large[name] / floor:,.1f}"
        row(name, f"{small[name] * 1000:,.1f}", f"{large[name] * 1000:,.1f}", multiples)
