"""InSight (Calvert et al. 2016): septic shock from eight common measurements and how they move together."""

from app.predictors.insight.predictor import InsightPredictor

PREDICTOR = InsightPredictor
