"""The `simulate` command."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import site_of
from app.errors import InputError

START = datetime(2020, 1, 1, tzinfo=UTC)  # fixed, so that a seed always gives the same files


def simulate(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="Write NDJSON to this folder.", file_okay=False)] = None,
    to: Annotated[str | None, typer.Option(help="Load them into this FHIR server instead.")] = None,
    patients: Annotated[int, typer.Option(min=1, max=30_000)] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    children: Annotated[float, typer.Option(min=0, max=1, help="The share who are under 18.")] = 0,
    minute_vitals: Annotated[bool, typer.Option("--minute-vitals", help="Add monitor data.")] = False,
    in_icu_now: Annotated[bool, typer.Option("--in-icu-now", help="Catch each in mid-stay, not discharged.")] = False,
) -> None:
    """Make simulated ICU patients."""
    from rich.console import Console
    from rich.progress import track

    from app.simulator import simulate_cohort, write_ndjson
    from app.simulator.shifting import in_icu_at
    from app.simulator.upload import upload

    if (out is None) == (to is None):
        raise InputError("Give either --out FOLDER or --to FHIR_URL.")
    if out and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Simulated patients must not be mixed with others: choose a new folder.")
    now = datetime.now(UTC).replace(microsecond=0) if in_icu_now else None
    cohort = simulate_cohort(patients, seed=seed, start=START, children=children, minute_vitals=minute_vitals)
    console = Console(stderr=True)
    chosen = track(
        in_icu_at(cohort, now, seed) if now else cohort,
        "Simulating",
        total=patients,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    if to:
        upload(chosen, to, site_of(context, uses_models=False).endpoint(to).credentials, now)
    elif out:
        write_ndjson(chosen, out, now)
    print(f"{patients:,} simulated patients are in {to or out}.")
