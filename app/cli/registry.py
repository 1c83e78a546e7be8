"""`models list|show|add|promote|rollback|adopt-ppv`, and the process of a background job."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.arguments import current_user, every_chart, import_xgboost_alone, site_of
from app.cli.output import print_json
from app.errors import ConflictError, InputError

if TYPE_CHECKING:
    from app.site import Site
    from app.store.model_versions import LogEntry

commands = typer.Typer(no_args_is_help=True, help="List, review, promote and roll back model versions.")

Name = Annotated[str, typer.Argument(metavar="MODEL", help="A model's name, as `models list` gives it.")]
VersionName = Annotated[
    str, typer.Argument(metavar="VERSION", help="A version as `models list` gives it, or `shadow` or `live`.")
]


def register(site: "Site", folder: Path) -> None:
    """Add the model in this folder to the registry, in shadow, and say what to do next."""
    earlier = site.registry.deployments()
    added = site.registry.add(folder, current_user())
    if added.version in earlier[added.name].added:
        print("Nothing new: this version exists already.")
    print(f"{added.name} {added.version} is in the registry, at grade {added.grade} and stage {added.stage}.")
    print(f"Review it:   sepsis-cds models show {added.name} {added.version} --out FOLDER")
    print(f"Promote it:  sepsis-cds models promote {added.name} {added.version} --on SOURCE")


@commands.command("list")
def list_versions(context: typer.Context) -> None:
    """List every model's versions: which is live, and which runs in shadow."""
    from app.registry.archive import NAMES
    from app.registry.serving import shipped_model

    rows = [("MODEL", "VERSION", "STAGE", "GRADE", "ADDED", "DATA")]
    site = site_of(context)
    for name in NAMES:
        versions = site.registry.versions(name) if site.has_database else []
        rows += [
            (name, record.version, record.stage, record.grade, f"{record.log[0].time:%Y-%m-%d}", record.data)
            for record in versions
        ]
        if model := shipped_model(name):
            stage = "superseded" if any(record.stage == "live" for record in versions) else "live"
            rows.append((name, model.card.version, stage, model.card.grade, "shipped", model.card.data))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    _print_pins(site, *NAMES)


@commands.command()
def show(
    context: typer.Context,
    model: Name,
    version: VersionName,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Also write its files and report to this folder.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a version's training data, settings and history."""
    import msgspec

    from app.registry.archive import write_folder

    if out and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose another folder.")
    site = site_of(context)
    record = site.registry.version(model, _resolve_version(site, model, version))
    if out:
        files = site.registry.files(model, record.version)
        out.mkdir(parents=True, exist_ok=True)
        write_folder(files, out)
    if json:
        print_json(record)
        return
    facts = msgspec.structs.asdict(record) | record.settings
    for fact, value in facts.items():
        if fact not in ("settings", "log") and value not in (None, {}):
            print(f"{fact.replace('_', ' '):<16}{value}")
    print("", *(line for event in record.log for line in _log_lines(event)), sep="\n")


@commands.command()
def add(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The model's folder.")],
) -> None:
    """Add a model that `train --out` wrote.

    It starts in shadow: it scores patients, and raises no alert until it is promoted.
    """
    register(site_of(context), folder)


@commands.command()
def promote(
    context: typer.Context,
    model: Name,
    version: VersionName,
    on: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="The patients to test it on. Only those admitted after its training data ends count."
        ),
    ] = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Promote it even if it fails the gate, and record why.")
    ] = None,
) -> None:
    """Make a version live, if it passes the promotion gate's checks."""
    from app.registry.promotion import promote

    site = site_of(context)
    version, charts = _resolve_version(site, model, version), every_chart(site, on) if on else None
    decision = promote(site.registry, model, version, charts, site.definition, actor=current_user(), override=override)
    if verdict := decision.verdict:
        print(verdict.judged_on, *verdict.checks, sep="\n")
    if decision.action == "refused":
        raise ConflictError(f"{model} {version}: {decision}")
    print(f"{model} {version}: {decision}")
    _print_pins(site, model)


@commands.command()
def rollback(
    context: typer.Context,
    model: Name,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="The reason, for the version's history.")] = None,
) -> None:
    """Return to the version that was live before, or to the shipped model."""
    site = site_of(context)
    live = site.registry.roll_back(model, current_user(), reason)
    print(f"{model} {live} is live again." if live else f"The shipped {model} model is live again.")
    _print_pins(site, model)


@commands.command()
def adopt_ppv(
    context: typer.Context,
    source: Annotated[str | None, typer.Argument(metavar="SOURCE", help="This hospital's past stays.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Undo an earlier adopt-ppv.")] = False,
) -> None:
    """Measure the live models' PPV on your own past stays, and show that PPV on cards.

    No threshold changes.
    """
    from app.cli.reading import SourceReader
    from app.predictors.ppv import FEWEST_LOCAL

    if bool(source) == forget:
        raise InputError("Give either a SOURCE of this hospital's past stays, or --forget.")
    site = site_of(context)
    if source is None:
        site.registry.forget_replayed_ppv()
        print("Cards no longer show the PPV that adopt-ppv measured.")
        return
    models = {name: model for name, model in site.config.models.items() if model.card.grade != "simulated"}
    reader = SourceReader(site.open(source))
    for name, counts in site.registry.adopt_ppv(models, reader.in_chunks, site.definition).items():
        true_alerts, flagged = counts.at(models[name].card.threshold)
        adopted = "adopted" if flagged >= FEWEST_LOCAL else f"not adopted, since it takes {FEWEST_LOCAL} alerted stays"
        print(f"{name}: {true_alerts:,} of {flagged:,} alerted stays went on to {counts.outcome}: {adopted}.")


@commands.command(hidden=True)
def run_job(job_id: str) -> None:
    """Carry out a background job. The service starts this."""
    from functools import partial

    from app.cache.stored_site import SiteWithStore
    from app.jobs.runner import carry_out, settings_from_service
    from app.jobs.work import do_job
    from app.logs import log_as_json

    log_as_json()
    import_xgboost_alone()
    site = SiteWithStore(settings_from_service())
    carry_out(site.database, job_id, partial(do_job, site))


def _resolve_version(site: "Site", model: str, version: str) -> str:
    if version not in ("shadow", "live"):
        return version
    if found := getattr(site.registry.deployment(model), version):
        return found
    raise InputError(f"The registry has no {version} version of {model}. See `sepsis-cds models list`.")


def _log_lines(event: "LogEntry") -> Iterator[str]:
    reason = f": {event.reason}" if event.reason else ""
    yield f"{event.time:%Y-%m-%d %H:%M} UTC  {event.action} by {event.actor}{reason}"
    if event.verdict:
        import msgspec

        from app.training.gate import Verdict

        verdict = msgspec.convert(event.verdict, Verdict)
        yield from (f"    {line}" for line in (verdict.judged_on, *verdict.checks))


def _print_pins(site: "Site", *names: str) -> None:
    for name in names:
        if folder := site.settings.models.get(name):
            print(f"The `models` setting pins {name} to {folder}, which is served instead until it is unset.")
