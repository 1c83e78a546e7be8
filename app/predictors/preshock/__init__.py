"""The pre-shock state (Liu et al. 2019): which patients in sepsis are about to go into septic shock."""

from app.predictors.preshock.predictor import PreshockPredictor

PREDICTOR = PreshockPredictor
