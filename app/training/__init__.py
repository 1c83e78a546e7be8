"""Cohorts, training and evaluation."""
