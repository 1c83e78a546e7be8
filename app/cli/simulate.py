"""The `simulate` command."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import site_of
from app.cli.output import with_progress_bar
from app.errors import InputError

START = datetime(2020, 1, 1, tzinfo=UTC)  # fixed, so that a seed always gives the same files


def simulate(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(help="Write the patients to this folder, as FHIR NDJSON.", file_okay=False)
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="FHIR_URL", help="Upload the patients to this FHIR server instead.")
    ] = None,
    patients: Annotated[int, typer.Option(min=1, max=30_000, help="How many patients.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same patients.")] = 0,
    children: Annotated[float, typer.Option(min=0, max=1, help="The proportion who are under 18.")] = 0,
    minute_vitals: Annotated[
        bool, typer.Option("--minute-vitals", help="Add vital signs every minute, as from a bedside monitor.")
    ] = False,
    in_icu_now: Annotated[
        bool, typer.Option("--in-icu-now", help="Leave each patient still in the ICU now, not discharged.")
    ] = False,
) -> None:
    """Generate simulated ICU patients."""
    from app.simulator import simulate_cohort, write_ndjson
    from app.simulator.shifting import in_icu_at
    from app.simulator.upload import upload

    if (out is None) == (to is None):
        raise InputError("Give either --out FOLDER or --to FHIR_URL.")
    if out and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Simulated patients must not be mixed with others: choose a new folder.")
    now = datetime.now(UTC).replace(microsecond=0) if in_icu_now else None
    cohort = simulate_cohort(patients, seed=seed, start=START, children=children, minute_vitals=minute_vitals)
    chosen = with_progress_bar(in_icu_at(cohort, now, seed) if now else cohort, "Simulating", patients)
    if to:
        upload(chosen, to, site_of(context, uses_models=False).endpoint(to).credentials, now)
    elif out:
        write_ndjson(chosen, out, now)
    print(f"{patients:,} simulated patients are in {to or out}.")
