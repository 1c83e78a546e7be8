"""Fetches one patient's chart from a FHIR server."""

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
from app.sources.fhir.search.planner import SEARCH_REFUSED, TYPE_UNAVAILABLE, SearchPlanner
from app.sources.fhir.search.references import follow_references
from app.sources.fhir.search.searches import DataNeed
from app.sources.fhir.search.short_record import fetch_short_record
from app.terminology.lookup import Terminology

USUAL_STAY = 10 * DAY  # with its lead-in: how far back to read while waiting to learn when the admission began
MAX_MERGED_RECORDS = 10
_DEVICES = "which lines and airways are in place"
_UNSPECIFIED = DataNeed("")  # for a failure that is not any one type's


async def fetch_record(
    client: FhirClient, terminology: Terminology, patient_id: str, at: float | None, types: Collection[str]
) -> PatientRecord:
    """Return a patient's record from the server. Raises FhirServerError if nothing at all could be read."""
    records = Records()
    fetch = ChartFetch(client, terminology, patient_id, records)
    await fetch.run(at, types)
    if fetch.failures and not records.patient_ids():
        raise FhirServerError(f"Nothing could be read from {client.base}: {fetch.failures[0]}.")
    return records.of(patient_id)


class ChartFetch:
    """Fills `records` with one patient's resources. A failure becomes a gap; what did arrive still counts.

    Each method that takes `types` fetches only resources of those types.
    """

    def __init__(self, client: FhirClient, terminology: Terminology, patient_id: str, records: Records) -> None:
        self._client, self._terminology = client, terminology
        self._patient_id, self._records = patient_id, records
        records.outcomes = client.profile.outcomes
        self._planner = SearchPlanner(client, terminology, patient_id, records)
        self._refused: list[tuple[DataNeed, FhirServerError]] = []  # not gaps until the chart has shown its vendor
        self.failures: list[FhirServerError] = []

    @property
    def fell_back(self) -> bool:
        """Return True if a fallback profile's search was used, which may have brought more than was needed."""
        return self._planner.fell_back

    async def run(self, at: float | None, types: Collection[str] = PARTS, bedside_from: float | None = None) -> None:
        """Fetch the admission at that time, or with no time the whole record, under every id that the patient has had.

        With `bedside_from`, earlier bedside charting is left for the caller to `read`.
        """
        await self._read_own_record(at, types, bedside_from)
        if types:
            await self._for_merged_records(lambda merged: merged._read_own_record(at, types, None))
        await self.follow_references()

    async def read(self, needs: Sequence[DataNeed], types: Collection[str], *, merged_too: bool = False) -> None:
        """Fetch only these needs, with fallback searches where the server refuses the profile's."""
        await self._fetch_needs(needs, types)
        await self._allow_for_vendor(needs, types)
        if merged_too:
            await self._for_merged_records(lambda merged: merged.read(needs, types))

    async def read_recent(self, last_full_read: float, types: Collection[str]) -> None:
        """Fetch what may have changed since the chart was last read in full."""
        await self._read_own_recent(last_full_read, types)
        await self._for_merged_records(lambda merged: merged._read_own_recent(last_full_read, types))

    async def search(self, resource_type: str, query: Query) -> None:
        """Run exactly this search. If the server refuses it, try again with the server's own page size."""
        patient = searches.patient_parameter(resource_type, self._patient_id)
        fetch_pages = partial(self._client.search, resource_type, [patient, *query])
        error = await self._planner.collect(resource_type, fetch_pages)
        if error and error.status in SEARCH_REFUSED:
            error = await self._planner.collect(resource_type, partial(fetch_pages, page_size=0))
        self._note_failure(DataNeed(resource_type), error)

    async def finish_paging(self, resource_type: str | None, first: fhir.Bundle) -> None:
        """Fetch the pages that follow a prefetched one."""
        need = DataNeed(resource_type) if resource_type else _UNSPECIFIED
        error = await self._planner.collect(need.resource_type, partial(self._client.follow_pages, first))
        self._note_failure(need, error)

    async def follow_references(self) -> None:
        """Read the Medications, orders and Specimens that the chart refers to and no search brought."""
        await follow_references(self._client, self._terminology, self._patient_id, self._records)

    async def _read_own_record(self, at: float | None, types: Collection[str], bedside_from: float | None) -> None:
        """Do `run`'s searches under this patient id alone."""
        patient = [self._read_patient()] if "Patient" in types else []
        if at is None:
            await _gather_all(*patient, self._fetch_needs([DataNeed("Encounter")], types))
            await self.read(searches.whole_record(), types)
            return
        since = asyncio.create_task(self._read_admission(at, types))
        observations = self._read_observations(since, at, types, bedside_from)
        await _gather_all(*patient, since, observations, self._read_treatment(since, at, types))
        await self._allow_for_vendor(searches.measurements(since.result(), at, bedside_from), types)

    async def _read_own_recent(self, last_full_read: float, types: Collection[str]) -> None:
        """Do `read_recent`'s searches under this patient id alone."""
        needs = searches.recent(self._client.profile, last_full_read)
        await self._fetch_needs(needs, types)
        await self._allow_for_vendor([*needs, searches.recent_devices(last_full_read)], types)

    async def _for_merged_records(self, fetch: Callable[["ChartFetch"], Awaitable[None]]) -> None:
        """Call `fetch` for each record that was merged with this one, since a server may leave its entries there."""
        fetched_ids = {self._patient_id}
        while new_ids := self._ids_merged_with(fetched_ids) - fetched_ids:
            fetched_ids |= new_ids
            if len(fetched_ids) > MAX_MERGED_RECORDS:
                self._records.gaps.add(f"the patient has more than {MAX_MERGED_RECORDS} merged records")
                return
            others = [_MergedFetch(self._client, self._terminology, other, self._records) for other in sorted(new_ids)]
            await _gather_all(*map(fetch, others))
            self.failures += [failure for other in others for failure in other.failures]

    def _ids_merged_with(self, patient_ids: set[str]) -> set[str]:
        records = map(self._records.of, patient_ids)
        return merged_ids(patient for record in records for patient in record.all(fhir.Patient))

    async def _read_patient(self) -> None:
        try:
            self._records.add(await self._client.read("Patient", self._patient_id))
        except FhirServerError as error:
            if error.status in (404, 410):
                raise PatientNotFoundError("The FHIR server has no such patient.") from None
            self._note_failure(DataNeed("Patient"), error)

    async def _read_admission(self, at: float, types: Collection[str]) -> float:
        """Fetch the encounters, and return the time from which the rest must be read."""
        await self._fetch_needs([DataNeed("Encounter")], types)
        encounters, _ = read_encounters(self._records.of(self._patient_id), self._terminology)
        return earliest_relevant(Chart(Patient(self._patient_id), encounters), at)

    async def _read_treatment(self, since: Awaitable[float], at: float, types: Collection[str]) -> None:
        """Fetch doses and orders: those of a usual stay at once, and more if the admission proves to be longer."""
        usual_start = at - USUAL_STAY if "Encounter" in types else await since

        async def read_longer_stay() -> None:
            if (start := await since) < usual_start:
                await self._fetch_needs(searches.treatment(start, start), types)

        usual_needs = [*searches.undated(), *searches.treatment(usual_start, usual_start)]
        await _gather_all(self._fetch_needs(usual_needs, types), read_longer_stay())

    async def _read_observations(
        self, since: Awaitable[float], at: float, types: Collection[str], bedside_from: float | None
    ) -> None:
        """Fetch measurements, devices and unknown results. Only a dated search waits for the admission's start."""
        profile = self._client.profile

        async def measurements() -> None:
            if profile.offset and bedside_from is None and await self._read_short_record(at):
                return
            await self._fetch_needs(searches.measurements(await since, at, bedside_from), types)

        async def devices() -> None:
            is_dated = any(selection.dated for selection in profile.observations.get("devices", ()))
            await self._fetch_needs([DataNeed("Observation", "devices", await since if is_dated else None)], types)

        if "Observation" in types:
            await _gather_all(measurements(), devices(), self._fetch_needs([searches.unlisted_results(at)], types))

    async def _read_short_record(self, at: float) -> bool:
        """Try for every measurement in one search. Return True if no dated searches need follow."""
        patient = searches.patient_parameter("Observation", self._patient_id)
        query = [patient, *searches.every_measurement(self._terminology)]
        try:
            pages = await fetch_short_record(self._client, query, at - USUAL_STAY)
        except FhirServerError as error:
            is_down_or_busy = error.status in (None, 429)  # a second wait for such a server helps nobody
            if is_down_or_busy:
                self._note_failure(DataNeed("Observation"), error)
            return is_down_or_busy
        for page in pages or ():
            self._records.add_page(page)
        return pages is not None

    async def _fetch_needs(self, needs: Sequence[DataNeed], types: Collection[str]) -> None:
        """Fetch these needs together, in one batch if the server takes batches."""
        if self._server_is_down():
            return
        profile = self._client.profile
        needs = [need for need in needs if need.resource_type in types]
        if self._client.batches:
            try:
                await self._planner.send_batch([need for need in needs if not _is_a_read(need, profile)])
            except FhirServerError as error:
                self._note_failure(_UNSPECIFIED, error)
                return
        await _gather_all(*(self._fetch_need(need, profile) for need in needs))

    def _server_is_down(self) -> bool:
        """Return True if nothing has answered, so that twenty more requests would only keep a clinician waiting."""
        only_silence = bool(self.failures) and all(failure.status is None for failure in self.failures)
        return only_silence and not self._records.patient_ids()

    async def _fetch_need(self, need: DataNeed, profile: Profile) -> None:
        if _is_a_read(need, profile):
            await self._read_patient()
            return
        error = await self._planner.fetch_need(need, profile)
        if error is None:
            return
        is_optional = need.resource_type in EXTRA_PARTS or need.group == "unlisted"
        if is_optional and error.status in SEARCH_REFUSED | TYPE_UNAVAILABLE:
            return
        if error.status not in SEARCH_REFUSED:
            self._note_failure(need, error)
        elif need.resource_type == "Patient":
            await self._read_patient()
        else:
            self._refused.append((need, error))

    async def _allow_for_vendor(self, needs: Sequence[DataNeed], types: Collection[str]) -> None:
        """Fetch what the profile's searches miss, if the chart comes from another vendor than the profile's.

        Refused searches are then recorded as gaps, unless that vendor is known to lack them.
        """
        vendor = self._records.of(self._patient_id).vendor()
        if vendor and vendor.fingerprints != self._client.profile.fingerprints:
            missed = (need for need in needs if need.group in vendor.overlooked and need.resource_type in types)
            await _gather_all(*(self._fetch_need(need, vendor) for need in missed))
        refused, self._refused = self._refused, []
        for need, error in refused:
            if not (vendor and need.resource_type in vendor.lacks):
                self._note_failure(need, error)

    def _note_failure(self, need: DataNeed, error: FhirServerError | None) -> None:
        """Record an error, if there is one, as a gap in the chart."""
        if error:
            part = _DEVICES if need.group == "devices" else PARTS.get(need.resource_type, "part of the chart")
            self._records.gaps.add(f"{part} could not be read in full ({error})")
            self.failures.append(error)


class _MergedFetch(ChartFetch):
    """Fetches the record of a patient id that was merged away, which many servers no longer know."""

    async def _read_patient(self) -> None:
        with suppress(FhirServerError):
            self._records.add(await self._client.read("Patient", self._patient_id))

    def _note_failure(self, need: DataNeed, error: FhirServerError | None) -> None:
        if error and error.status not in (400, 404, 410):
            super()._note_failure(need, error)


def _is_a_read(need: DataNeed, profile: Profile) -> bool:
    """Return True if this need takes a read by id, and not a search."""
    return need.resource_type == "Patient" and not profile.search_patient


async def _gather_all(*work: Awaitable[object]) -> None:
    """Wait for every task before raising the first error, so that none is left running."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
