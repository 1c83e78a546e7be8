"""FHIR Bulk Data Access 2.0: ask for an `$export`, wait for it, and download its files."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from urllib.parse import quote, urlencode

import msgspec

from app.chart.time import DAY
from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.bulk.downloaded import reports_a_loss
from app.sources.fhir.bulk.downloads import LONGEST_WAIT, Downloads, parsed, retry_after, with_retries
from app.sources.fhir.bulk.export_folder import DATA, ERRORS, FILLED_IN, ExportFolder, Progress
from app.sources.fhir.bulk.filling_in import FillingIn
from app.sources.fhir.client.answers import MAX_PAGE_BYTES
from app.sources.fhir.client.requests import MAX_PAGES, FhirClient, TransientError
from app.sources.fhir.profiles import profile_named
from app.sources.fhir.search.parts import EXTRA_PARTS
from app.terminology.lookup import Terminology

SHORTEST_POLL, USUAL_POLL = 1.0, 60.0  # seconds
LONGEST_JOB_DAYS = 7  # for which one run waits
_GONE, _FAILED = (404, 410), 500
_TYPE_REFUSED = (400, 403, 422)


class File(fhir.Element, frozen=True):
    """One file that an export's manifest lists."""

    url: str
    type: str = ""
    count: int | None = None


class Manifest(fhir.Element, frozen=True):
    """The server's list of a finished export's files."""

    output: list[File]
    error: list[File] | None = None
    transaction_time: str = ""
    requires_access_token: bool = True
    link: tuple[fhir.Link, ...] = ()


class _EmptyFileError(TransientError):
    """A data file came with no line in it, and the manifest does not say that it has none."""


class _Line(fhir.Element, frozen=True):
    resource_type: str


class BulkExport:
    """One `$export`, with the types that the server will not export filled in by search."""

    def __init__(
        self,
        downloads: Downloads,
        client: FhirClient,
        terminology: Terminology,
        folder: ExportFolder,
        progress: Progress,
    ) -> None:
        self._filling_in = FillingIn(client, terminology, folder, progress)
        self._downloads, self._client, self._folder, self._progress = downloads, client, folder, progress
        self._state = folder.state

    async def run(self) -> None:
        """Start the export, or go on from where it stopped."""
        if self._state.stage != "unfinished":
            return
        if self._state.job is None:
            self._state.job = await self._kick_off()
            self._folder.keep_only([])  # what an earlier job left is another moment's data
            self._folder.save()
        job = self._state.job
        manifest = await self._manifest(job)
        data = self._named([it for it in manifest.output if it.type in self._state.order.types], manifest, DATA)
        errors = self._named(manifest.error or [], manifest, ERRORS)
        files = data | errors
        self._folder.keep_only({*files, *(it.name for it in self._folder.files() if it.name.startswith(FILLED_IN))})
        empty = set()
        for number, (name, file) in enumerate(files.items(), 1):
            self._progress(f"Downloading file {number:,} of {len(files):,}")
            if not self._folder.has(name):
                try:
                    await with_retries(partial(self._download, name, file, manifest.requires_access_token))
                except _EmptyFileError:
                    empty.add(file.type)
        missing = await self._filling_in.run() if data else ""
        if empty:
            missing = "; ".join(
                filter(None, [f"the server sent nothing for its {', '.join(sorted(empty))} files", missing])
            )
        if losses := sum(reports_a_loss(self._folder.path / name, self._client.profile.outcomes) for name in errors):
            missing = "; ".join(filter(None, [f"the server reported errors, in {losses:,} *{ERRORS} files", missing]))
        self._folder.finish(missing)
        with suppress(FhirServerError):  # a courtesy: the server may now delete its copy
            async with self._downloads.stream(job, {}, method="DELETE"):
                pass

    async def _kick_off(self) -> str:
        self._progress("Asking for an export")
        types = self._state.order.types
        # A server does not say in any one way which type it refuses, so we leave out more at each attempt.
        attempts = [self._client.profile.export_lacks]
        for more in ({"Medication"}, profile_named("oracle").export_lacks, EXTRA_PARTS):
            attempts.append(attempts[-1].union(more))
        refusal = None
        for left_out in dict.fromkeys(attempts):
            self._state.left_out = [kind for kind in types if kind in left_out]
            try:
                return await self._ask_for([kind for kind in types if kind not in left_out])
            except FhirServerError as error:
                if error.status not in _TYPE_REFUSED:
                    raise
                refusal = refusal or error
        assert refusal
        raise refusal

    async def _ask_for(self, types: Sequence[str]) -> str:
        order = self._state.order
        path = f"Group/{quote(order.group, safe='')}/$export" if order.group else "$export"
        query = urlencode({"_type": ",".join(types)} | ({"_since": order.since} if order.since else {}))
        # Without no-cache, HAPI hands back the files of an earlier export.
        headers = {"Accept": "application/fhir+json", "Prefer": "respond-async", "Cache-Control": "no-cache"}
        response = await self._downloads.get(f"./{path}?{query}", **headers)
        if response.status_code != 202 or "Content-Location" not in response.headers:
            raise FhirServerError("the server did not start an export")
        return response.headers["Content-Location"]

    async def _manifest(self, job: str) -> Manifest:
        try:
            pages = [await self._wait_for(job)]
        except FhirServerError as error:
            if error.status not in (*_GONE, _FAILED):
                raise
            self._state.job = None
            self._folder.save()
            raise FhirServerError(f"the job failed or expired ({error}), so the next run asks for a new one") from None
        while link := next((it.url for it in pages[-1].link if it.relation == "next"), None):
            if len(pages) == MAX_PAGES:
                raise FhirServerError("the list of files has no end")
            pages.append(await self._wait_for(link))
        output, errors = [it for page in pages for it in page.output], [it for page in pages for it in page.error or ()]
        return msgspec.structs.replace(pages[0], output=output, error=errors)

    async def _wait_for(self, link: str) -> Manifest:
        began = time.monotonic()
        while (response := await self._downloads.get(link, Accept="application/json")).status_code == 202:
            waited = time.monotonic() - began
            if waited > LONGEST_JOB_DAYS * DAY:
                raise FhirServerError(f"the job was not ready after {LONGEST_JOB_DAYS} days")
            self._progress(f"The server is preparing the export ({waited:,.0f} s)")
            # HAPI asks for 120 s however small the job, so we work up to what is asked. A 429 is obeyed in full.
            asked = min(retry_after(response) or USUAL_POLL, LONGEST_WAIT)
            await asyncio.sleep(max(SHORTEST_POLL, min(asked, waited / 2)))
        return parsed(response, Manifest)

    def _named(self, files: list[File], manifest: Manifest, suffix: str) -> dict[str, File]:
        """Return the files by local name. The names stay the same on resuming, even if the links are re-signed."""
        paths = [it.url.partition("?")[0] for it in files]
        keys = paths if len(set(paths)) == len(paths) else [it.url for it in files]
        digests = (sha256(f"{self._state.job} {manifest.transaction_time} {key}".encode()).hexdigest() for key in keys)
        return {
            f"{it.type if suffix == DATA else 'OperationOutcome'}.{digest[:16]}{suffix}": it
            for it, digest in zip(files, digests, strict=True)
        }

    async def _download(self, name: str, file: File, with_token: bool) -> None:
        lines = _LineCheck(file)
        accept = {"Accept": "application/fhir+ndjson"}
        async with self._downloads.stream(file.url, accept, with_token=with_token) as response:
            with self._folder.writing(name) as stream:
                async for chunk in response.aiter_bytes():
                    lines.feed(chunk)
                    stream.write(chunk)
                lines.confirm()
                if not lines.count and file.count is None and name.endswith(DATA):
                    raise _EmptyFileError("a file was empty")


class _LineCheck:
    """Detects a truncated download, or a login page in a file's place, by the line count and the last line."""

    def __init__(self, file: File) -> None:
        self._file, self.count, self._last, self._partial = file, 0, b"", bytearray()

    def feed(self, chunk: bytes) -> None:
        self._partial += chunk
        if b"\n" in chunk:
            *whole, self._partial = self._partial.split(b"\n")
            for line in filter(bytearray.strip, whole):
                self.count, self._last = self.count + 1, bytes(line)
        if len(self._partial) > MAX_PAGE_BYTES:
            raise FhirServerError(f"a line of a file was over the limit of {MAX_PAGE_BYTES:,} bytes")

    def confirm(self) -> None:
        self.feed(b"\n")
        if self.count < (self._file.count or 0):
            raise TransientError(f"a file has {self.count:,} of its {self._file.count:,} lines")
        if not self.count:
            return
        try:
            kind = msgspec.json.decode(self._last.decode("utf-8-sig"), type=_Line).resource_type
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise TransientError("a file was cut short, or is not NDJSON") from None
        if self._file.type and kind != self._file.type:
            raise FhirServerError("a file holds another type of resource than the server said")
