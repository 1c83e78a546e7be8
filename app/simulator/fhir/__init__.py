"""Writes a simulated stay as FHIR R4, in plain dicts."""
