"""Fetches a densely charted stay a day at a time. A month of vital signs by the minute is 260 MB of FHIR."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from app.cache.chart_copy import ChartCopies, Settled
from app.cache.classification import ObservationClass, classify, time_of
from app.cache.fetching import ChartFetcher
from app.cache.packing import Resources, of_types
from app.cache.vanishing import find_losses
from app.chart.time import DAY
from app.logs import log
from app.sources.fhir import resources as fhir
from app.sources.fhir.search.searches import DataNeed
from app.store import charts
from app.terminology.lookup import Terminology

DENSE_RECENT = 300  # vital signs in the recent half: a set of them every 5 minutes
DENSE_SETTLED = 20_000  # readings in the settled half


def daily_parts_end(
    recent: Resources, old: charts.Head | None, old_settled: Settled, terminology: Terminology, now: float
) -> float | None:
    """Return the time before which bedside charting is kept by the day: the start of yesterday.

    Returns None if the stay is small enough to fetch at once, or if the server ignores dates.
    """
    yesterday = (now // DAY - 1) * DAY
    vital_signs = [
        observation
        for observation in of_types(recent, fhir.Observation).values()
        if classify(observation, terminology) is ObservationClass.VITAL_SIGN
    ]
    dense = len(vital_signs) >= DENSE_RECENT or len(old_settled.vitals.measurements.time) >= DENSE_SETTLED
    if not (dense or (old and old.days_before)):
        return None
    ignores_dates = any((time_of(observation) or now) < yesterday - DAY for observation in vital_signs)
    return None if ignores_dates else yesterday


def day_starts(first: float, before: float) -> list[float]:
    """Return the start of each UTC day from that of `first` up to `before`, the latest first."""
    return [day * DAY for day in range(int(before // DAY) - 1, int(first // DAY) - 1, -1)]


async def read_days(
    fetcher: ChartFetcher,
    copies: ChartCopies,
    in_thread: Callable[[Callable[[], Any]], Awaitable[Any]],
    head: charts.Head,
    stored: Sequence[charts.ChartPart],
    days: Sequence[float],
    context: Resources,
    now: float,
    *,
    reread_oldest: bool,
) -> tuple[list[charts.ChartPart], int]:
    """Fetch the missing days, and with `reread_oldest` the one fetched longest ago. Stops at the first failure.

    Returns the copy's parts afterwards, and how many days it still lacks.
    """
    parts = {part.start: part for part in stored if part.start == charts.LATEST_PART or part.start in days}
    held = [day for day in days if day in parts]
    to_reread = [min(held, key=lambda day: parts[day].read_at)] if held and reread_oldest else []

    def as_part(day: float, resources: Resources) -> charts.ChartPart:
        earliest, latest = day - DAY, day + 2 * DAY  # a day to spare on each side, for times without a zone
        own = {key: resource for key, resource in resources.items() if earliest <= (time_of(resource) or day) < latest}
        before = copies.resources_in(head, parts[day]) if day in parts else {}
        if find_losses(before, own, fetcher.terminology).in_bulk:
            log.warning("an earlier day's charting has vanished from the EHR, and our copy of it is kept")
            own = before | own
        return copies.part_of(own, context, head.patient_id, day, now)

    for day in [*(day for day in days if day not in parts), *to_reread]:
        fetched = await fetcher.only([DataNeed("Observation", "bedside", day, day + DAY)], context)
        if fetched.gaps:
            break
        parts[day] = await in_thread(partial(as_part, day, of_types(fetched.resources, fhir.Observation)))
    return list(parts.values()), sum(day not in parts for day in days)
