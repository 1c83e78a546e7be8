"""FHIR R4: fetches resources, and reads them into a Chart."""
