"""A FHIR client for searches that are not limited to one patient."""

from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, Query, SearchRequest, as_bundle


class PageClient(FhirClient):
    """A FHIR client that fetches one page at a time, so that no search can run away on a large server."""

    async def page(self, resource_type: str, query: Query, count: int = 20, *, post: bool = False) -> fhir.Bundle:
        """Return the first page of a search, with at most `count` results."""
        search = SearchRequest(resource_type, tuple(query), min(count, self.profile.page_size or count))
        return as_bundle(await self.first_page(search, post=post))

    async def page_after(self, page: fhir.Bundle) -> fhir.Bundle | None:
        """Return the next page, or None after the last."""
        link = page.link_to("next")
        return as_bundle(await self.get(self.resolve(link))) if link else None

    async def ping(self) -> None:
        """Request the server's CapabilityStatement, and raise FhirServerError if that fails."""
        await self.get(self.base.join("metadata"))
