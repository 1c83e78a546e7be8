"""`train` and `evaluate`."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from app.cli.arguments import Definition, SourceName, every_chart, site_of
from app.cli.registry import register
from app.errors import InputError

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="sepsis, preshock, insight, pediatric, physiomarkers or onset.")
]
DataName = Annotated[str | None, typer.Option(help="What to call the data in the report. Default: SOURCE's name.")]


def train(
    context: typer.Context,
    model: ModelName,
    source: SourceName,
    out: Annotated[Path | None, typer.Option(help="The model's folder. Default: the registry.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the method.")] = None,
    with_stay_time: Annotated[
        bool,
        typer.Option("--with-stay-time", help="Let sepsis read the length of stay. Only if your stays are complete."),
    ] = False,
    adapt: Annotated[
        Literal["auto", "recalibrate", "continue", "new"] | None,
        typer.Option(help="How to use the current model. Default: auto on your own patients, new on any others."),
    ] = None,
    parent: Annotated[
        Path | None,
        typer.Option(
            "--from", exists=True, file_okay=False, help="The model to adapt and compare with. Default: the one served."
        ),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="RULE", help="budget=0.1 (false alerts a patient-day), sensitivity=0.5, ppv=0.3 or utility."
        ),
    ] = None,
    split: Annotated[
        Literal["time", "patient"] | None,
        typer.Option(help="Set aside the latest patients, or a random fifth. Default: time, where dates are real."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 2)] = 0,
    definition: Definition = None,
    data_name: DataName = None,
    population: Annotated[str, typer.Option(help="Whose PPV it is, as the card will say.")] = "ICU patients",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model already in --out.")] = False,
) -> None:
    """Train a model, and write it with its card and a report for review."""
    from app.training.jobs import job_for
    from app.training.plan import Plan
    from app.training.threshold import parse_rule

    if out and out.exists() and any(out.iterdir()) and not (overwrite and (out / "model.json").exists()):
        raise InputError(f"{out} is not empty. Choose another folder, or if it holds a model add --overwrite.")
    if with_stay_time and model != "sepsis":
        raise InputError("--with-stay-time is for the sepsis model only.")
    site = site_of(context, definition)
    job = job_for(model, (option or []) + ["stay_time=true"] * with_stay_time, site.definition)
    rule = None if threshold is None else parse_rule(threshold)
    with TemporaryDirectory() as scratch, site.served_folder(model, parent) as current:
        if out is None:
            site.registry.standing(model)  # a database that cannot be reached must show before the work, not after
        draft = Path(scratch)
        _, summary = job.train(
            every_chart(site, source),
            draft,
            data=data_name or _name_of(source),
            population=population,
            seed=seed,
            progress=lambda step: print(step, file=sys.stderr),
            plan=Plan(adapt or ("auto" if parent else None), current, rule, split),
        )
        print(summary)
        if out is None:
            register(site, draft)
            return
        if (previous := out / "model.json").exists():
            previous.unlink()
        shutil.copytree(draft, out, dirs_exist_ok=True)
        out.chmod(0o755)
    print(f"The model is in {out}, with its card in README.md and a report for review in report.html.")
    print(f"To run it in shadow: sepsis-cds models add {out}")


def evaluate(
    context: typer.Context,
    model: ModelName,
    source: SourceName,
    folder: Annotated[Path | None, typer.Option("--model", help="A model's folder. Default: the one served.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Change how it is labelled.")] = None,
    definition: Definition = None,
    data_name: DataName = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON instead of Markdown.")] = False,
) -> None:
    """Judge a model on every patient in SOURCE, who should be patients it never saw."""
    import msgspec

    from app.training.jobs import job_for

    site = site_of(context, definition)
    job = job_for(model, option or [], site.definition)
    with site.served_folder(model, folder) as served:
        figures, report = job.evaluate(every_chart(site, source), served, data_name or _name_of(source))
    print(msgspec.json.format(msgspec.json.encode(figures)).decode() if json else report)


def _name_of(source: str) -> str:
    return "a FHIR server" if "://" in source else Path(source).resolve().name
