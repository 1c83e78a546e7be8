"""Counts in running text."""


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 stay" or "1,200 stays"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
