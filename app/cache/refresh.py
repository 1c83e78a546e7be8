"""Brings a polled patient's copy up to date, at a cost in proportion to what is new."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from app.cache import cadence
from app.cache.chart_copy import NOTHING_SETTLED, ChartCopies, Settled, chart_from
from app.cache.classification import ObservationClass, classify, time_of
from app.cache.days import daily_parts_end, day_starts, read_days
from app.cache.fetching import ChartFetcher, Fetched
from app.cache.packing import QUICKLY, Resources, as_records, of_types, packed, unpacked
from app.cache.vanishing import find_losses, still_missing
from app.cards.phrases import ago
from app.chart.chart import Chart, Patient
from app.chart.doubts import Doubt, Reason
from app.chart.stays import earliest_relevant
from app.chart.time import HOUR, MINUTE
from app.errors import FhirServerError
from app.site import Site
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.reader import read_encounters
from app.store import charts
from app.store.beds import Claim
from app.store.patients import PatientUpdate

T = TypeVar("T")
InThread = Callable[[Callable[[], T]], Awaitable[T]]

# A patient with no new data is still assessed this often, since values expire and bundle steps fall due.
REASSESS_EVERY = 5 * MINUTE
DUE_TOGETHER = 16  # beds whose periodic work falls due together, and can then be batched
GOLDEN_RATIO = 0.618034  # its multiples, modulo 1, are spread evenly
LOOK_FOR_VANISHED_EVERY = 5  # cycles
DAYS_TIMEOUTS = 2  # one poll may spend this many times `fhir_timeout` on older days


@dataclass
class RefreshResult:
    """What a poll found, for the poller to assess and store."""

    at: float
    columns: PatientUpdate  # of the patient's row
    chart: Callable[[], Chart] | None = None  # None if there is nothing new to assess
    head: charts.Head | None = None  # the head and the body are None unless they have changed
    body: charts.ChartBody | None = None
    errors: int = 0
    size: int = 0  # about how many bytes the settled half takes


@dataclass
class CopyRefresh:
    """One poll of one patient. `in_thread` runs the steps that compute or wait for the database."""

    site: Site
    copies: ChartCopies
    fetcher: ChartFetcher
    in_thread: InThread[Any]
    patient: Claim
    now: float
    _head: charts.Head | None = field(default=None, init=False)

    async def run(self) -> RefreshResult:
        """Fetch the recent half. Do a full read if one is due, or if the recent half has lost too much."""
        patient, full_read_at = self.patient, self.patient.whole_read_at
        if (
            full_read_at is None
            or full_read_at > self.now
            or self._is_due(full_read_at, self.site.settings.reread_minutes * MINUTE)
        ):
            return await self._full_read()
        must_assess = bool(patient.error) or self._is_due(patient.assessed_at, REASSESS_EVERY)
        recent = await self._read_recent(full_read_at, known_digest=None if must_assess else patient.digest)
        if recent.gaps:
            return await self._failed(recent)
        columns = PatientUpdate(read_at=self.now, digest=recent.digest, error=None)
        changed = recent.digest != patient.digest
        if not (changed or must_assess):
            return RefreshResult(self.now, columns)
        head = await self._stored_head()
        if head is None or (changed and self._needs_full_read(head, recent.resources, full_read_at)):
            return await self._full_read()
        return await self._with_recent(head, recent.resources, columns, changed=changed)

    async def _read_recent(self, full_read_at: float, known_digest: str | None) -> Fetched:
        head = None if self.fetcher.client.profile.batch else await self._stored_head()
        if head is None or self.patient.error or self.patient.digest is None or self.patient.read_at is None:
            return await self.fetcher.recent(full_read_at, known_digest)
        cycle = self.site.settings.poll_seconds
        return await cadence.fetch_what_is_due(
            self.fetcher,
            unpacked(head.recent),
            full_read_at,
            last_cycle=round((self.patient.read_at - full_read_at) / cycle),
            this_cycle=round((self.now - full_read_at) / cycle),
        )

    def _needs_full_read(self, head: charts.Head, recent: Resources, full_read_at: float) -> bool:
        """Return True if data has just vanished, or data that had vanished may be back."""
        if head.vanished:
            waited = self.now - full_read_at >= LOOK_FOR_VANISHED_EVERY * self.site.settings.poll_seconds
            if waited or any(key in recent for key in unpacked(head.vanished) if key[0] is not fhir.MedicationResource):
                return True
        return bool(find_losses(unpacked(head.recent), recent, self.site.terminology))

    async def _with_recent(
        self, head: charts.Head, recent: Resources, columns: PatientUpdate, *, changed: bool
    ) -> RefreshResult:
        """Return the result of a poll that replaces the recent half."""
        settled = self.copies.in_memory(head) or await self.in_thread(partial(self.copies.settled, head))
        if not changed:
            return self._result(head, settled, recent, columns, save=False)
        head = head._replace(recent=packed(recent, QUICKLY))
        referred_to = await self.fetcher.referred_to(recent, settled.resources)
        if not (referred_to or head.days_unread):
            return self._result(head, settled, recent, columns)
        body = await self.in_thread(partial(self.copies.body, head))
        body = body._replace(settled=packed(unpacked(body.settled) | referred_to))
        return await self._with_body(head, body, recent, columns, reread_oldest_day=False)

    async def _full_read(self) -> RefreshResult:
        """Fetch both halves again, and move the boundary between them up to now."""
        recent = await self.fetcher.recent(self.now)
        if recent.gaps:
            return await self._failed(recent)
        # A copy from before the patient last entered the census is of no use: it has not been kept up to date.
        old = await self._stored_head() if self.patient.whole_read_at else None
        old_settled = await self.in_thread(partial(self.copies.settled, old)) if old else NOTHING_SETTLED
        days_before = daily_parts_end(recent.resources, old, old_settled, self.site.terminology, self.now)
        rest = await self.fetcher.rest_of_admission(self.now, recent.resources, days_before)
        if rest.gaps:
            return await self._failed(Fetched(rest.resources | recent.resources, rest.gaps, rest.failures))

        old_body = await self.in_thread(partial(self.copies.body, old)) if old else charts.ChartBody(b"", [])
        everything, vanished = rest.resources | recent.resources, None
        if old:
            vanished = await self._vanished(old, old_body, everything, days_before)
        older, new_recent = _split_into_halves(everything, recent)
        head = self._new_head()._replace(
            read_at=self.now,
            whole_read_at=self.now,
            recent=packed(new_recent, QUICKLY),
            vanished=vanished,
            days_before=days_before,
        )
        body = await self.in_thread(partial(self._settle, older, everything, old_body))
        columns = PatientUpdate(read_at=self.now, whole_read_at=self.now, digest=recent.digest, error=None)
        return await self._with_body(head, body, new_recent, columns, reread_oldest_day=True)

    def _settle(self, older: Resources, context: Resources, old_body: charts.ChartBody) -> charts.ChartBody:
        """Return a body that holds these resources, and the old body's daily parts."""
        observations = of_types(older, fhir.Observation)
        latest = self.copies.part_of(observations, context, self.patient.id, charts.LATEST_PART, self.now)
        rest = {key: resource for key, resource in older.items() if key not in observations}
        return charts.ChartBody(
            packed(rest), [latest, *(part for part in old_body.parts if part.start != charts.LATEST_PART)]
        )

    async def _vanished(
        self, old: charts.Head, old_body: charts.ChartBody, everything: Resources, days_before: float | None
    ) -> bytes | None:
        """Return what has vanished since the old copy, packed.

        A missing resource that was the last of its kind is read by its id. If found, it is added to `everything`.
        """
        gone, lone = await self.in_thread(partial(self._compare, old, old_body, everything, days_before))
        for key, resource in lone.items():
            try:
                async with asyncio.timeout_at(self.fetcher.deadline):
                    found = await self.fetcher.client.read(key[0].__name__, key[1])
            except (FhirServerError, TimeoutError) as error:
                if getattr(error, "status", None) in (404, 410):
                    continue
                found = None
            if type(found) is key[0]:
                everything[key] = found
            else:
                gone[key] = resource
        if not gone:
            return None
        drugs = of_types(
            unpacked(old.vanished) | unpacked(old_body.settled) | unpacked(old.recent), fhir.MedicationResource
        )
        return packed(drugs | gone)

    def _compare(
        self, old: charts.Head, old_body: charts.ChartBody, everything: Resources, days_before: float | None
    ) -> tuple[Resources, Resources]:
        """Return what has gone in bulk or is still missing, and what was the last of its kind."""
        terminology, old_recent = self.site.terminology, unpacked(old.recent)
        before = unpacked(old_body.settled) | old_recent
        for part in old_body.parts:
            if part.start == charts.LATEST_PART:
                before = self.copies.resources_in(old, part) | before
        since = self._admission_read_from(of_types(before | everything, fhir.Patient, fhir.Encounter))

        def was_searched_for(resource: Any) -> bool:
            is_bedside = (
                type(resource) is fhir.Observation and classify(resource, terminology) is not ObservationClass.RESULT
            )
            start = max(since, days_before) if is_bedside and days_before else since
            return (time_of(resource) or math.inf) >= start

        def expected(resources: Resources) -> Resources:
            return {
                key: resource
                for key, resource in resources.items()
                if key in everything or (_is_always_searched_for(resource, self.site) and was_searched_for(resource))
            }

        gone = still_missing(expected(unpacked(old.vanished)), everything, terminology)
        lone: Resources = {}
        for earlier in (before, old_recent):  # the latest hours alone may vanish, a small share of a long stay
            found = find_losses(expected(earlier), everything, terminology)
            gone, lone = gone | found.in_bulk, lone | found.last_of_a_kind
        return gone, {key: resource for key, resource in lone.items() if key not in gone}

    def _admission_read_from(self, resources: Resources) -> float:
        """Return the time from which the present admission is fetched."""
        encounters, _ = read_encounters(as_records(resources).of(self.patient.id), self.site.terminology)
        return earliest_relevant(Chart(Patient(self.patient.id), encounters), self.now)

    async def _with_body(
        self,
        head: charts.Head,
        body: charts.ChartBody,
        recent: Resources,
        columns: PatientUpdate,
        *,
        reread_oldest_day: bool,
    ) -> RefreshResult:
        """Return the result of a poll that changes the settled half, once the days that it lacks have been read."""
        context = of_types(unpacked(head.vanished) | unpacked(body.settled) | recent, fhir.Patient, fhir.Encounter)
        days = day_starts(self._admission_read_from(context), head.days_before) if head.days_before else []
        soon = asyncio.get_running_loop().time() + DAYS_TIMEOUTS * self.site.settings.fhir_timeout
        fetcher = replace(self.fetcher, deadline=min(self.fetcher.deadline, soon))
        parts, unread = await read_days(
            fetcher,
            self.copies,
            self.in_thread,
            head,
            body.parts,
            days,
            context,
            self.now,
            reread_oldest=reread_oldest_day,
        )
        head, body = head._replace(revision=uuid4().hex, days_unread=unread), body._replace(parts=parts)
        settled = await self.in_thread(partial(self.copies.opened, body))
        self.copies.remember(head, settled)
        return replace(self._result(head, settled, recent, columns), body=body)

    def _result(
        self, head: charts.Head, settled: Settled, recent: Resources, columns: PatientUpdate, *, save: bool = True
    ) -> RefreshResult:
        if head.vanished or head.days_unread:  # with no digest, the next poll looks at the copy again
            columns = columns | {"digest": None}
        chart = partial(chart_from, head, settled, recent, self.site.terminology, self.now)
        return RefreshResult(self.now, columns, chart, head if save else None, size=settled.size)

    async def _failed(self, fetched: Fetched) -> RefreshResult:
        """Return the stored copy with what did arrive laid over it, to be assessed but not stored."""
        patient = self.patient
        head = await self._stored_head()
        settled = await self.in_thread(partial(self.copies.settled, head)) if head else NOTHING_SETTLED
        head = head or self._new_head()
        doubts = [out_of_date(patient.read_at, self.now)] if patient.read_at else []
        recent = unpacked(head.recent) | fetched.resources
        chart = partial(chart_from, head, settled, recent, self.site.terminology, self.now, fetched.gaps, doubts)
        return RefreshResult(
            self.now, {"error": min(fetched.gaps)}, chart, errors=max(len(fetched.failures), 1), size=settled.size
        )

    def _new_head(self) -> charts.Head:
        patient = self.patient
        return charts.Head(patient.key, patient.id, unit=patient.unit)

    async def _stored_head(self) -> charts.Head | None:
        def read() -> charts.Head | None:
            with self.site.database.reading() as connection:
                return charts.head(connection, self.patient.key)

        self._head = self._head or await self.in_thread(read)
        return self._head

    def _is_due(self, last: float | None, every: float) -> bool:
        """Return True once in each period. The periods are staggered, so that few beds fall due together."""
        if last is None or every == 0:
            return True
        offset = (self.patient.key // DUE_TOGETHER * GOLDEN_RATIO) % 1 * every
        return (self.now + offset) // every != (last + offset) // every


def _split_into_halves(everything: Resources, recent: Fetched) -> tuple[Resources, Resources]:
    """Return a full read's resources for the settled half and for the recent half."""
    if recent.fell_back:  # the next poll may bring less, so everything that this one brought is settled
        return everything, {
            key: resource for key, resource in recent.resources.items() if key[0] is not fhir.Observation
        }
    # A Medication stays in both halves, since doses in either may refer to it.
    settled = {
        key: resource
        for key, resource in everything.items()
        if key not in recent.resources or key[0] is fhir.MedicationResource
    }
    return settled, recent.resources


def out_of_date(read_at: float, now: float) -> Doubt:
    """Return the doubt about a copy that could not be brought up to date."""
    return Doubt(Reason.OUT_OF_DATE, detail=f"the chart was last read in full {ago(abs(now - read_at) / HOUR)}")


def _is_always_searched_for(resource: Any, site: Site) -> bool:
    """Return False for a resource that no assessment uses, which may drop out of the searches harmlessly."""
    if type(resource) is fhir.Observation:
        return classify(resource, site.terminology) is not ObservationClass.UNUSED
    return type(resource).__name__ in site.parts
