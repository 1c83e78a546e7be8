"""Building and judging a library of infections whose time is known."""

from app.training.onset.job import DEFAULTS, OnsetJob

__all__ = ["DEFAULTS", "OnsetJob"]
