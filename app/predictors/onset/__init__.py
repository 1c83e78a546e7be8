"""Estimates when a suspected infection began, and so the time since then. See docs/methods/onset.md."""

from app.predictors.onset.answers import KINDS, Onsets
from app.predictors.onset.card import OnsetCard
from app.predictors.onset.model import OnsetModel

__all__ = ["KINDS", "OnsetCard", "OnsetModel", "Onsets"]
