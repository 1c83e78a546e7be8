"""The `quality` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import SourceName, site_of


def quality(
    context: typer.Context,
    source: SourceName,
    out: Annotated[Path, typer.Option(help="The folder for report.html and cases.csv.", file_okay=False)],
) -> None:
    """Report on past sepsis care: CDC Adult Sepsis Events and bundle compliance, by month and unit."""
    from datetime import UTC

    from app.cli.reading import SourceReader
    from app.reports.document.plain_text import summary_text
    from app.reports.quality.write import write_quality_report

    site = site_of(context, uses_models=False)
    charts = site.open(source)
    out.mkdir(parents=True, exist_ok=True)  # fail before the long read if the folder cannot be made
    written = write_quality_report(charts, out, site.terminology.timezone or UTC, SourceReader(charts).in_chunks)
    print(summary_text(written.report))
    print(f"Wrote report.html and cases.csv to {out}. cases.csv holds patient data.", file=sys.stderr)
