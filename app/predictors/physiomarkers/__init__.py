"""Sepsis in adults from minute vitals alone. See docs/methods/physiomarkers.md."""

from app.predictors.physiomarkers.predictor import PhysiomarkersPredictor

PREDICTOR = PhysiomarkersPredictor
