"""Copying training data from a FHIR server into a folder."""

from collections.abc import Collection
from pathlib import Path

import httpx

from app.errors import FhirServerError
from app.sources.fhir.bulk.downloads import Downloads
from app.sources.fhir.bulk.export_folder import ExportFolder, ExportOptions, Progress, export_folder
from app.sources.fhir.bulk.operation import BulkExport
from app.sources.fhir.bulk.search_export import SearchExport
from app.sources.fhir.client.endpoint import Endpoint, base_url
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.client.requests import FhirClient
from app.terminology.lookup import Terminology


async def export(
    http: httpx.AsyncClient,
    order: ExportOptions,
    out: Path,
    terminology: Terminology,
    *,
    endpoint: Endpoint,
    origins: Collection[str],
    requests_per_second: float,
    accept_errors: bool,
    progress: Progress,
) -> ExportFolder:
    """Start the export, or go on from where it stopped."""
    base = endpoint.base
    downloads = Downloads(http, endpoint, [base_url(it) for it in origins])
    client = FhirClient(http, endpoint, rate_limiter=RateLimiter(requests_per_second))
    with export_folder(out, order) as folder:
        try:
            if order.by_search:
                await SearchExport(downloads, client, terminology, folder, progress).run()
            else:
                await BulkExport(downloads, client, terminology, folder, progress).run()
        except FhirServerError as error:
            advice = _advice(folder, error)
            folder.discard_if_not_started()
            raise FhirServerError(f"The export from {base} stopped: {error}. {advice}", error.status) from None
        if accept_errors and folder.state.stage == "has-errors":
            folder.state.stage = "errors-accepted"
            folder.save()
        return folder


def _advice(folder: ExportFolder, error: FhirServerError) -> str:
    if error.status in (401, 403):
        return (
            "Check fhir_token or fhir_client_id, used only if fhir_url is this server, and run the same command again."
        )
    if error.status in (400, 404, 405, 501) and not folder.begun and not folder.state.order.by_search:
        return "It may offer $export only for a Group (--group ID), or not at all (--by-search)."
    return "Run the same command again to go on from there."
