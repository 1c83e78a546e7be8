"""Exports from a server that has no `$export`: paged searches, and a file for each patient."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote

import stamina

from app.errors import FhirServerError, PatientNotFoundError
from app.sources.fhir import resources as fhir
from app.sources.fhir.bulk.downloads import Downloader
from app.sources.fhir.bulk.export_folder import DATA, ExportFolder, Progress, as_line
from app.sources.fhir.client.failures import TransientError, may_succeed_later
from app.sources.fhir.client.requests import FhirClient
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.record import Records
from app.sources.fhir.search.fetch import ChartFetch
from app.sources.fhir.search.searches import whole_record
from app.sources.server import list_patients
from app.terminology.lookup import Terminology

PATIENTS_AT_ONCE = 3
ATTEMPTS = 2  # at each patient. Each waits out the server's Retry-After, and each request within it is retried too
MAX_FAILURES_IN_A_ROW = 5


class GroupMember(fhir.Element, frozen=True):
    """One member of a FHIR Group."""

    entity: fhir.Reference | None = None
    inactive: bool = False


class Group(fhir.Element, frozen=True):
    """A FHIR Group, of which only the members are read."""

    member: list[GroupMember]


class _IncompleteRecordError(TransientError):
    """A patient's record has a gap that another attempt may fill."""

    def __init__(self, cause: FhirServerError, records: Records) -> None:
        super().__init__(str(cause), cause.status)
        self.records = records


def is_worth_resuming(error: FhirServerError) -> bool:
    """Return True if a later run may not meet this error: the server was down or busy, or the token had expired."""
    return may_succeed_later(error) or error.status == 401


class SearchExport:
    """An export that lists the patients, and then searches for each."""

    def __init__(
        self,
        downloader: Downloader,
        client: FhirClient,
        terminology: Terminology,
        folder: ExportFolder,
        progress: Progress,
    ) -> None:
        self._downloader, self._client, self._folder, self._progress = downloader, client, folder, progress
        self._searches = PatientSearches(client, terminology, folder, progress, folder.state.options.types)

    async def run(self) -> None:
        """Start the export, or resume it."""
        state = self._folder.state
        if state.stage in ("complete", "errors-accepted"):
            return
        if state.patients is None:
            self._progress("Listing the patients")
            state.patients = await self._patients()
            self._folder.save()
        self._folder.finish(await self._searches.run(state.patients, "patient-"))

    async def _patients(self) -> list[str]:
        options = self._folder.state.options
        if not options.group:
            return await list_patients(self._client, options.since)
        members = await self._members_of(options.group)
        if options.since:
            members.intersection_update(await list_patients(self._client, options.since))
        return sorted(members)

    async def _members_of(self, group_id: str) -> set[str]:
        group = await self._downloader.get(f"Group/{quote(group_id, safe='')}", {"Accept": "application/fhir+json"})
        references = (target(member.entity) for member in group.decoded_as(Group).member if not member.inactive)
        return {reference.removeprefix("Patient/") for reference in references if reference.startswith("Patient/")}


class PatientSearches:
    """Writes a file of some types of resource for each patient who has none yet."""

    def __init__(
        self, client: FhirClient, terminology: Terminology, folder: ExportFolder, progress: Progress, types: list[str]
    ) -> None:
        self._client, self._terminology, self._types = client, terminology, types
        self._folder, self._progress = folder, progress
        self._left_out: Counter[str] = Counter()  # patients, by reason
        self._failures_in_a_row = 0

    async def run(self, patients: list[str], prefix: str) -> list[str]:
        """Fetch each patient's file. If any were left out, return a phrase that says how many and why."""
        queue = self._still_to_do(patients, prefix)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(PATIENTS_AT_ONCE):
                    workers.create_task(self._work_through(queue))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if not self._left_out:
            return []
        commonest, _ = self._left_out.most_common(1)[0]
        return [f"{self._left_out.total():,} of {len(patients):,} patients were left out, mostly as {commonest}"]

    def _still_to_do(self, patients: list[str], prefix: str) -> Iterator[tuple[str, str]]:
        """Yield the file name and the id of each patient whose file is not written yet."""
        for number, patient_id in enumerate(patients, 1):
            name = f"{prefix}{number:07}{DATA}"  # by number, since file names end up in error messages
            if not self._folder.has(name):
                self._progress(f"Reading patient {number:,} of {len(patients):,}")
                yield name, patient_id

    async def _work_through(self, queue: Iterator[tuple[str, str]]) -> None:
        """Write a file for each patient whose record has no gap. Raises on a 401, or if several in a row fail."""
        for name, patient_id in queue:
            try:
                records = await self._fetch(patient_id)
                self._failures_in_a_row = 0
            except PatientNotFoundError:
                self._left_out["the server no longer has them"] += 1
                continue
            except _IncompleteRecordError as error:
                self._failures_in_a_row += 1
                if error.status == 401 or self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                    raise
                records = error.records
            if records.gaps:
                self._left_out[min(records.gaps)] += 1
                continue
            with self._folder.writing(name) as stream:
                stream.writelines(map(as_line, records.of(patient_id).everything().values()))

    @stamina.retry(on=_IncompleteRecordError, attempts=ATTEMPTS, timeout=None, wait_jitter=0.1)
    async def _fetch(self, patient_id: str) -> Records:
        records = Records()
        fetch = ChartFetch(self._client, self._terminology, patient_id, records)
        if "Patient" in self._types:
            await fetch.run(None, self._types)
        else:  # what these refer to is in the rest of the export
            await fetch.read(whole_record(), self._types)
        if failure := next(filter(is_worth_resuming, fetch.failures), None):
            raise _IncompleteRecordError(failure, records)
        return records
