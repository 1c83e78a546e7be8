"""Finds out whether the pages of a search that were saved as files are all there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import target


class PageAddress(NamedTuple):
    """A page's link, without what a proxy or a client may have changed: its host, and its parameters' order."""

    last_segment: str
    parameters: tuple[tuple[str, str], ...]


class SavedPage(NamedTuple):
    """What a saved Bundle says about its place in a search."""

    file: str
    address: PageAddress | None
    next_address: PageAddress | None
    has_previous: bool
    total: int | None
    types: frozenset[type]
    patients: frozenset[str]
    ids: frozenset[object]  # kept only if there is a total to compare their count with


def page_of(bundle: fhir.Bundle, file: str, total: int | None) -> SavedPage:
    """Return a Bundle's place in its search."""
    matches = [entry.resource for entry in bundle.entry if not entry.search or entry.search.mode in (None, "match")]
    found = [resource for resource in matches if isinstance(resource, fhir.Clinical | fhir.Patient)]
    return SavedPage(
        file=file,
        address=_address(bundle.link_to("self")),
        next_address=_address(bundle.link_to("next")),
        has_previous=bool(bundle.link_to("previous") or bundle.link_to("prev")),
        total=total,
        types=frozenset(map(type, found)),
        patients=frozenset(map(_patient_id, found)),
        ids=frozenset((type(resource), resource.id) for resource in found) if total else frozenset(),
    )


def with_pages_missing(pages: Sequence[SavedPage]) -> Iterator[SavedPage]:
    """Yield each page whose next or previous page is not among these."""
    addresses = {page.address for page in pages}
    next_addresses = {page.next_address for page in pages}
    by_search: dict[object, list[SavedPage]] = defaultdict(list)
    for page in pages:
        by_search[page.types, page.patients].append(page)
    for search in by_search.values():
        unlinked = [
            page
            for page in search
            if (page.next_address and page.next_address not in addresses)
            or (page.has_previous and page.address and page.address not in next_addresses)
        ]
        if unlinked and not _is_complete_anyway(search):
            yield from unlinked


def _is_complete_anyway(pages: Sequence[SavedPage]) -> bool:
    """Return True if pages that do not link up are still all of a search. Some servers name no page's address."""
    if all(page.next_address for page in pages) or all(page.has_previous for page in pages):
        return False
    # Epic's total is of one page, and so says nothing.
    if totals := [page.total for page in pages if page.total and page.total > len(page.ids)]:
        return len(frozenset().union(*(page.ids for page in pages))) >= max(totals)
    return not any(page.address for page in pages)


def _patient_id(resource: fhir.Clinical | fhir.Patient) -> str:
    return str(resource.id) if isinstance(resource, fhir.Patient) else target(resource.subject).rpartition("/")[2]


def _address(link: str | None) -> PageAddress | None:
    if not link:
        return None
    try:
        parts = urlsplit(link)
    except ValueError:
        return PageAddress(link, ())
    return PageAddress(parts.path.rstrip("/").rpartition("/")[2], tuple(sorted(parse_qsl(parts.query))))
