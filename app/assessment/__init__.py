"""A Chart and the models, to an Assessment."""
