"""Building and judging a library of infections whose time is known."""

from app.training.onset.trainer import DEFAULTS, OnsetTrainer

__all__ = ["DEFAULTS", "OnsetTrainer"]
