"""From an Assessment to what a clinician is told, and how loudly."""
