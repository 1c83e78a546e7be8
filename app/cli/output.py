"""Printing that several commands share. Results go to standard output, and progress to standard error."""

from collections.abc import Iterable
from typing import TypeVar

Step = TypeVar("Step")


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def with_progress_bar(steps: Iterable[Step], label: str, total: int) -> Iterable[Step]:
    """Return the steps, with a progress bar while they are iterated if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(steps, label, total, console=console, transient=True, disable=not console.is_terminal)
