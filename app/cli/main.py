"""The `sepsis-cds` command."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from app import __version__
from app.cli import assess, check, demo, export, keys, models, paging, quality, registry, replay, serve, simulate
from app.errors import SepsisCdsError

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help comes in half the time
    context_settings={"max_content_width": 120},
)
for command in (
    demo.demo,
    serve.serve,
    serve.worker,
    keys.new_key,
    keys.new_keypair,
    serve.purge,
    assess.assess,
    assess.timeline,
    replay.replay,
    quality.quality,
    check.check,
    export.export,
    models.train,
    models.evaluate,
    simulate.simulate,
):
    cli.command()(command)
cli.command("test-page")(paging.send_test_page)
cli.add_typer(registry.commands, name="models")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sepsis-cds {__version__}")
        raise typer.Exit


@cli.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option(help="A TOML settings file. SEPSIS_CDS_* environment variables override it.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Sepsis and septic shock decision support over FHIR R4 and CDS Hooks. Not a cleared medical device."""
    context.obj = config


def main() -> None:
    """Run the command line, printing expected errors as one line with exit status 1."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle model threads must not spin on a shared machine
    gc.set_threshold(20_000)  # at Python's 700, collections take a tenth of the time of starting up and of reading
    try:
        cli()
    except (SepsisCdsError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
