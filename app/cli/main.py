"""The `sepsis-cds` command."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli import assess, check, demo, export, models, registry, serve, simulate
from app.errors import SepsisCdsError

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    serve.serve,
    serve.worker,
    serve.new_key,
    serve.purge,
    assess.assess,
    assess.timeline,
    check.check,
    export.export,
    models.train,
    models.evaluate,
    simulate.simulate,
):
    cli.command()(command)
cli.add_typer(registry.commands, name="models")


@cli.callback()
def options(
    context: typer.Context, config: Annotated[Path | None, typer.Option(help="A TOML settings file.")] = None
) -> None:
    """Sepsis and septic shock decision support over FHIR R4 and CDS Hooks. Not a cleared medical device."""
    context.obj = config


def main() -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle model threads must not spin on a shared machine
    try:
        cli()
    except (SepsisCdsError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
