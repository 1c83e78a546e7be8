"""Runs an export, by `$export` or by search, and says what to do if it stops."""

from collections.abc import Collection
from pathlib import Path

import httpx

from app.errors import FhirServerError
from app.sources.fhir.bulk.downloads import Downloader
from app.sources.fhir.bulk.export_folder import ExportFolder, ExportOptions, Progress, export_folder
from app.sources.fhir.bulk.operation import BulkExport
from app.sources.fhir.bulk.search_export import SearchExport
from app.sources.fhir.client.endpoint import Endpoint, base_url
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.client.requests import FhirClient
from app.terminology.lookup import Terminology


async def export(
    http: httpx.AsyncClient,
    options: ExportOptions,
    out: Path,
    terminology: Terminology,
    *,
    endpoint: Endpoint,
    origins: Collection[str],
    requests_per_second: float,
    accept_errors: bool,
    progress: Progress,
) -> ExportFolder:
    """Start an export into the folder `out`, or resume the one that is there."""
    downloader = Downloader(http, endpoint, [base_url(origin) for origin in origins])
    client = FhirClient(http, endpoint, rate_limiter=RateLimiter(requests_per_second))
    with export_folder(out, options) as folder:
        exporter = SearchExport if options.by_search else BulkExport
        try:
            await exporter(downloader, client, terminology, folder, progress).run()
        except FhirServerError as error:
            advice = _advice(folder, error)
            folder.discard_if_not_started()
            raise FhirServerError(f"The export from {endpoint.base} stopped: {error}. {advice}", error.status) from None
        if accept_errors and folder.state.stage == "has-errors":
            folder.state.stage = "errors-accepted"
            folder.save()
        return folder


def _advice(folder: ExportFolder, error: FhirServerError) -> str:
    if error.status in (401, 403):
        return (
            "Check fhir_token or fhir_client_id, used only if fhir_url is this server, and run the same command again."
        )
    if error.status in (400, 404, 405, 501) and not folder.has_started and not folder.state.options.by_search:
        return "It may offer $export only for a Group (--group ID), or not at all (--by-search)."
    return "Run the same command again to go on from there."
