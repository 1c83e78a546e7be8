"""What the promotion gate requires of a model. The model's report warns of the same limits."""

FEWEST_EVENTS = 50
LOWEST_SLOPE, HIGHEST_SLOPE = 0.8, 1.2  # of the calibration
LOWEST_SHARE_OF_SENSITIVITY = 0.5  # of the model's own, out of fold
AUPRC_TOLERANCE = 1e-4  # recalibrating keeps every rank, except for ties in the sixth decimal of a probability
