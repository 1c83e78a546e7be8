"""Limits on how much FHIR is accepted at once. The manual states them."""

from app.errors import InputError

MAX_ENTRIES = 1_000_000  # in one body or search; 30 days of seven vitals a minute come to 302,400
MAX_NESTING = 8  # of Bundles, or of contained resources; a batch of searches needs 2


class LimitError(InputError):
    """The input is over a fixed limit, so trying again will not help."""


def too_many_entries() -> LimitError:
    """Return the error for a body or a search with more than MAX_ENTRIES entries."""
    return LimitError(f"There are more entries than the limit of {MAX_ENTRIES:,}.")


def too_deep() -> LimitError:
    """Return the error for resources nested deeper than MAX_NESTING."""
    return LimitError(f"Bundles or contained resources are nested deeper than the limit of {MAX_NESTING}.")
