"""The HTTP side of FHIR: a server's address, our credentials, retries, paging and rate limits."""
