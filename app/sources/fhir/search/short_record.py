"""Fetches all of a patient's measurements in one search, where they are few.

HAPI answers a search with `_offset` directly, where it would otherwise store the result first, and a date makes it scan
every patient's dates. So for a new patient one undated search costs a fraction of what the dated ones do.
"""

import asyncio
from contextlib import suppress

from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, Query, SearchRequest
from app.sources.fhir.read.elements import UnusableError, instant

PAGES_PER_ROUND = (1, 2, 2)  # requested at once. The first page shows how long a page is


async def fetch_short_record(client: FhirClient, query: Query, since: float) -> list[fhir.Bundle] | None:
    """Return every page of an undated Observation search, or None if dated searches are needed instead.

    That is when the record is long, when it spans several pages and reaches back before `since`, or when an entry may
    have been skipped between pages.
    """
    pages: list[fhir.Bundle] = []
    stride, last_id = 0, None
    for count in PAGES_PER_ROUND:
        requests = (_page(client, query, stride * (len(pages) + ahead)) for ahead in range(count))
        for page in await asyncio.gather(*requests, return_exceptions=True):
            if isinstance(page, BaseException):
                raise page
            if not isinstance(page, fhir.Bundle):
                return None
            found = [entry.resource for entry in page.entry if isinstance(entry.resource, fhir.Clinical)]
            # Each page repeats the last entry of the one before, which shows that nothing has shifted in between.
            if pages and not (last_id and found and found[0].id == last_id):
                return None
            pages.append(page)
            link = page.link_to("next")
            if not link:
                return pages
            if "_offset=" not in link or len(found) < 2 or _is_older(found[0], since):
                return None
            stride = stride or len(found) - 1
            last_id = found[-1].id
    return None


async def _page(client: FhirClient, query: Query, offset: int) -> fhir.AnyResource | None:
    return await client.first_page(
        SearchRequest("Observation", (*query, ("_offset", str(offset))), client.profile.page_size)
    )


def _is_older(resource: fhir.Clinical, than: float) -> bool:
    with suppress(UnusableError):
        return isinstance(resource, fhir.Observation) and instant(resource.effective_date_time) < than
    return False
