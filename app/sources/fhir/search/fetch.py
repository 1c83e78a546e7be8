"""Fetching one patient's chart from a FHIR server."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from app.chart.chart import Chart, Patient
from app.chart.stays import earliest_relevant
from app.chart.time import DAY
from app.errors import FhirServerError, PatientNotFoundError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, Query
from app.sources.fhir.profiles import Profile
from app.sources.fhir.read.reader import read_encounters
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.search import searches
from app.sources.fhir.search.parts import EXTRA_PARTS, PARTS, merged_ids
from app.sources.fhir.search.planner import NO_SUCH_TYPE, REFUSALS, SearchPlanner
from app.sources.fhir.search.references import follow_references
from app.sources.fhir.search.searches import DataNeed
from app.sources.fhir.search.short_record import short_record
from app.terminology.lookup import Terminology

DEVICES = "which lines and airways are in place"
USUAL_STAY = 10 * DAY  # with its lead-in: how far back to read while waiting to learn when the admission began
MOST_MERGED_RECORDS = 10


async def fetch_record(
    client: FhirClient, terminology: Terminology, patient_id: str, at: float | None, kinds: Collection[str]
) -> PatientRecord:
    """Return a patient's record from the server. It is an error if nothing at all could be read."""
    records = Records()
    fetch = ChartFetch(client, terminology, patient_id, records)
    await fetch.run(at, kinds)
    if fetch.failures and not records.patient_ids():
        raise FhirServerError(f"Nothing could be read from {client.base}: {fetch.failures[0]}.")
    return records.of(patient_id)


class ChartFetch:
    """Fills `records` with one patient's resources. A failure becomes a gap; what did arrive still counts."""

    def __init__(self, client: FhirClient, terminology: Terminology, patient_id: str, records: Records) -> None:
        self._client, self._terminology, self._id, self._records = client, terminology, patient_id, records
        records.outcomes = client.profile.outcomes
        self._planner = SearchPlanner(client, terminology, patient_id, records)
        self._refused: list[tuple[DataNeed, FhirServerError]] = []
        self.failures: list[FhirServerError] = []

    @property
    def fell_back(self) -> bool:
        """Return True if a fallback profile's search was used, which may have brought more than was needed."""
        return self._planner.fell_back

    async def run(self, at: float | None, kinds: Collection[str] = PARTS, bedside_from: float | None = None) -> None:
        """Fetch these types for the admission at that time, or for all time, under every id that the patient has had.

        With `bedside_from`, earlier bedside charting is left for the caller to `read`.
        """
        await self._run(at, kinds, bedside_from)
        if kinds:
            await self._for_merged_records(lambda other: other._run(at, kinds, None))
        await self.follow_references()

    async def read(self, needs: Sequence[DataNeed], kinds: Collection[str], *, merged_too: bool = False) -> None:
        """Fetch only these needs, with fallback searches where the server refuses the profile's."""
        await self._fetch_needs(needs, kinds)
        await self._allow_for_vendor(needs, kinds)
        if merged_too:
            await self._for_merged_records(lambda other: other.read(needs, kinds))

    async def read_recent(self, line: float, kinds: Collection[str]) -> None:
        """Fetch what may have changed since `line`."""
        await self._read_recent(line, kinds)
        await self._for_merged_records(lambda other: other._read_recent(line, kinds))

    async def _run(self, at: float | None, kinds: Collection[str], bedside_from: float | None) -> None:
        who = [self._read_patient()] if "Patient" in kinds else []
        if at is None:
            await _gather_all(*who, self._fetch_needs([DataNeed("Encounter")], kinds))
            await self.read(searches.whole_record(), kinds)
            return
        since = asyncio.create_task(self._read_admission(at, kinds))
        observations = self._read_observations(since, at, kinds, bedside_from)
        await _gather_all(*who, since, observations, self._read_treatment(since, at, kinds))
        await self._allow_for_vendor(searches.measurements(since.result(), at, bedside_from), kinds)

    async def _read_recent(self, line: float, kinds: Collection[str]) -> None:
        needs = searches.recent(self._client.profile, line)
        await self._fetch_needs(needs, kinds)
        await self._allow_for_vendor(
            [*needs, DataNeed("Observation", "devices", line - searches.RECENT_BEDSIDE)], kinds
        )

    async def _for_merged_records(self, fetch: Callable[["ChartFetch"], Awaitable[None]]) -> None:
        """Do the same for each record that was merged with this one, since a server may leave its entries there."""
        done = {self._id}
        while waiting := merged_ids(it for known in done for it in self._records.of(known).all(fhir.Patient)) - done:
            done |= waiting
            if len(done) > MOST_MERGED_RECORDS:
                self._records.gaps.add(f"the patient has more than {MOST_MERGED_RECORDS} merged records")
                return
            others = [_MergedFetch(self._client, self._terminology, other, self._records) for other in sorted(waiting)]
            await _gather_all(*map(fetch, others))
            self.failures += [failure for other in others for failure in other.failures]

    async def search(self, kind: str, query: Query) -> None:
        """Run exactly this search. If the server refuses it, try again with the server's own page size."""
        paging = partial(self._client.search, kind, [searches.patient_parameter(kind, self._id), *query])
        error = await self._planner.collect(kind, paging)
        if error and error.status in REFUSALS:
            error = await self._planner.collect(kind, partial(paging, count=0))
        self._note_failure(DataNeed(kind), error)

    async def finish_paging(self, kind: str | None, first: fhir.Bundle) -> None:
        """Fetch the pages that follow a prefetched one."""
        paging = partial(self._client.page_on, first)
        self._note_failure(DataNeed(kind or ""), await self._planner.collect(kind or "", paging))

    async def follow_references(self) -> None:
        """Read the Medications, orders and Specimens that the chart refers to and no search brought."""
        await follow_references(self._client, self._terminology, self._id, self._records)

    def _is_down(self) -> bool:
        """Return True if nothing has answered, so that twenty more requests would only keep a clinician waiting."""
        return (
            bool(self.failures) and all(it.status is None for it in self.failures) and not self._records.patient_ids()
        )

    async def _read_admission(self, at: float, kinds: Collection[str]) -> float:
        """Fetch the encounters, and return the time from which the rest must be read."""
        await self._fetch_needs([DataNeed("Encounter")], kinds)
        encounters, _ = read_encounters(self._records.of(self._id), self._terminology)
        return earliest_relevant(Chart(Patient(self._id), encounters), at)

    async def _read_treatment(self, since: Awaitable[float], at: float, kinds: Collection[str]) -> None:
        async def earlier() -> None:
            if (start := await since) < usual:
                await self._fetch_needs(searches.treatment(start, start), kinds)

        usual = at - USUAL_STAY if "Encounter" in kinds else await since
        await _gather_all(self._fetch_needs([*searches.undated(), *searches.treatment(usual, usual)], kinds), earlier())

    async def _read_observations(
        self, since: Awaitable[float], at: float, kinds: Collection[str], bedside_from: float | None
    ) -> None:
        async def measurements() -> None:
            if not (self._client.profile.offset and bedside_from is None and await self._read_short_record(at)):
                await self._fetch_needs(searches.measurements(await since, at, bedside_from), kinds)

        async def devices() -> None:
            dated = any(it.dated for it in self._client.profile.observations.get("devices", ()))
            await self._fetch_needs([DataNeed("Observation", "devices", await since if dated else None)], kinds)

        if "Observation" in kinds:
            await _gather_all(measurements(), devices(), self._fetch_needs([searches.unlisted_results(at)], kinds))

    async def _read_short_record(self, at: float) -> bool:
        """Try for every measurement in one search. Return True if no dated searches need follow."""
        query = [searches.patient_parameter("Observation", self._id), *searches.every_measurement(self._terminology)]
        try:
            pages = await short_record(self._client, query, at - USUAL_STAY)
        except FhirServerError as error:
            if error.status in (None, 429):  # a second wait for a server that is down or busy helps nobody
                self._note_failure(DataNeed("Observation"), error)
            return error.status in (None, 429)
        for page in pages or ():
            self._records.add_page(page)
        return pages is not None

    async def _fetch_needs(self, needs: Sequence[DataNeed], kinds: Collection[str]) -> None:
        needs, profile = [it for it in needs if it.kind in kinds], self._client.profile
        if self._is_down():
            return
        if self._client.batches:
            try:
                await self._planner.send_batch([it for it in needs if it.kind != "Patient" or profile.search_patient])
            except FhirServerError as error:
                self._note_failure(DataNeed(""), error)
                return
        await _gather_all(*(self._fetch_need(it, profile) for it in needs))

    async def _fetch_need(self, need: DataNeed, profile: Profile) -> None:
        if need.kind == "Patient" and not profile.search_patient:
            return await self._read_patient()
        error = await self._planner.fetch_need(need, profile)
        if error and (need.kind in EXTRA_PARTS or need.group == "unlisted") and error.status in REFUSALS | NO_SUCH_TYPE:
            return None
        if error and error.status in REFUSALS:
            if need.kind == "Patient":
                return await self._read_patient()
            return self._refused.append((need, error))
        return self._note_failure(need, error)

    async def _allow_for_vendor(self, needs: Sequence[DataNeed], kinds: Collection[str]) -> None:
        """If the chart comes from another vendor than the profile's, fetch what the profile's searches miss there.

        Refused searches are then recorded as gaps, unless that vendor is known to lack them.
        """
        vendor = self._records.of(self._id).vendor()
        if vendor and vendor.fingerprints != self._client.profile.fingerprints:
            await _gather_all(
                *(self._fetch_need(it, vendor) for it in needs if it.group in vendor.overlooked and it.kind in kinds)
            )
        while self._refused:
            need, error = self._refused.pop(0)
            if not (vendor and need.kind in vendor.lacks):
                self._note_failure(need, error)

    async def _read_patient(self) -> None:
        try:
            self._records.add(await self._client.read("Patient", self._id))
        except FhirServerError as error:
            if error.status in (404, 410):
                raise PatientNotFoundError("The FHIR server has no such patient.") from None
            self._note_failure(DataNeed("Patient"), error)

    def _note_failure(self, need: DataNeed, error: FhirServerError | None) -> None:
        if error:
            part = DEVICES if need.group == "devices" else PARTS.get(need.kind, "part of the chart")
            self._records.gaps.add(f"{part} could not be read in full ({error})")
            self.failures.append(error)


class _MergedFetch(ChartFetch):
    """Fetches the record of a patient id that was merged away, which many servers no longer know."""

    async def _read_patient(self) -> None:
        with suppress(FhirServerError):
            self._records.add(await self._client.read("Patient", self._id))

    def _note_failure(self, need: DataNeed, error: FhirServerError | None) -> None:
        if error and error.status not in (400, 404, 410):
            super()._note_failure(need, error)


async def _gather_all(*work: Awaitable[object]) -> None:
    """Wait for every task before raising the first error, so that none is left running."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
