"""The `replay` command."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import Definition, SourceName, site_of


class Answering(StrEnum):
    """What the replay's clinicians do about each alert."""

    ACKNOWLEDGE = "acknowledge"
    NONE = "none"


def replay(
    context: typer.Context,
    source: SourceName,
    out: Annotated[Path, typer.Option(help="The folder for report.html and the files beside it.", file_okay=False)],
    answers: Annotated[
        Answering, typer.Option(help="Assume that each alert is acknowledged at once, or that none is answered.")
    ] = Answering.ACKNOWLEDGE,
    definition: Definition = None,
    seed: Annotated[int, typer.Option(help="The random seed of the sample for chart review.")] = 0,
) -> None:
    """Report the alerts that past stays would have raised under today's settings."""
    from datetime import UTC

    from app.cli.reading import SourceReader
    from app.reports.document.plain_text import summary_text
    from app.reports.replay.observations import ReplaySetup
    from app.reports.replay.write import write_replay_report

    site = site_of(context, definition)
    charts = site.open(source)
    zone = site.terminology.timezone or UTC
    setup = ReplaySetup(site.config, site.policy_for, answers.value, zone, seed, config_for=site.config_for)
    out.mkdir(parents=True, exist_ok=True)  # fail before the long read if the folder cannot be made
    print(summary_text(write_replay_report(charts, out, setup, SourceReader(charts).in_chunks).report))
    print(f"Wrote report.html to {out}. review.html and the CSV files there hold patient data.", file=sys.stderr)
