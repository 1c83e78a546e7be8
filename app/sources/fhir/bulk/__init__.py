"""The `export` command's work: copies many patients from a FHIR server into a folder."""
