"""Asking the EHR for one stretch of a patient's chart. What arrives before a failure or a deadline still counts."""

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
_WHOLE_IN_EVERY_POLL = {"Patient", "Encounter", "ServiceRequest", "Condition"}
_REFERRED_TO = (fhir.Patient, fhir.MedicationResource, fhir.MedicationRequest, fhir.Specimen)


@dataclass
class Fetched:
    """What one attempt to read brought back."""

    resources: Resources = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)
    failures: list[FhirServerError] = field(default_factory=list)
    fell_back: bool = False  # on other searches than the profile's, which may have brought more than was asked for
    answer_digest: str | None = None  # of the server's answer, if all of it came in one

    @cached_property
    def digest(self) -> str:
        """Return a short text that changes when any of the resources does."""
        return self.answer_digest or digest(self.resources)


def to_keep(record: PatientRecord) -> Resources:
    """Return what a copy holds. A resource that names no patient may be this one's, and must raise its doubt."""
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
class ChartReader:
    """Reads one patient's chart in stretches, all by one deadline on the event loop's clock."""

    client: FhirClient
    terminology: Terminology
    parts: Collection[str]
    patient_id: str
    deadline: float
    wait_after_patient: float | None = None  # seconds; if set, a read ends this long after the Patient has arrived

    async def recent(self, line: float, unless: str | None = None) -> Fetched:
        """Read what may have changed since the whole was read at `line`.

        If the answer's digest is `unless`, it may be left undecoded, and the reading then holds only that digest.
        """
        repeats = RepeatDetector(unless)
        reader = replace(self, client=self.client.sibling(repeats))
        try:
            reading = await reader._read(lambda fetch: fetch.read_recent(line, self.parts))
        except RepeatedResponseError:
            return Fetched(answer_digest=unless)
        return replace(reading, answer_digest=repeats.digest_of_only_response())

    async def the_rest(self, now: float, recent: Resources, bedside_from: float | None) -> Fetched:
        """Read the whole admission, but for the types of which a fresh recent half has all there is."""
        # A search for a patient who does not exist finds nothing, where reading them says so.
        held = _WHOLE_IN_EVERY_POLL if of_types(recent, fhir.Patient) else _WHOLE_IN_EVERY_POLL - {"Patient"}
        parts = [kind for kind in self.parts if kind not in held]
        known = {key: resource for key, resource in recent.items() if key[0].__name__ in _WHOLE_IN_EVERY_POLL}
        return await self._read(lambda fetch: fetch.run(now, parts, bedside_from), known)

    async def just(self, needs: Sequence[DataNeed], context: Resources) -> Fetched:
        """Read only these. The Patients in `context` tell which other ids the patient has had."""
        return await self._read(
            lambda fetch: fetch.read(needs, self.parts, merged_too=True), of_types(context, fhir.Patient)
        )

    async def referred_to(self, new: Resources, held: Resources) -> Resources:
        """Read the Medications, orders and Specimens that the new resources refer to, and that we do not hold."""
        known = of_types(held, *_REFERRED_TO) | new
        reading = await self._read(ChartFetch.follow_references, known)
        return {key: resource for key, resource in reading.resources.items() if key not in known}

    async def _read(self, ask: Callable[[ChartFetch], Awaitable[None]], known: Resources | None = None) -> Fetched:
        records = as_records(known or {})
        fetch = ChartFetch(self.client, self.terminology, self.patient_id, records)
        try:
            await fetch_by(self.deadline, records, self._cut_short_after_patient(ask(fetch), records))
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
