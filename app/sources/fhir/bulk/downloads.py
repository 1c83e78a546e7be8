"""Streams large downloads with retries, from trusted origins only."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from typing import TypeVar

import httpx
import msgspec

from app.certificates import certificate_fault
from app.errors import FhirServerError
from app.sources.fhir.client.answers import read_answer
from app.sources.fhir.client.endpoint import Endpoint, origin
from app.sources.fhir.client.requests import TRANSIENT, TransientError, retry_after_seconds

T = TypeVar("T")

ATTEMPTS = 5
FIRST_WAIT = 1.0  # seconds, doubled at each attempt
LONGEST_WAIT = 600.0
MOST_REDIRECTS = 5


def retry_after(response: httpx.Response) -> float | None:
    """Return the seconds that a response's Retry-After header asks for, if it has one."""
    return retry_after_seconds(response.headers.get("Retry-After", ""))


def is_transient(error: FhirServerError) -> bool:
    """Return True if the server did not answer, or gave a status that a retry may fix."""
    return error.status is None or error.status in TRANSIENT


async def with_retries(attempt: Callable[[], Awaitable[T]]) -> T:
    """Call `attempt` up to ATTEMPTS times while it raises TransientError, with exponential backoff."""
    for failures in range(ATTEMPTS - 1):
        try:
            return await attempt()
        except TransientError as error:
            await asyncio.sleep(min(error.wait or FIRST_WAIT * 2**failures, LONGEST_WAIT))
    return await attempt()


def parsed(response: httpx.Response, kind: type[T]) -> T:
    """Decode a JSON response as `kind`, or raise FhirServerError."""
    try:
        return msgspec.json.decode(response.content, type=kind, strict=False)  # one vendor quotes its booleans
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise FhirServerError(f"the answer was not a {kind.__name__} in JSON") from None


class Downloads:
    """An HTTP client for the FHIR server and other trusted origins. Only the server is sent the token."""

    def __init__(self, http: httpx.AsyncClient, endpoint: Endpoint, others: Collection[httpx.URL] = ()) -> None:
        self.base, self._http, self._credentials = endpoint.base, http, endpoint.credentials
        self._origins = set(map(origin, (self.base, *others)))

    async def get(self, link: str, **headers: str) -> httpx.Response:
        """Fetch a short response, within the limits on time and size, retrying transient failures."""

        async def attempt() -> httpx.Response:
            async with self.stream(link, headers | {"Accept-Encoding": "gzip"}) as response:
                try:
                    async with asyncio.timeout(self._http.timeout.read):
                        body = await read_answer(response)
                except TimeoutError:
                    raise TransientError("the server did not answer in time") from None
            headers_of_body = [pair for pair in response.headers.multi_items() if pair[0] != "content-encoding"]
            return httpx.Response(response.status_code, headers=headers_of_body, content=body)

        return await with_retries(attempt)

    @asynccontextmanager
    async def stream(
        self, link: str, headers: dict[str, str], *, with_token: bool = True, method: str = "GET"
    ) -> AsyncIterator[httpx.Response]:
        """Make one attempt at a request and yield its streaming response. Each redirect's origin is checked."""
        url = self._trusted_url(self.base, link)
        try:
            for _ in range(MOST_REDIRECTS):
                send_token = with_token and origin(url) == origin(self.base)
                authorization = await self._credentials.headers(self._http) if send_token else {}
                async with self._http.stream(method, url, headers=headers | authorization) as response:
                    if response.status_code == 401 and self._credentials.renew(authorization):
                        raise TransientError("the server answered 401", 401)
                    if not response.has_redirect_location:
                        _raise_for_status(response)
                        yield response
                        return
                url = self._trusted_url(url, response.headers["Location"])
        except httpx.HTTPError as error:
            if fault := certificate_fault(error):
                raise FhirServerError(fault) from None
            raise TransientError("the server could not be reached, or broke off") from None
        raise FhirServerError("the server redirects without end")

    def _trusted_url(self, start: httpx.URL, link: str) -> httpx.URL:
        try:
            url = start.join(link)
        except httpx.InvalidURL:
            raise FhirServerError("the server gave an unreadable link") from None
        if origin(url) not in self._origins or url.userinfo:
            raise FhirServerError(
                f"the server points to {url.scheme}://{url.netloc.decode()}. If you trust that, add it to fhir_origins"
            )
        return url


def _raise_for_status(response: httpx.Response) -> None:
    status = response.status_code
    if status in TRANSIENT:
        error = TransientError(f"the server answered {status}", status)
        error.wait = retry_after(response)
        raise error
    if not response.is_success:
        raise FhirServerError(f"the server answered {status}", status)
