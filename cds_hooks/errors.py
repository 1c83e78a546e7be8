"""The protocol's errors. FastAPI turns each into its HTTP status, with the message as `detail`."""

from typing import ClassVar

from fastapi import HTTPException


class CdsHooksError(HTTPException):
    """The base of the errors that are sent to the client, each with its own status."""

    status: ClassVar[int]

    def __init__(self, message: str) -> None:
        super().__init__(self.status, message)


class BadRequestError(CdsHooksError):
    """The body is not a valid message, or names a hook that the service does not answer."""

    status = 400


class InvalidTokenError(Exception):
    """A token was rejected. The message is for the log, and the caller gets a bare 401."""


class UnknownServiceError(CdsHooksError):
    """No service has the id in the URL."""

    status = 404


class MissingDataError(CdsHooksError):
    """Data the service needs was not prefetched, and there is no server to fetch it from."""

    status = 412


class SlowBodyError(CdsHooksError):
    """The request body arrived too slowly."""

    status = 408


class OverloadedError(CdsHooksError):
    """Other calls' bodies have taken up the memory that this one's would need."""

    status = 503

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": "5"}


class TooLargeError(CdsHooksError):
    """The request body is over a limit on its bytes or its JSON values."""

    status = 413
