"""The HTTP requests of a bulk export: from trusted origins only, and retried for longer than a clinician's are."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

import httpx
import msgspec
import stamina

from app.errors import FhirServerError
from app.sources.fhir.client.bodies import MIB, read_body
from app.sources.fhir.client.endpoint import Endpoint, origin
from app.sources.fhir.client.failures import TransientError, network_error, status_error

T = TypeVar("T")

ATTEMPTS = 5
FIRST_WAIT = 1.0  # seconds, doubled at each attempt
LONGEST_WAIT = 600.0
MAX_REDIRECTS = 5


def _backoff(error: BaseException) -> bool | float:
    """Tell stamina whether to retry, or after how many seconds."""
    if not isinstance(error, TransientError):
        return False
    return min(error.retry_after, LONGEST_WAIT) if error.retry_after else True


with_retries = stamina.retry(
    on=_backoff, attempts=ATTEMPTS, timeout=None, wait_initial=FIRST_WAIT, wait_max=LONGEST_WAIT
)


class Download(NamedTuple):
    """A successful response, with its body."""

    response: httpx.Response
    body: bytes

    def decoded_as(self, struct: type[T]) -> T:
        """Decode the JSON body, or raise FhirServerError."""
        try:
            return msgspec.json.decode(self.body, type=struct, strict=False)  # one vendor quotes its booleans
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FhirServerError(f"the answer was not a {struct.__name__} in JSON") from None


class Downloader:
    """An HTTP client for the FHIR server and other trusted origins. Only the server is sent the token."""

    def __init__(self, http: httpx.AsyncClient, endpoint: Endpoint, other_origins: Collection[httpx.URL] = ()) -> None:
        self._http, self._base, self._credentials = http, endpoint.base, endpoint.credentials
        self._origins = set(map(origin, (self._base, *other_origins)))

    @with_retries
    async def get(self, link: str, headers: dict[str, str]) -> Download:
        """Fetch a short response, within the limits on time and size."""
        async with self._deadline(), self._stream(link, headers | {"Accept-Encoding": "gzip"}) as response:
            return Download(response, await read_body(response))

    async def copy_file(self, link: str, write: Callable[[bytes], None], *, with_token: bool) -> None:
        """Make one attempt to pass an NDJSON file of any length to `write`. Each MiB has a deadline of its own."""
        accept = {"Accept": "application/fhir+ndjson"}
        async with self._deadline() as restart_deadline, self._stream(link, accept, with_token=with_token) as response:
            async for chunk in response.aiter_bytes(MIB):
                write(chunk)
                restart_deadline()

    async def delete(self, link: str) -> None:
        """Make one attempt at a DELETE request."""
        async with self._deadline(), self._stream(link, {}, method="DELETE"):
            pass

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[Callable[[], None]]:
        """Limit the block to the client's time-out, and yield a function that starts that time again.

        httpx applies its time-out to each read, so by itself it would wait for ever on a response that drips.
        """
        seconds, loop = self._http.timeout.read, asyncio.get_running_loop()
        assert seconds is not None
        try:
            async with asyncio.timeout(seconds) as deadline:
                yield lambda: deadline.reschedule(loop.time() + seconds)
        except TimeoutError:
            raise TransientError("the server did not answer in time") from None

    @asynccontextmanager
    async def _stream(
        self, link: str, headers: dict[str, str], *, with_token: bool = True, method: str = "GET"
    ) -> AsyncIterator[httpx.Response]:
        """Make one attempt at a request and yield its streaming response. Each redirect's origin is checked."""
        url = self._trusted_url(self._base, link)
        try:
            for _ in range(MAX_REDIRECTS):
                send_token = with_token and origin(url) == origin(self._base)
                authorization = await self._credentials.headers(self._http) if send_token else {}
                async with self._http.stream(method, url, headers=headers | authorization) as response:
                    if response.is_success:
                        yield response
                        return
                    if response.status_code == 401 and self._credentials.renew(authorization):
                        raise TransientError("the server answered 401", 401)
                    if not response.has_redirect_location:
                        raise status_error(response)
                url = self._trusted_url(url, response.headers["Location"])
        except httpx.HTTPError as error:
            raise network_error(error, "the server could not be reached, or broke off") from None
        raise FhirServerError("the server redirects without end")

    def _trusted_url(self, relative_to: httpx.URL, link: str) -> httpx.URL:
        try:
            url = relative_to.join(link)
        except httpx.InvalidURL:
            raise FhirServerError("the server gave an unreadable link") from None
        if origin(url) not in self._origins or url.userinfo:
            raise FhirServerError(
                f"the server points to {url.scheme}://{url.netloc.decode()}. If you trust that, add it to fhir_origins"
            )
        return url
