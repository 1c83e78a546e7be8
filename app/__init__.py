"""sepsis-cds: from a FHIR chart to a card at the bedside."""
