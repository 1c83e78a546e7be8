"""The HTTP status of each error, for the pages and for REST."""

from app.errors import ConflictError, FhirServerError, InputError, ModelError, NotFoundError, PatientNotFoundError

# The first class that an error belongs to gives its status.
STATUSES = {
    PatientNotFoundError: 404,
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 400,
    FhirServerError: 502,
    ModelError: 409,
}


def status_of(error: Exception) -> int:
    """Return the status that answers an error."""
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))
