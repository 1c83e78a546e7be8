"""Scores and definitions: pure functions over a Grid."""
