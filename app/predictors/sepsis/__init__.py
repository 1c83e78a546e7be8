"""Sepsis onset within 6 h, by gradient-boosted trees. See docs/methods/sepsis.md."""

from app.predictors.sepsis.predictor import SepsisPredictor

PREDICTOR = SepsisPredictor

__all__ = ["PREDICTOR", "SepsisPredictor"]
