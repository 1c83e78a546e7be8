"""Turns one patient's FHIR resources into a Chart."""
