"""Fetches pieces of a patient's chart from the EHR. What arrives before a failure or a deadline is kept."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from app.cache.packing import Resources, as_records, digest, key_of, of_types
from app.errors import FhirServerError, PatientNotFoundError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.repeats import RepeatDetector, RepeatedResponseError
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.search.fetch import ChartFetch
from app.sources.fhir.search.searches import DataNeed
from app.terminology.lookup import Terminology

TOO_SLOW = "the EHR was too slow to send the whole chart"
NO_SUCH_PATIENT = "the EHR has no such patient"
LOOK_FOR_PATIENT_EVERY = 0.02  # seconds
_COMPLETE_IN_RECENT_HALF = {"Patient", "Encounter", "ServiceRequest", "Condition"}
_REFERRED_TO = (fhir.Patient, fhir.MedicationResource, fhir.MedicationRequest, fhir.Specimen)


@dataclass
class Fetched:
    """The resources that one fetch brought, and what it failed to bring."""

    resources: Resources = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)
    failures: list[FhirServerError] = field(default_factory=list)
    fell_back: bool = False  # a fallback search was used, which may have brought more than was needed
    response_digest: str | None = None  # of the server's response, if there was only one

    @cached_property
    def digest(self) -> str:
        """Return a short text that changes when any of the resources does."""
        return self.response_digest or digest(self.resources)


def to_keep(record: PatientRecord) -> Resources:
    """Return the resources to store. One that names no patient is kept too, so that it goes on raising its doubt."""
    unnamed = [stray for stray in record.strays if not target(getattr(stray, "subject", None)).startswith("Patient/")]
    return record.everything() | {key_of(resource): resource for resource in unnamed}


async def fetch_by(deadline: float, records: Records, work: Awaitable[None]) -> None:
    """Wait for a fetch until a time on the event loop's clock. If it is cut short, the records get a gap."""
    try:
        async with asyncio.timeout_at(deadline):
            await work
    except TimeoutError:
        records.gaps.add(TOO_SLOW)


@dataclass
class ChartFetcher:
    """Fetches pieces of one patient's chart, all by one deadline on the event loop's clock."""

    client: FhirClient
    terminology: Terminology
    parts: Collection[str]
    patient_id: str
    deadline: float
    wait_after_patient: float | None = None  # seconds; if set, a fetch ends this long after the Patient has arrived

    async def recent(self, full_read_at: float, known_digest: str | None = None) -> Fetched:
        """Fetch the recent half: what may have changed since the last full read.

        A response whose digest is `known_digest` may be left undecoded, and the result then holds only that digest.
        """
        repeats = RepeatDetector(known_digest)
        fetcher = replace(self, client=self.client.sibling(repeats))
        try:
            fetched = await fetcher._fetch(lambda fetch: fetch.read_recent(full_read_at, self.parts))
        except RepeatedResponseError:
            return Fetched(response_digest=known_digest)
        return replace(fetched, response_digest=repeats.digest_of_only_response())

    async def rest_of_admission(self, now: float, recent: Resources, bedside_from: float | None) -> Fetched:
        """Fetch the whole admission, except for the types that a fresh recent half holds in full."""
        # A search for a patient who does not exist finds nothing, whereas reading their id answers 404.
        held = _COMPLETE_IN_RECENT_HALF if of_types(recent, fhir.Patient) else _COMPLETE_IN_RECENT_HALF - {"Patient"}
        parts = [kind for kind in self.parts if kind not in held]
        known = {key: resource for key, resource in recent.items() if key[0].__name__ in _COMPLETE_IN_RECENT_HALF}
        return await self._fetch(lambda fetch: fetch.run(now, parts, bedside_from), known)

    async def only(self, needs: Sequence[DataNeed], context: Resources) -> Fetched:
        """Fetch only these needs. The Patients in `context` tell which other ids the patient has had."""
        return await self._fetch(
            lambda fetch: fetch.read(needs, self.parts, merged_too=True), of_types(context, fhir.Patient)
        )

    async def referred_to(self, new: Resources, held: Resources) -> Resources:
        """Fetch the Medications, orders and Specimens that the new resources refer to, and that we do not hold."""
        known = of_types(held, *_REFERRED_TO) | new
        fetched = await self._fetch(ChartFetch.follow_references, known)
        return {key: resource for key, resource in fetched.resources.items() if key not in known}

    async def _fetch(self, run: Callable[[ChartFetch], Awaitable[None]], known: Resources | None = None) -> Fetched:
        records = as_records(known or {})
        fetch = ChartFetch(self.client, self.terminology, self.patient_id, records)
        try:
            await fetch_by(self.deadline, records, self._cut_short_after_patient(run(fetch), records))
        except PatientNotFoundError:
            return Fetched(gaps={NO_SUCH_PATIENT}, failures=[FhirServerError("not found", 404)])
        return Fetched(to_keep(records.of(self.patient_id)), records.gaps, fetch.failures, fetch.fell_back)

    async def _cut_short_after_patient(self, work: Awaitable[None], records: Records) -> None:
        """Await the work. Raises TimeoutError once `wait_after_patient` has passed since the Patient arrived."""
        if (wait := self.wait_after_patient) is None:
            return await work

        async def start_countdown() -> None:
            while not records.of(self.patient_id, alone=False).all(fhir.Patient):
                await asyncio.sleep(LOOK_FOR_PATIENT_EVERY)
            timeout.reschedule(asyncio.get_running_loop().time() + wait)

        async with asyncio.timeout(None) as timeout:
            countdown = asyncio.create_task(start_countdown())
            try:
                return await work
            finally:
                countdown.cancel()
