"""FHIR R4: fetching resources, and reading them into a Chart."""
