"""FHIR Bulk Data Access 2.0: starts an `$export`, waits for it, and downloads its files."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from urllib.parse import quote, urlencode

import msgspec

from app.chart.time import DAY
from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.bulk.downloaded import means_missing_data
from app.sources.fhir.bulk.downloads import LONGEST_WAIT, Downloader, with_retries
from app.sources.fhir.bulk.export_folder import DATA, ERRORS, FILLED_IN, ExportFolder, Progress
from app.sources.fhir.bulk.fill_in import FillIn
from app.sources.fhir.bulk.line_check import LineCheck
from app.sources.fhir.client.failures import TransientError, retry_after_seconds
from app.sources.fhir.client.requests import MAX_PAGES, FhirClient
from app.sources.fhir.profiles import profile_named
from app.sources.fhir.search.parts import EXTRA_PARTS
from app.terminology.lookup import Terminology

SHORTEST_POLL, USUAL_POLL = 1.0, 60.0  # seconds between requests for the job's status
POLL_SHARE = 0.2  # the next request comes after this share of the time waited so far
LONGEST_JOB_DAYS = 7  # for which one run waits
_JOB_GONE_OR_FAILED = (404, 410, 500)
_TYPE_REFUSED = (400, 403, 422)


class ManifestFile(fhir.Element, frozen=True):
    """One file that an export's manifest lists."""

    url: str
    type: str = ""
    count: int | None = None


class Manifest(fhir.Element, frozen=True):
    """The server's list of a finished export's files."""

    output: list[ManifestFile]
    error: list[ManifestFile] | None = None
    transaction_time: str = ""
    requires_access_token: bool = True
    link: tuple[fhir.Link, ...] = ()


class _EmptyFileError(TransientError):
    """A data file came with no line in it, and the manifest does not say that it has none."""


class BulkExport:
    """One `$export`, with the types that the server will not export filled in by search."""

    def __init__(
        self,
        downloader: Downloader,
        client: FhirClient,
        terminology: Terminology,
        folder: ExportFolder,
        progress: Progress,
    ) -> None:
        self._downloader, self._profile = downloader, client.profile
        self._folder, self._state, self._progress = folder, folder.state, progress
        self._fill_in = FillIn(client, terminology, folder, progress)

    async def run(self) -> None:
        """Start the export, or resume it."""
        if self._state.stage != "unfinished":
            return
        if self._state.job is None:
            self._state.job = await self._kick_off()
            self._folder.keep_only([])  # what an earlier job left is another moment's data
            self._folder.save()
        job = self._state.job
        manifest = await self._manifest(job)
        wanted = [file for file in manifest.output if file.type in self._state.options.types]
        data_files = self._by_local_name(wanted, manifest, DATA)
        error_files = self._by_local_name(manifest.error or [], manifest, ERRORS)
        empty_types = await self._download_all(data_files | error_files, manifest.requires_access_token)

        problems = []
        if errors := sum(means_missing_data(self._folder.path / name, self._profile.outcomes) for name in error_files):
            problems.append(f"the server reported errors, in {errors:,} *{ERRORS} files")
        if empty_types:
            problems.append(f"the server sent nothing for its {', '.join(sorted(empty_types))} files")
        if data_files:
            problems += await self._fill_in.run()
        self._folder.finish(problems)
        with suppress(FhirServerError):  # a courtesy: the server may now delete its copy
            await self._downloader.delete(job)

    async def _kick_off(self) -> str:
        """Start a job for as many of the types as the server accepts, and return its status URL."""
        self._progress("Asking for an export")
        types = self._state.options.types
        # Servers have no common way to say which type they refuse, so each request leaves out more than the last.
        omissions = [self._profile.export_lacks]
        for more in ({"Medication"}, profile_named("oracle").export_lacks, EXTRA_PARTS):
            omissions.append(omissions[-1].union(more))
        refusals = []
        for left_out in dict.fromkeys(omissions):
            self._state.left_out = [name for name in types if name in left_out]
            try:
                return await self._start_job([name for name in types if name not in left_out])
            except FhirServerError as error:
                if error.status not in _TYPE_REFUSED:
                    raise
                refusals.append(error)
        raise refusals[0]

    async def _start_job(self, types: Sequence[str]) -> str:
        options = self._state.options
        path = f"Group/{quote(options.group, safe='')}/$export" if options.group else "$export"
        query = urlencode({"_type": ",".join(types)} | ({"_since": options.since} if options.since else {}))
        # Without no-cache, HAPI hands back the files of an earlier export.
        headers = {"Accept": "application/fhir+json", "Prefer": "respond-async", "Cache-Control": "no-cache"}
        response, _ = await self._downloader.get(f"./{path}?{query}", headers)
        if response.status_code != 202 or "Content-Location" not in response.headers:
            raise FhirServerError("the server did not start an export")
        return response.headers["Content-Location"]

    async def _manifest(self, job: str) -> Manifest:
        """Wait for the job to finish, and return all the pages of its manifest as one."""
        try:
            pages = [await self._wait_for(job)]
        except FhirServerError as error:
            if error.status not in _JOB_GONE_OR_FAILED:
                raise
            self._state.job = None
            self._folder.save()
            raise FhirServerError(f"the job failed or expired ({error}), so the next run asks for a new one") from None
        while url := next((link.url for link in pages[-1].link if link.relation == "next"), None):
            if len(pages) == MAX_PAGES:
                raise FhirServerError("the list of files has no end")
            pages.append(await self._wait_for(url))
        output = [file for page in pages for file in page.output]
        errors = [file for page in pages for file in page.error or ()]
        return msgspec.structs.replace(pages[0], output=output, error=errors)

    async def _wait_for(self, url: str) -> Manifest:
        """Poll a status URL until it gives a manifest."""
        began = time.monotonic()
        while True:
            status = await self._downloader.get(url, {"Accept": "application/json"})
            if status.response.status_code != 202:
                return status.decoded_as(Manifest)
            waited = time.monotonic() - began
            if waited > LONGEST_JOB_DAYS * DAY:
                raise FhirServerError(f"the job was not ready after {LONGEST_JOB_DAYS} days")
            self._progress(f"The server is preparing the export ({waited:,.0f} s)")
            # HAPI asks for 120 s however small the job, so we work up to what it asks for. A 429 is obeyed in full.
            requested = min(retry_after_seconds(status.response) or USUAL_POLL, LONGEST_WAIT)
            await asyncio.sleep(max(SHORTEST_POLL, min(requested, waited * POLL_SHARE)))

    def _by_local_name(self, files: list[ManifestFile], manifest: Manifest, suffix: str) -> dict[str, ManifestFile]:
        """Return the files by local name. The names stay the same on resuming, even if the links are re-signed."""
        paths = [file.url.partition("?")[0] for file in files]
        keys = paths if len(set(paths)) == len(paths) else [file.url for file in files]
        named = {}
        for file, key in zip(files, keys, strict=True):
            digest = sha256(f"{self._state.job} {manifest.transaction_time} {key}".encode()).hexdigest()
            resource_type = file.type if suffix == DATA else "OperationOutcome"
            named[f"{resource_type}.{digest[:16]}{suffix}"] = file
        return named

    async def _download_all(self, files: dict[str, ManifestFile], with_token: bool) -> set[str]:
        """Download the files that the folder lacks. Return the resource types of any that kept arriving empty."""
        filled_in = (path.name for path in self._folder.files() if path.name.startswith(FILLED_IN))
        self._folder.keep_only({*files, *filled_in})
        empty_types = set()
        for number, (name, file) in enumerate(files.items(), 1):
            self._progress(f"Downloading file {number:,} of {len(files):,}")
            if not self._folder.has(name):
                try:
                    await self._download(name, file, with_token)
                except _EmptyFileError:
                    empty_types.add(file.type)
        return empty_types

    @with_retries
    async def _download(self, name: str, file: ManifestFile, with_token: bool) -> None:
        lines = LineCheck()
        with self._folder.writing(name) as stream:

            def check_and_write(chunk: bytes) -> None:
                lines.feed(chunk)
                stream.write(chunk)

            await self._downloader.copy_file(file.url, check_and_write, with_token=with_token)
            lines.finish(file.type, file.count or 0)
            if not lines.count and file.count is None and name.endswith(DATA):
                raise _EmptyFileError("a file was empty")
