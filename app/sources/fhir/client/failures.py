"""Sorts failed requests into those that are worth a retry and those that are not. stamina does the retrying."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
import stamina

from app.certificates import certificate_fault
from app.errors import FhirServerError

TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}

# stamina's default hook logs the failing call's arguments, which name the patient.
stamina.instrumentation.set_on_retry_hooks([])


class TransientError(FhirServerError):
    """A failure that is worth a retry, after `retry_after` seconds if the server asked for a wait."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message, status)
        self.retry_after = retry_after


def may_succeed_later(error: FhirServerError) -> bool:
    """Return True if the server gave no usable response, or a status that says that it is busy or failing."""
    return error.status is None or error.status in TRANSIENT_STATUSES


def status_error(response: httpx.Response) -> FhirServerError:
    """Return the error for a response that is no success."""
    status = response.status_code
    message = f"the server answered {status}"
    if status in TRANSIENT_STATUSES:
        return TransientError(message, status, retry_after_seconds(response))
    return FhirServerError(message, status)


def network_error(error: httpx.HTTPError, message: str) -> FhirServerError:
    """Return a transient error with this message, unless the cause is a certificate, which no retry will fix."""
    fault = certificate_fault(error)
    return FhirServerError(fault) if fault else TransientError(message)


def retry_after_seconds(response: httpx.Response) -> float | None:
    """Return the wait that a response's Retry-After header asks for, as a number of seconds or as an HTTP date."""
    header = response.headers.get("Retry-After", "")
    if header.strip().isdecimal():
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    except (TypeError, ValueError):
        return None
