"""Sepsis within 12 h in children, from monitors, flowsheets and results. See docs/methods/pediatric.md."""

from app.predictors.pediatric.predictor import PediatricPredictor

PREDICTOR = PediatricPredictor
