"""Where charts come from: a FHIR server, FHIR files, CLIF tables or PhysioNet records."""
