"""Time since the infection began, from the nearest neighbour among cases whose time is known."""

from app.predictors.onset.answers import KINDS, Onsets
from app.predictors.onset.model import OnsetModel

__all__ = ["KINDS", "OnsetModel", "Onsets"]
