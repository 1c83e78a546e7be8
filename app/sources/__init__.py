"""Where charts come from: a FHIR server, FHIR files or PhysioNet files."""
