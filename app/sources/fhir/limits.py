"""How much FHIR is taken at once. docs/service.md states these."""

from app.errors import InputError

MAX_ENTRIES = 1_000_000  # in one body or search; 30 days of seven vitals a minute come to 302,400
MAX_NESTING = 8  # of Bundles, or of contained resources; a batch of searches needs 2


class LimitError(InputError):
    """Trying again will not help."""


def too_many_entries() -> LimitError:
    return LimitError(f"There are more entries than the limit of {MAX_ENTRIES:,}.")


def too_deep() -> LimitError:
    return LimitError(f"Bundles or contained resources are nested deeper than the limit of {MAX_NESTING}.")
