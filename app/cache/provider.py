"""Provides a patient's chart within a deadline. Hooks, REST, the pages and the poller all get charts here."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy.exc import SQLAlchemyError

from app.cache.chart_copy import NOTHING_SETTLED, ChartCopies, Settled, chart_from
from app.cache.fetching import NO_SUCH_PATIENT, TOO_SLOW, ChartFetcher, Fetched, fetch_by
from app.cache.packing import Resources, unpacked
from app.cache.refresh import CopyRefresh, InThread, RefreshResult, out_of_date
from app.cache.vanishing import find_losses
from app.chart.chart import Chart
from app.chart.doubts import Doubt, Reason
from app.chart.time import MINUTE
from app.errors import FhirServerError, PatientNotFoundError
from app.logs import log_crash
from app.site import Site
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from app.sources.fhir.search.fetch import ChartFetch
from app.sources.fhir.search.prefetched import PART_NAMES, Prefetched, searchable
from app.store import charts
from app.store.beds import Claim

READ_TIMEOUTS, POLL_TIMEOUTS = 3, 6  # REST and the pages, and a poll, may take this many times `fhir_timeout`
# How much of its deadline a hook may spend on getting the chart. The rest is for assessing and recording.
FETCH_SHARE, POLLED_FETCH_SHARE = 0.8, 0.5
LOADING_MAY_OVERRUN = 0.2  # of a polled hook's deadline
COPY_UNREADABLE = "the stored part of the chart could not be read"


class ProvidedChart(NamedTuple):
    """A chart that has been fetched. `read` builds it, and is CPU-bound, so call it in a thread."""

    read: Callable[[], Chart]
    access_confirmed: bool = True  # False if the EHR has not shown the patient to the caller's own token
    stored_as_of: float | None = None  # when our copy was last read, if it has had to stand in for the EHR


class HookSource(NamedTuple):
    """Where a hook's chart may come from."""

    prefetched: Prefetched
    client: FhirClient | None
    head: charts.Head | None  # of our copy, if the patient is polled
    has_user_token: bool = False  # the hook came with the user's own token


class ChartProvider:
    """Provides charts. Each deadline is a time on the event loop's clock."""

    def __init__(self, site: Site, clock: Callable[[], float]) -> None:
        self._site, self._clock = site, clock
        self.copies = ChartCopies(site)

    async def for_poll(self, patient: Claim, client: FhirClient, in_thread: InThread[Any]) -> RefreshResult:
        """Fetch a polled patient's new data, and return it with the changes to store."""
        fetcher = self._fetcher(client, patient.id, self._deadline(POLL_TIMEOUTS))
        return await CopyRefresh(self._site, self.copies, fetcher, in_thread, patient, self._clock()).run()

    async def for_hook(self, patient_id: str, source: HookSource, began: float) -> ProvidedChart:
        """Return the prefetch, completed from the server. A polled patient's copy stands in for what does not come.

        The short deadline of a polled patient applies only where the copy can stand in. A caller with a token of their
        own gets nothing of the copy until the server shows that token the patient, and that check has the ordinary one.
        """
        deadline = began + FETCH_SHARE * self._site.settings.hook_deadline_seconds
        polled_deadline = min(deadline, began + self._polled_wait)
        prefetched, client, head, has_user_token = source
        parts = searchable(self._site.parts, client.profile if client else self._site.profile)
        to_fetch = client and prefetched.to_fetch(parts, patient_id, self._site.terminology, self._clock())
        incomplete = bool(prefetched.unfinished or to_fetch)
        if client and head and incomplete and self._is_being_polled(head):
            fetcher = self._fetcher(client, patient_id, deadline if has_user_token else polled_deadline)
            if topped_up := await self._top_up(head, fetcher, prefetched.records, has_user_token=has_user_token):
                return topped_up
            head = None
        records, now = prefetched.records, self._clock()
        if client and incomplete:
            fetch = ChartFetch(client, self._site.terminology, patient_id, records)
            completion = self._complete(prefetched, fetch, patient_id, now)
            await fetch_by(polled_deadline if head and not has_user_token else deadline, records, completion)
            if has_user_token and _any_forbidden(fetch.failures):
                head = None
        confirmed = not has_user_token or await _check_access(records, client, patient_id, deadline)
        if not confirmed or (has_user_token and client is None):  # with no server, the token itself was never tried
            head = None
        if head and (merged := await self._merged_with_copy(head, records, prefetched, polled_deadline)):
            return merged
        return ProvidedChart(lambda: read_chart(records.of(patient_id), self._site.terminology, now), confirmed)

    async def current(self, patient_id: str, client: FhirClient) -> ProvidedChart:
        """Return the chart of a patient of our own server, as it is now."""
        head = None
        with suppress(SQLAlchemyError):
            head = await asyncio.to_thread(self._head_if_polled, self._site.source, patient_id)
        fetcher = self._fetcher(client, patient_id, self._deadline(READ_TIMEOUTS))
        topped_up = None
        if head and self._is_being_polled(head):
            topped_up = await self._top_up(head, fetcher, Records(), has_user_token=False)
        return topped_up or await self._from_server(patient_id, client, self._clock(), fetcher.deadline, live=True)

    async def as_of(self, patient_id: str, client: FhirClient, at: float | None) -> ProvidedChart:
        """Return the admission at that time from the server, or with no time the whole record."""
        return await self._from_server(patient_id, client, at, self._deadline(READ_TIMEOUTS), live=False)

    async def for_page(
        self, source: str, patient_id: str, client: FhirClient | None, at: float | None = None
    ) -> Chart | None:
        """Return our copy as it is, so that a page agrees with the board; or else the server's chart, if it has one.

        `at` is a time in an earlier admission, which is then the one that is fetched.
        """
        now = self._clock()
        if head := await asyncio.to_thread(self._head_if_polled, source, patient_id):
            gaps = [head.error] if head.error else []
            if not gaps and abs(now - (head.read_at or 0)) > self._site.settings.stale_after_in(head.unit):
                gaps = ["the chart is no longer being polled"]
            settled = await asyncio.to_thread(self.copies.settled, head)
            terminology = self._site.terminology
            return await asyncio.to_thread(chart_from, head, settled, unpacked(head.recent), terminology, now, gaps)
        if client is None or source != self._site.source:  # we hold credentials for our own server only
            return None
        try:
            provided = await self._from_server(
                patient_id, client, at or now, self._deadline(READ_TIMEOUTS), live=at is None
            )
        except (FhirServerError, PatientNotFoundError):
            return None
        return await asyncio.to_thread(provided.read)

    async def _from_server(
        self, patient_id: str, client: FhirClient, at: float | None, deadline: float, *, live: bool
    ) -> ProvidedChart:
        """Return what the server sends in time. Raises FhirServerError if that is nothing at all."""
        records, terminology = Records(), self._site.terminology
        fetch = ChartFetch(client, terminology, patient_id, records)
        await fetch_by(deadline, records, fetch.run(at, self._site.parts))
        if (fetch.failures or TOO_SLOW in records.gaps) and not records.patient_ids():
            raise FhirServerError(f"Nothing could be read from {client.base}: {[*fetch.failures, TOO_SLOW][0]}.")
        return ProvidedChart(lambda: read_chart(records.of(patient_id), terminology, at if live else None))

    async def _complete(self, prefetched: Prefetched, fetch: ChartFetch, patient_id: str, now: float) -> None:
        await asyncio.gather(*(fetch.finish_paging(kind, page) for kind, page in prefetched.unfinished))
        await fetch.run(now, prefetched.to_fetch(self._site.parts, patient_id, self._site.terminology, now))

    async def _top_up(
        self, head: charts.Head, fetcher: ChartFetcher, prefetch: Records, *, has_user_token: bool
    ) -> ProvidedChart | None:
        """Return the copy with its recent half fetched again, or None if the user's token fails the access check.

        If the fetch is incomplete, the prefetch is laid over the copy too, since it may be newer.
        """
        assert head.whole_read_at
        if has_user_token:
            fetcher = replace(fetcher, wait_after_patient=self._polled_wait)
        fetched, settled = await asyncio.gather(
            fetcher.recent(head.whole_read_at), self._settled(head, fetcher.deadline)
        )
        shown = any(kind is fhir.Patient for kind, _ in fetched.resources)
        refused = NO_SUCH_PATIENT in fetched.gaps or _any_forbidden(fetched.failures)
        if has_user_token and (refused or not shown):
            return None
        held = unpacked(head.recent)
        lost = not fetched.gaps and bool(find_losses(held, fetched.resources, self._site.terminology))
        if fetched.gaps:
            recent = held | prefetch.of(head.patient_id).everything() | fetched.resources
        else:
            recent = held | fetched.resources if lost else fetched.resources
        if settled and recent.keys() - held.keys():
            recent = await fetcher.referred_to(recent, settled.resources) | recent
        return self._from_copy(head, settled, recent, fetched, [Doubt(Reason.VANISHED)] if lost else [])

    async def _merged_with_copy(
        self, head: charts.Head, records: Records, prefetched: Prefetched, deadline: float
    ) -> ProvidedChart | None:
        """Return these records laid over our copy, or None if they lack little that it has."""
        held, sent = unpacked(head.recent), records.of(head.patient_id).everything()
        expected = {key: resource for key, resource in held.items() if key[0].__name__ in prefetched.covered}
        if not (records.gaps or head.vanished or find_losses(expected, sent, self._site.terminology)):
            return None
        return self._from_copy(head, await self._settled(head, deadline), held | sent, Fetched(gaps=records.gaps), [])

    def _from_copy(
        self, head: charts.Head, settled: Settled | None, recent: Resources, fetched: Fetched, doubts: list[Doubt]
    ) -> ProvidedChart:
        """Return the copy's chart. An EHR that is merely slow casts no doubt on a copy from the last two cycles."""
        now, read_at = self._clock(), head.read_at or 0
        fresh = head.error is None and abs(now - read_at) <= 2 * self._site.settings.poll_seconds
        gaps = fetched.gaps - {TOO_SLOW} if fresh else fetched.gaps
        if fetched.gaps and not fresh:
            doubts = [*doubts, out_of_date(read_at, now)]
        if settled is None:
            gaps = gaps | {COPY_UNREADABLE}
        read = partial(chart_from, head, settled or NOTHING_SETTLED, recent, self._site.terminology, now, gaps, doubts)
        return ProvidedChart(read, stored_as_of=read_at if fetched.gaps else None)

    async def _settled(self, head: charts.Head, deadline: float) -> Settled | None:
        """Return the copy's settled half, or None if it cannot be loaded by about the deadline."""
        if settled := self.copies.in_memory(head):
            return settled
        overrun = LOADING_MAY_OVERRUN * self._site.settings.polled_hook_deadline_seconds
        try:
            async with asyncio.timeout_at(max(deadline, asyncio.get_running_loop().time()) + overrun):
                return await asyncio.to_thread(self.copies.settled, head)
        except (SQLAlchemyError, TimeoutError) as error:
            log_crash(error)
            return None

    @property
    def _polled_wait(self) -> float:
        """Return the seconds for which a hook waits for the EHR before the copy stands in."""
        return POLLED_FETCH_SHARE * self._site.settings.polled_hook_deadline_seconds

    def _is_being_polled(self, head: charts.Head) -> bool:
        """Return False if the poller has stopped, so that the settled half may have been corrected unseen."""
        settings = self._site.settings
        longest = 2 * max(settings.reread_minutes * MINUTE, settings.stale_seconds)
        return -settings.stale_after <= self._clock() - (head.whole_read_at or 0) <= longest

    def _head_if_polled(self, source: str, patient_id: str) -> charts.Head | None:
        with self._site.database.reading() as connection:
            return charts.head_if_polled(connection, source, patient_id)

    def _fetcher(self, client: FhirClient, patient_id: str, deadline: float) -> ChartFetcher:
        return ChartFetcher(client, self._site.terminology, self._site.parts, patient_id, deadline)

    def _deadline(self, timeouts: int) -> float:
        return asyncio.get_running_loop().time() + timeouts * self._site.settings.fhir_timeout


def add_gaps_for_missing(prefetched: Prefetched, lacking: list[str]) -> None:
    """Add gaps for what a prefetch lacks, when there is no server to fetch it from."""
    if lacking:
        prefetched.records.gaps.add(f"the EHR did not send {', '.join(PART_NAMES[kind] for kind in lacking)}")
    if prefetched.unfinished or prefetched.unnamed_failures:
        prefetched.records.gaps.add("the EHR sent only part of the chart")


def _any_forbidden(failures: list[FhirServerError]) -> bool:
    return any(failure.status in (401, 403) for failure in failures)


async def _check_access(records: Records, client: FhirClient | None, patient_id: str, deadline: float) -> bool:
    """Return True if the EHR shows this patient to the user's own token."""
    record = records.of(patient_id)
    if record.all(fhir.Patient) and not records.gaps:
        return True
    if client is None:
        return bool(record.everything())
    try:
        async with asyncio.timeout_at(deadline):
            return isinstance(await client.read("Patient", patient_id), fhir.Patient)
    except (FhirServerError, TimeoutError):
        return False
