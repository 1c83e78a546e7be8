"""The `export` command."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import site_of
from app.errors import FhirServerError

LOG_EVERY = 10.0  # seconds between lines of progress, where there is no terminal


def export(
    context: typer.Context,
    url: Annotated[str, typer.Argument(metavar="FHIR_URL", help="The server's base URL.")],
    out: Annotated[Path, typer.Option(help="A new folder, or the folder of an export to resume.", file_okay=False)],
    group: Annotated[str | None, typer.Option(metavar="ID", help="Only the patients of this Group.")] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Only what changed since then. With --by-search, only patients seen since then."
        ),
    ] = None,
    by_search: Annotated[
        bool, typer.Option("--by-search", help="Search patient by patient, for a server without Bulk Data $export.")
    ] = False,
    accept_errors: Annotated[
        bool, typer.Option("--accept-errors", help="Allow the export to be used even if parts are missing.")
    ] = False,
) -> None:
    """Copy charts from a FHIR server to a folder, for training and reports.

    If it is interrupted, run the same command again to resume.
    """
    import asyncio

    from app.chart.time import iso, parse_moment
    from app.sources.fhir.bulk import export as exporting
    from app.sources.fhir.bulk.export_folder import ExportFolder, ExportOptions
    from app.sources.fhir.client.endpoint import base_url
    from app.sources.fhir.client.requests import connection_pool
    from app.sources.server import BATCH_TIMEOUT

    site = site_of(context, uses_models=False)
    types = [*site.parts, "Medication"]
    group = None if group is None else group.removeprefix("Group/")
    if group is not None and not group.strip(". "):
        raise typer.BadParameter("Give the Group's id.", param_hint="--group")
    options = ExportOptions(
        str(base_url(url)), types, group, None if since is None else iso(parse_moment(since)), by_search
    )

    async def run(progress: Callable[[str], None]) -> ExportFolder:
        async with connection_pool(BATCH_TIMEOUT) as http:
            return await exporting.export(
                http,
                options,
                out,
                site.terminology,
                endpoint=site.endpoint(options.server, reads_a_group=group is not None),
                origins=site.settings.fhir_origins,
                requests_per_second=site.settings.fhir_requests_per_second,
                accept_errors=accept_errors,
                progress=progress,
            )

    with _progress() as progress:
        folder = asyncio.run(run(progress))
    state, files = folder.state, folder.files()
    if state.stage == "has-errors":
        raise FhirServerError(f"{out} is incomplete: {state.errors}. To use it as it is, add --accept-errors.")
    if not files:
        raise FhirServerError("The server had nothing to export. Check --group and --since, and use a new folder.")
    size = sum(file.stat().st_size for file in files) / 1e6
    print(f"Exported {len(files):,} files ({size:,.1f} MB) to {out}. They hold patient data.")
    if state.errors:
        print(f"It is incomplete: {state.errors}.")


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows progress: as a spinner on a terminal, and otherwise as an occasional line."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    logged_at, logged_stage = -math.inf, ""

    def log(text: str) -> None:
        nonlocal logged_at, logged_stage
        if (stage := text.split()[0]) != logged_stage or time.monotonic() - logged_at >= LOG_EVERY:
            logged_at, logged_stage = time.monotonic(), stage
            console.print(text)

    with console.status("Exporting") as status:
        yield status.update if console.is_terminal else log
