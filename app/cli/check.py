"""The `check` command."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from app.cli.arguments import SERVER_OR_FILES, import_xgboost_alone
from app.cli.output import print_json
from app.errors import InputError


def check(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"{SERVER_OR_FILES}.")],
    out: Annotated[
        Path | None, typer.Option(help="The file for the draft overlay. Default: draft.toml, or the next free name.")
    ] = None,
    patients: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many patients to read. Default: 30 from a server, all from files."),
    ] = None,
    patient: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Read this patient, if the server will not list patients. May be repeated."),
    ] = None,
    no_overlay: Annotated[
        bool, typer.Option("--no-overlay", help="Ignore every overlay, including the one for MIMIC.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print everything that was found, as JSON.")] = False,
) -> None:
    """Show which of your data is found, missing or unmapped, and draft a mapping for it.

    The mapping is an overlay: a file that matches your local codes to the service's concepts. SOURCE is only read.
    """
    from rich.console import Console

    from app.check.advice import next_steps
    from app.check.analysis import analyse_sample
    from app.check.printing import as_text
    from app.check.sample import sample_files
    from app.check.server import sample_server
    from app.settings import load_settings
    from app.site import Site
    from app.sources.source import is_server

    if out and (out.exists() or out.is_symlink()):
        raise InputError(f"{out} exists, and may hold your corrections. Give --out a new name.")
    import_xgboost_alone()
    settings = load_settings(context.obj)
    site = Site(settings.model_copy(update={"overlays": [], "mimic_overlay": False}) if no_overlay else settings)
    with Console(stderr=True).status("Reading"):
        if is_server(source):
            sample = sample_server(source, site, patients, patient or ())
        else:
            sample = sample_files(Path(source), site.terminology, patients, patient or ())
        result, draft = analyse_sample(sample, site)
    result.warnings = sample.warnings((sample.profile or site.profile).outcomes)
    for caveat in sample.caveats:
        print(caveat, file=sys.stderr)

    if out or not draft.is_empty:
        out = out or _free_name()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as stream:
            stream.write(draft.toml())
        result.draft = str(out)
    result.next_steps = next_steps(result, is_research=sample.is_research)
    if json:
        print_json(result)
    else:
        print(as_text(result))


def _free_name() -> Path:
    names = (Path("draft.toml" if number == 1 else f"draft-{number}.toml") for number in count(1))
    return next(name for name in names if not (name.exists() or name.is_symlink()))
