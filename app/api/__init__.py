"""The HTTP edge: CDS Hooks and REST."""
