"""Requests to one FHIR server: retries, paging, and never a step outside its origin."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import NamedTuple
from urllib.parse import quote, urlencode

import httpx
import msgspec
import stamina

from app.certificates import certificate_fault, system_trust
from app.errors import FhirServerError, InputError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.answers import read_answer
from app.sources.fhir.client.endpoint import Endpoint, origin
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.client.repeats import RepeatDetector
from app.sources.fhir.limits import MAX_ENTRIES, LimitError
from app.sources.fhir.read.decoding import decode

Query = Sequence[tuple[str, str]]
Body = tuple[str, bytes]  # with its content type


class SearchRequest(NamedTuple):
    """One FHIR search, hashable so that it is sent only once."""

    kind: str
    query: tuple[tuple[str, str], ...]
    page_size: int  # 0 leaves it to the server


_FORM, _JSON = "application/x-www-form-urlencoded", "application/fhir+json"
# Without no-cache, HAPI answers a repeated search with what it found a minute ago.
_HEADERS = {"Accept": _JSON, "Accept-Encoding": "gzip", "Cache-Control": "no-cache"}

# Callers limit their own requests. With a small pool, those that hang would keep a hook from getting a connection.
_CONNECTIONS = httpx.Limits(max_connections=2000, max_keepalive_connections=32)
MAX_PAGES = 10_000  # 30 days of seven vitals a minute, 50 to a page, come to 6,048
LONGEST_GET = 1500  # characters; a longer search is sent as a POST
LONGEST_WAIT = 5.0  # seconds; a server that asks for more has failed, as far as a waiting clinician is concerned
TRANSIENT = {408, 429, 500, 502, 503, 504}

# Its default hook logs the failing call's arguments, which name the patient.
stamina.instrumentation.set_on_retry_hooks([])


class TransientError(FhirServerError):
    """A failure that is worth another try."""

    wait: float | None = None


def connection_pool(timeout: float = 10, transport: httpx.AsyncBaseTransport | None = None) -> httpx.AsyncClient:
    """Return an HTTP client for all patients and tokens to share, which therefore keeps no cookies."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(
        timeout=timeout, limits=_CONNECTIONS, transport=transport, cookies=no_cookies, verify=system_trust()
    )


class FhirClient:
    """Requests to one server, with one set of credentials. Each has the pool's time-out for the whole of it."""

    def __init__(
        self,
        http: httpx.AsyncClient,
        endpoint: Endpoint,
        medications: dict[str, fhir.MedicationResource] | None = None,
        concurrency: int = 20,
        rate_limiter: RateLimiter | None = None,
        batches: bool = False,
    ) -> None:
        self.base, self.profile, self._credentials = endpoint.base, endpoint.profile, endpoint.credentials
        self._takes_batches = [batches and self.profile.batch]  # shared with its siblings
        self._concurrency = concurrency
        self._repeats: RepeatDetector | None = None
        self._rate_limiter = rate_limiter
        self.medications = {} if medications is None else medications  # a cache: these are about no patient
        self._http = http
        self._slots = asyncio.Semaphore(concurrency)

    @property
    def batches(self) -> bool:
        """Return True if searches are to be sent in batches, as they are until the server turns one down."""
        return self._takes_batches[0]

    def sibling(self, repeats: RepeatDetector | None = None) -> "FhirClient":
        """Return a client like this one, whose requests do not queue behind this one's, and are shown to `repeats`."""
        other = copy(self)
        other._slots, other._repeats = asyncio.Semaphore(self._concurrency), repeats
        return other

    async def read(self, kind: str, id: str) -> fhir.AnyResource | None:
        """Read one resource by its id."""
        if not id.strip("."):
            raise FhirServerError("that is not a resource id", 404)
        return await self.request(self.base.join(f"{kind}/{quote(id, safe='')}"))

    async def first_page(self, search: SearchRequest) -> fhir.AnyResource | None:
        """Send a search, by POST if it is long."""
        form = _form(search)
        if len(form) > LONGEST_GET:
            return await self.request(self.base.join(f"{search.kind}/_search"), (_FORM, form.encode()))
        return await self.request(self.base.join(f"{search.kind}?{form}"))

    async def search(self, kind: str, query: Query, pages: list[fhir.Bundle], count: int | None = None) -> None:
        """Append every page, so that the caller keeps those that came before a failure."""
        search = SearchRequest(kind, tuple(query), self.profile.page_size if count is None else count)
        for restarted in (False, True):
            first = await self.first_page(search)
            try:
                await self.page_on(first, pages)
                break
            except FhirServerError as error:
                if error.status != 410 or restarted:  # 410: the server has forgotten this search
                    raise

    async def first_pages(self, searches: Sequence[SearchRequest]) -> list[fhir.Bundle | None]:
        """Send many searches as one batch. Returns None for each that the server did not answer."""
        entries = [{"request": {"method": "GET", "url": f"{it.kind}?{_form(it)}"}} for it in searches]
        body = msgspec.json.encode({"resourceType": "Bundle", "type": "batch", "entry": entries})
        try:
            answer = await self.request(_without_slash(self.base), (_JSON, body))
        except FhirServerError as error:
            if error.status in (None, 401, *TRANSIENT):
                raise
            answer = None
        if not isinstance(answer, fhir.Bundle) or len(answer.entry) != len(searches):
            self._takes_batches[0] = False
            return [None] * len(searches)
        return [it.resource if isinstance(it.resource, fhir.Bundle) else None for it in answer.entry]

    async def put(self, kind: str, identifier: str, resource: bytes) -> None:
        """Create or replace the resource with that identifier, so that sending it twice leaves one."""
        await self._send(self.base.join(f"{kind}?{urlencode({'identifier': identifier})}"), (_JSON, resource), "PUT")

    async def page_on(self, page: fhir.AnyResource | None, pages: list[fhir.Bundle]) -> None:
        """Append this page and those that follow it."""
        followed: set[object] = set()  # each link, and each page's resources
        entries = turned = 0
        while True:
            if not isinstance(page, fhir.Bundle):
                raise FhirServerError("the answer was not a Bundle")
            if (entries := entries + len(page.entry)) > MAX_ENTRIES:
                raise FhirServerError(f"the search has more entries than the limit of {MAX_ENTRIES:,}")
            pages.append(page)
            link = page.link_to("next")
            if not link:
                return
            # A server that pages for ever may well give each link a new name.
            ids = tuple(
                it.resource.id for it in page.entry if isinstance(it.resource, fhir.Clinical) and it.resource.id
            )
            if link in followed or (ids and hash(ids) in followed) or (turned := turned + 1) == MAX_PAGES:
                raise FhirServerError(f"the pages repeat, or number over {MAX_PAGES:,}")
            followed |= {link, hash(ids)}
            page = await self.request(self.resolve(link))

    def resolve(self, link: str) -> httpx.URL:
        """Return the URL that a link means, unless it leaves this server."""
        try:
            url = self.base.join(link)
        except httpx.InvalidURL:
            raise FhirServerError("the link to the next page is unreadable") from None
        if origin(url) != origin(self.base) or url.userinfo:
            raise FhirServerError("the next page is on another server")
        return url

    async def request(self, url: httpx.URL, sent: Body | None = None) -> fhir.AnyResource | None:
        """GET a resource, or POST for one, trying again after a transient failure."""
        if self._repeats:
            self._repeats.requests += 1
        async for attempt in stamina.retry_context(on=_backoff, attempts=3, timeout=None, wait_jitter=0.1):
            with attempt:
                async with self._slots:
                    body = await self._send(url, sent)
                if self._repeats and self.batches:
                    self._repeats.look_at(body)
                try:
                    return await asyncio.to_thread(decode, body) if len(body) > 2**20 else decode(body)
                except LimitError as error:
                    raise FhirServerError(f"one answer was over a limit: {str(error).rstrip('.').lower()}") from None
                except InputError:
                    raise TransientError("the answer was cut short, or not FHIR JSON") from None
        raise AssertionError("the last attempt returns or raises")

    async def _send(self, url: httpx.URL, sent: Body | None, method: str = "POST") -> bytes:
        if self._rate_limiter:
            await self._rate_limiter.acquire()
        proof = await self._credentials.headers(self._http)
        method, content = (method, sent[1]) if sent else ("GET", None)
        headers = _HEADERS | proof | ({"Content-Type": sent[0]} if sent else {})
        try:
            # httpx's time-out is for each read, which a server that drips bytes would never trip.
            async with (
                asyncio.timeout(self._http.timeout.read),
                self._http.stream(method, url, content=content, headers=headers) as response,
            ):
                body = await read_answer(response) if response.is_success else await _skip(response)
        except (httpx.TimeoutException, TimeoutError):
            raise FhirServerError("the server did not answer in time") from None
        except httpx.HTTPError as error:
            if fault := certificate_fault(error):
                raise FhirServerError(fault) from None
            raise TransientError("the server could not be reached") from None
        if response.is_success:
            return body
        message = f"the server answered {response.status_code}"
        if response.status_code == 401 and self._credentials.renew(proof):
            raise TransientError(message, 401)
        if response.status_code not in TRANSIENT:
            raise FhirServerError(message, response.status_code)
        busy = TransientError(message, response.status_code)
        busy.wait = retry_after_seconds(response.headers.get("Retry-After", ""))
        if self._rate_limiter and busy.wait:
            self._rate_limiter.pause(busy.wait)
        raise busy


async def _skip(response: httpx.Response) -> bytes:
    """Read past the body of a refusal, so that its connection can be used again."""
    with suppress(FhirServerError):
        await read_answer(response)
    return b""


@lru_cache(maxsize=32)
def _without_slash(base: httpx.URL) -> httpx.URL:
    return httpx.URL(str(base).rstrip("/"))


def _form(search: SearchRequest) -> str:
    count = [("_count", str(search.page_size))] if search.page_size else []
    return "&".join(map(_encoded, (*search.query, *count)))


@lru_cache(maxsize=256)
def _encoded(parameter: tuple[str, str]) -> str:
    """Encode one parameter. It is cached, since a list of codes runs to 20 kB for every patient."""
    return urlencode([parameter])


def _backoff(error: BaseException) -> bool | float:
    if not isinstance(error, TransientError):
        return False
    return True if not error.wait else error.wait <= LONGEST_WAIT and error.wait


def retry_after_seconds(retry_after: str) -> float | None:
    """Read a Retry-After header, which is a number of seconds or an HTTP date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max((parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds(), 0)
    except (TypeError, ValueError):
        return None
