"""The CDS hooks and the REST API."""
