"""Trains and evaluates the model of time since infection, from a library of cases whose time is known."""

from app.training.onset.trainer import DEFAULTS, OnsetTrainer

__all__ = ["DEFAULTS", "OnsetTrainer"]
