"""Fetches one patient's resources, by search or from a prefetch."""
