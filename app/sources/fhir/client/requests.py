"""The FHIR client: reads, searches and batches to one server, with retries and paging, never outside its origin."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import NamedTuple
from urllib.parse import quote, urlencode

import httpx
import msgspec
import stamina

from app.certificates import system_trust
from app.errors import FhirServerError, InputError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.bodies import MIB, read_body
from app.sources.fhir.client.endpoint import Endpoint, origin
from app.sources.fhir.client.failures import TransientError, may_succeed_later, network_error, status_error
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.client.repeats import RepeatDetector
from app.sources.fhir.limits import MAX_ENTRIES, LimitError
from app.sources.fhir.read.decoding import decode

Query = Sequence[tuple[str, str]]

ATTEMPTS = 3  # at each request
MAX_PAGES = 10_000  # 30 days of seven vitals a minute, 50 to a page, come to 6,048
LONGEST_GET = 1500  # characters; a longer search is sent as a POST
LONGEST_WAIT = 5.0  # seconds; a server that asks for more has failed, as far as a waiting clinician is concerned

_FORM, _JSON = "application/x-www-form-urlencoded", "application/fhir+json"
# Without no-cache, HAPI answers a repeated search with what it found a minute ago.
_HEADERS = {"Accept": _JSON, "Accept-Encoding": "gzip", "Cache-Control": "no-cache"}
# Callers limit their own requests. With a small pool, those that hang would keep a hook from getting a connection.
_CONNECTIONS = httpx.Limits(max_connections=2000, max_keepalive_connections=32)


class SearchRequest(NamedTuple):
    """One FHIR search, hashable so that it is sent only once."""

    resource_type: str
    query: tuple[tuple[str, str], ...]
    page_size: int  # 0 leaves it to the server


class _Upload(NamedTuple):
    """The body of a request."""

    method: str
    content_type: str
    content: bytes


@dataclass
class _BatchSupport:
    """Whether the server takes batches. A client and its siblings share one, so that only one is refused."""

    enabled: bool


def connection_pool(timeout: float = 10, transport: httpx.AsyncBaseTransport | None = None) -> httpx.AsyncClient:
    """Return an HTTP client for all patients and tokens to share, which therefore keeps no cookies."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(
        timeout=timeout, limits=_CONNECTIONS, transport=transport, cookies=no_cookies, verify=system_trust()
    )


class FhirClient:
    """A client of one server, with one set of credentials. The pool's time-out bounds each request from end to end."""

    def __init__(
        self,
        http: httpx.AsyncClient,
        endpoint: Endpoint,
        medications: dict[str, fhir.MedicationResource] | None = None,
        concurrency: int = 20,
        rate_limiter: RateLimiter | None = None,
        batches: bool = False,
    ) -> None:
        self.base, self.profile = endpoint.base, endpoint.profile
        self.medications = {} if medications is None else medications  # a cache: these are about no patient
        self._http = http
        self._credentials = endpoint.credentials
        self._batch_support = _BatchSupport(batches and self.profile.batch)
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._rate_limiter = rate_limiter
        self._repeats: RepeatDetector | None = None

    @property
    def batches(self) -> bool:
        """Return True if searches are to be sent in batches, as they are until the server refuses one."""
        return self._batch_support.enabled

    def sibling(self, repeats: RepeatDetector | None = None) -> "FhirClient":
        """Return a copy whose requests do not queue behind this client's, and are watched by `repeats`."""
        other = copy(self)
        other._slots = asyncio.Semaphore(self._concurrency)
        other._repeats = repeats
        return other

    async def read(self, resource_type: str, resource_id: str) -> fhir.AnyResource | None:
        """Read one resource by its id."""
        if not resource_id.strip("."):  # in a URL, dots would name another path
            raise FhirServerError("that is not a resource id", 404)
        return await self.get(self.base.join(f"{resource_type}/{quote(resource_id, safe='')}"))

    async def get(self, url: httpx.URL) -> fhir.AnyResource | None:
        """Fetch the resource at a URL of this server. Returns None for a type that we do not read."""
        return await self._request(url)

    async def put(self, resource_type: str, identifier: str, resource: bytes) -> None:
        """Create or replace the resource with that identifier, so that sending it twice leaves one."""
        url = self.base.join(f"{resource_type}?{urlencode({'identifier': identifier})}")
        await self._send(url, _Upload("PUT", _JSON, resource))

    async def first_page(self, search: SearchRequest, *, post: bool = False) -> fhir.AnyResource | None:
        """Send a search and return its first page. A long search goes by POST in any case."""
        form = _form(search)
        if post or len(form) > LONGEST_GET:
            url = self.base.join(f"{search.resource_type}/_search")
            return await self._request(url, _Upload("POST", _FORM, form.encode()))
        return await self.get(self.base.join(f"{search.resource_type}?{form}"))

    async def first_pages(self, searches: Sequence[SearchRequest]) -> list[fhir.Bundle | None]:
        """Send many searches as one batch. Returns None for each that the server did not answer."""
        urls = (f"{search.resource_type}?{_form(search)}" for search in searches)
        entries = [{"request": {"method": "GET", "url": url}} for url in urls]
        body = msgspec.json.encode({"resourceType": "Bundle", "type": "batch", "entry": entries})
        try:
            batch = await self._request(_without_slash(self.base), _Upload("POST", _JSON, body))
        except FhirServerError as error:
            if may_succeed_later(error) or error.status == 401:
                raise
            batch = None
        if not isinstance(batch, fhir.Bundle) or len(batch.entry) != len(searches):
            self._batch_support.enabled = False
            return [None] * len(searches)
        return [entry.resource if isinstance(entry.resource, fhir.Bundle) else None for entry in batch.entry]

    async def search(
        self, resource_type: str, query: Query, pages: list[fhir.Bundle], page_size: int | None = None
    ) -> None:
        """Append every page of a search to `pages`, so that the caller keeps those that came before a failure."""
        search = SearchRequest(resource_type, tuple(query), self.profile.page_size if page_size is None else page_size)
        first = await self.first_page(search)
        try:
            await self.follow_pages(first, pages)
        except FhirServerError as error:
            if error.status != 410:
                raise
            # The server has forgotten the search, so its links are dead. Start again, once.
            await self.follow_pages(await self.first_page(search), pages)

    async def follow_pages(self, first: fhir.AnyResource | None, pages: list[fhir.Bundle]) -> None:
        """Append this page, and those that its `next` links lead to, to `pages`."""
        seen_links: set[str] = set()
        seen_contents: set[int] = set()  # a server that pages for ever may well give each link a new name
        page, entries = as_bundle(first), 0
        while True:
            entries += len(page.entry)
            if entries > MAX_ENTRIES:
                raise FhirServerError(f"the search has more entries than the limit of {MAX_ENTRIES:,}")
            pages.append(page)
            link = page.link_to("next")
            if not link:
                return
            ids = _resource_ids(page)
            is_repeated = link in seen_links or (ids and hash(ids) in seen_contents)
            seen_links.add(link)
            seen_contents.add(hash(ids))
            if is_repeated or len(seen_links) == MAX_PAGES:
                raise FhirServerError(f"the pages repeat, or number over {MAX_PAGES:,}")
            page = as_bundle(await self.get(self.resolve(link)))

    def resolve(self, link: str) -> httpx.URL:
        """Return the URL that a link means. Raises FhirServerError if it leaves this server."""
        try:
            url = self.base.join(link)
        except httpx.InvalidURL:
            raise FhirServerError("the link to the next page is unreadable") from None
        if origin(url) != origin(self.base) or url.userinfo:
            raise FhirServerError("the next page is on another server")
        return url

    async def _request(self, url: httpx.URL, upload: _Upload | None = None) -> fhir.AnyResource | None:
        """Send a request and decode its response, retrying after a transient failure."""
        if self._repeats:
            self._repeats.count_request()
        async for attempt in stamina.retry_context(on=_backoff, attempts=ATTEMPTS, timeout=None, wait_jitter=0.1):
            with attempt:
                async with self._slots:
                    body = await self._send(url, upload)
                if self._repeats and self.batches:
                    self._repeats.check(body)
                return await _decoded(body)
        raise AssertionError("the last attempt returns or raises")

    async def _send(self, url: httpx.URL, upload: _Upload | None) -> bytes:
        """Make one attempt at a request, and return the body of a successful response."""
        if self._rate_limiter:
            await self._rate_limiter.acquire()
        authorization = await self._credentials.headers(self._http)
        method, content, headers = "GET", None, _HEADERS | authorization
        if upload:
            method, headers["Content-Type"], content = upload
        try:
            # httpx's time-out is for each read, which a server that drips bytes would never trip.
            async with (
                asyncio.timeout(self._http.timeout.read),
                self._http.stream(method, url, content=content, headers=headers) as response,
            ):
                if response.is_success:
                    return await read_body(response)
                with suppress(FhirServerError):
                    await read_body(response)  # so that the connection can be used again
        except (httpx.TimeoutException, TimeoutError):
            raise FhirServerError("the server did not answer in time") from None
        except httpx.HTTPError as error:
            raise network_error(error, "the server could not be reached") from None
        failure = status_error(response)
        if failure.status == 401 and self._credentials.renew(authorization):
            raise TransientError(str(failure), 401)
        if self._rate_limiter and isinstance(failure, TransientError) and failure.retry_after:
            self._rate_limiter.pause(failure.retry_after)
        raise failure


def as_bundle(resource: fhir.AnyResource | None) -> fhir.Bundle:
    """Return the response to a search as a Bundle. Raises FhirServerError if it is anything else."""
    if not isinstance(resource, fhir.Bundle):
        raise FhirServerError("the answer was not a Bundle")
    return resource


async def _decoded(body: bytes) -> fhir.AnyResource | None:
    """Decode a response. A long one is decoded in a thread, so that it does not hold up the event loop."""
    try:
        return await asyncio.to_thread(decode, body) if len(body) > MIB else decode(body)
    except LimitError as error:
        raise FhirServerError(f"one answer was over a limit: {str(error).rstrip('.').lower()}") from None
    except InputError:
        raise TransientError("the answer was cut short, or not FHIR JSON") from None


def _backoff(error: BaseException) -> bool | float:
    """Tell stamina whether to retry, or after how many seconds."""
    if not isinstance(error, TransientError):
        return False
    if not error.retry_after:
        return True
    return error.retry_after if error.retry_after <= LONGEST_WAIT else False


def _resource_ids(page: fhir.Bundle) -> tuple[str | int, ...]:
    resources = (entry.resource for entry in page.entry)
    return tuple(resource.id for resource in resources if isinstance(resource, fhir.Clinical) and resource.id)


@lru_cache(maxsize=32)
def _without_slash(base: httpx.URL) -> httpx.URL:
    return httpx.URL(str(base).rstrip("/"))


def _form(search: SearchRequest) -> str:
    """Return a search's parameters, URL-encoded."""
    count = [("_count", str(search.page_size))] if search.page_size else []
    return "&".join(map(_encoded, (*search.query, *count)))


@lru_cache(maxsize=256)
def _encoded(parameter: tuple[str, str]) -> str:
    """Encode one parameter. It is cached, since a list of codes runs to 20 kB for every patient."""
    return urlencode([parameter])
