"""Runs the searches for one chart as the profile specifies, and tries fallback profiles where the server refuses."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, SearchRequest
from app.sources.fhir.profiles import Profile
from app.sources.fhir.read.record import Records
from app.sources.fhir.search.parts import EXTRA_PARTS, without_warnings
from app.sources.fhir.search.searches import DataNeed, searches_for
from app.terminology.lookup import Terminology

SEARCH_REFUSED = {400, 404, 405, 413, 414, 415, 422, 431, 501}  # the form of the search is refused, whoever asks
TYPE_UNAVAILABLE = {401, 403, 404, 501}  # the server lacks the type, or does not let us read it

FetchPages = Callable[[list[fhir.Bundle]], Awaitable[None]]  # appends a search's pages to the list


class SearchPlanner:
    """Turns needs into searches and sends each once, however many needs share it. What arrives goes to `records`."""

    def __init__(self, client: FhirClient, terminology: Terminology, patient_id: str, records: Records) -> None:
        self._client, self._terminology = client, terminology
        self._patient_id, self._records = patient_id, records
        self._sent: dict[SearchRequest, asyncio.Task[FhirServerError | None]] = {}
        self._finished_in_batch: set[SearchRequest] = set()
        self._first_pages: dict[SearchRequest, fhir.Bundle] = {}  # from a batch, with more pages to come
        self.fell_back = False

    async def send_batch(self, needs: Sequence[DataNeed]) -> None:
        """Fetch the first page of every search in one request, ready for `fetch_need`."""
        profile = self._client.profile
        searches = list(dict.fromkeys(search for need in needs for search in self._searches_for(need, profile)))
        if len(searches) <= 1:
            return
        for search, first in zip(searches, await self._client.first_pages(searches), strict=True):
            if first is None:
                continue
            if first.link_to("next"):
                self._first_pages[search] = first
            else:
                self._keep(search.resource_type, first)
                self._finished_in_batch.add(search)

    async def fetch_need(self, need: DataNeed, profile: Profile) -> FhirServerError | None:
        """Fetch what a need asks for, trying each fallback while the server refuses. Return the failure, if any."""
        first_refusal = None
        for candidate in profile.with_fallbacks:
            searches = self._searches_for(need, candidate)
            if first_refusal and not searches:
                continue  # a fallback with no search must not count as success
            errors = await self._send_all(searches)
            if not errors:
                return None
            if failure := next((error for error in errors if error.status not in SEARCH_REFUSED), None):
                return failure
            if need.resource_type in EXTRA_PARTS and errors[0].status in TYPE_UNAVAILABLE:
                return errors[0]
            first_refusal = first_refusal or errors[0]
            self.fell_back = True
        return first_refusal

    async def collect(self, resource_type: str, fetch_pages: FetchPages) -> FhirServerError | None:
        """Keep the pages of one search, even those that came before a failure. Return the failure, if any."""
        pages: list[fhir.Bundle] = []
        try:
            await fetch_pages(pages)
        except FhirServerError as error:
            return error
        finally:
            for page in pages:
                self._keep(resource_type, page)
        return None

    def _keep(self, resource_type: str, page: fhir.Bundle) -> None:
        self._records.add_page(without_warnings(page) if resource_type in EXTRA_PARTS else page)

    def _searches_for(self, need: DataNeed, profile: Profile) -> list[SearchRequest]:
        return searches_for(need, profile, self._terminology, self._patient_id)

    async def _send_all(self, searches: list[SearchRequest]) -> list[FhirServerError]:
        """Finish these searches together, and return their errors."""
        pending = [self._send_once(search) for search in searches if search not in self._finished_in_batch]
        return list(filter(None, await asyncio.gather(*pending))) if pending else []

    def _send_once(self, search: SearchRequest) -> asyncio.Task[FhirServerError | None]:
        def fetch_pages(pages: list[fhir.Bundle]) -> Awaitable[None]:
            if first := self._first_pages.pop(search, None):
                return self._client.follow_pages(first, pages)
            return self._client.search(search.resource_type, search.query, pages, search.page_size)

        if search not in self._sent:
            self._sent[search] = asyncio.create_task(self.collect(search.resource_type, fetch_pages))
        return self._sent[search]
