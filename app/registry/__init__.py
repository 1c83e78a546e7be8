"""Trained models in the database: which are live, which run in shadow, and how one takes another's place."""
