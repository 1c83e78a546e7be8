"""Every error this package raises on purpose. A message says what to do next, and holds no patient data."""


class SepsisCdsError(Exception):
    """The base class of every error below."""


class ConfigurationError(SepsisCdsError):
    """A setting or an overlay is wrong."""


class InputError(SepsisCdsError):
    """A file, body or argument cannot be read."""


class PatientNotFoundError(InputError):
    """The source does not hold the requested patient."""


class FhirServerError(SepsisCdsError):
    """A request to the FHIR server failed. `status` is None if there was no response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class AuthServerError(SepsisCdsError):
    """A request to an authorization server failed. `transient` is True if a retry may succeed."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class DeliveryError(SepsisCdsError):
    """A message did not reach its receiver."""


class StoreError(SepsisCdsError):
    """The database cannot be opened or migrated."""


class StoreUnreachableError(StoreError):
    """The database refuses the connection, or does not answer in time."""


class NotFoundError(InputError):
    """There is no such alert or model version."""


class ConflictError(InputError):
    """The request conflicts with the current state, such as a file that already exists."""


class ModelError(SepsisCdsError):
    """A model cannot be loaded or trained."""
