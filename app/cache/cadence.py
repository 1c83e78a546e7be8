"""Reduces the load on an EHR without batch requests: fast-changing data is polled every cycle, the rest less often."""

from collections.abc import Iterator
from typing import Any

from app.cache.classification import ObservationClass, classify
from app.cache.fetching import ChartFetcher, Fetched
from app.cache.packing import Resources
from app.sources.fhir import resources as fhir
from app.sources.fhir.profiles import Group, Profile
from app.sources.fhir.search import searches
from app.sources.fhir.search.searches import DataNeed

ORDERS_EVERY, EVERYTHING_EVERY = 5, 15  # cycles


async def fetch_what_is_due(
    fetcher: ChartFetcher, held: Resources, full_read_at: float, *, last_cycle: int, this_cycle: int
) -> Fetched:
    """Return an up-to-date recent half, fetching as little as possible. `held` is the last poll's.

    The cycles of the last poll and of this one are counted from `full_read_at`.
    """

    def is_due(every: int) -> bool:
        return last_cycle // every != this_cycle // every

    if is_due(EVERYTHING_EVERY):
        return await fetcher.recent(full_read_at)
    orders, orders_due = list(_orders_and_flowsheets(fetcher.client.profile, full_read_at)), is_due(ORDERS_EVERY)
    fetched = await fetcher.only([*_fast_moving(full_read_at), *(orders if orders_due else ())], held)
    if fetched.gaps:
        return fetched
    if any(key not in fetched.resources and _is_fast_moving(resource, fetcher) for key, resource in held.items()):
        return await fetcher.recent(full_read_at)  # only the whole recent half can show that something was deleted
    changed = (resource for key, resource in fetched.resources.items() if held.get(key) != resource)
    if not orders_due and any(_depends_on_orders(resource, fetcher) for resource in changed):
        more = await fetcher.only(orders, held)
        fetched = Fetched(fetched.resources | more.resources, more.gaps, more.failures)
    return Fetched(held | fetched.resources, fetched.gaps, fetched.failures)


def _fast_moving(full_read_at: float) -> list[DataNeed]:
    return [
        DataNeed("Observation", "bedside", full_read_at - searches.RECENT_BEDSIDE, by_category=True),
        DataNeed("Observation", "results", full_read_at - searches.RECENT_RESULTS),
        DataNeed("MedicationAdministration", start=full_read_at - searches.RECENT_DOSES),
    ]


def _orders_and_flowsheets(profile: Profile, full_read_at: float) -> Iterator[DataNeed]:
    if _categories(profile, "bedside"):
        yield DataNeed("Observation", "bedside", full_read_at - searches.RECENT_BEDSIDE, by_category=False)
    yield DataNeed("MedicationRequest", start=full_read_at - searches.RECENT_RESULTS)
    yield DataNeed("ServiceRequest")


def _is_fast_moving(resource: Any, fetcher: ChartFetcher) -> bool:
    """Return True if the searches of every cycle should bring this resource."""
    if type(resource) is not fhir.Observation:
        return type(resource) is fhir.MedicationAdministration
    found = classify(resource, fetcher.terminology)
    categories = _categories(fetcher.client.profile, "results" if found is ObservationClass.RESULT else "bedside")
    in_a_category = any(f'"{name}"'.encode() in bytes(resource.category) for name in categories)
    return found is not ObservationClass.UNUSED and (in_a_category or not categories)


def _depends_on_orders(resource: Any, fetcher: ChartFetcher) -> bool:
    """Return True for a dose or result, since what it means depends on what has been ordered."""
    is_result = (
        type(resource) is fhir.Observation and classify(resource, fetcher.terminology) is ObservationClass.RESULT
    )
    return is_result or type(resource) is fhir.MedicationAdministration


def _categories(profile: Profile, group: Group) -> list[str]:
    return [selection.category for selection in profile.observations.get(group, ()) if selection.category]
