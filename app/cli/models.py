"""The `train` and `evaluate` commands."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.arguments import Definition, SourceName, every_chart, site_of
from app.cli.output import print_json
from app.cli.registry import register
from app.errors import InputError, ModelError
from app.jobs.draft import TrainingRequest, trained_draft

if TYPE_CHECKING:
    from app.site import Site

ALL = "all"
ADULT_RISKS = ("sepsis", "preshock", "insight", "physiomarkers")

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="sepsis, preshock, insight, pediatric, physiomarkers or onset.")
]
DataName = Annotated[
    str | None, typer.Option(metavar="NAME", help="What to call the data in the report. Default: SOURCE's name.")
]


def train(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="sepsis, preshock, insight, pediatric, physiomarkers or onset; or all, for every adult risk model.",
        ),
    ],
    source: SourceName,
    out: Annotated[
        Path | None, typer.Option(help="Write the model to this folder. Default: add it to the registry, in shadow.")
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="An option of this model's method, as its page in docs/methods lists them. May be repeated.",
        ),
    ] = None,
    with_stay_time: Annotated[
        bool,
        typer.Option(
            "--with-stay-time", help="Let the sepsis model use length of stay. Only if your stays are complete."
        ),
    ] = False,
    adapt: Annotated[
        Literal["auto", "recalibrate", "continue", "new"] | None,
        typer.Option(
            help="Recalibrate the current model, continue training it, or train a new one; auto picks by the number "
            "of cases. Default: auto on your own patients, new on any others."
        ),
    ] = None,
    parent: Annotated[
        Path | None,
        typer.Option(
            "--from",
            exists=True,
            file_okay=False,
            help="The folder of the model to adapt and compare with. Default: the live one.",
        ),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="RULE",
            help="How to choose the alert threshold: budget=0.1 (false alerts per patient-day), sensitivity=0.5, "
            "ppv=0.3 or utility.",
        ),
    ] = None,
    split: Annotated[
        Literal["time", "patient"] | None,
        typer.Option(
            help="Hold out the latest patients for testing, or a random fifth. Default: time, if dates are real."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 2, help="The random seed.")] = 0,
    definition: Definition = None,
    data_name: DataName = None,
    population: Annotated[
        str, typer.Option(metavar="TEXT", help="What cards call these patients when they state the PPV.")
    ] = "ICU patients",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model already in --out.")] = False,
) -> None:
    """Train a model, and write it with its model card and a report for review."""
    if with_stay_time and model != "sepsis":
        raise InputError("--with-stay-time is for the sepsis model only.")
    if model == ALL and (option or parent):
        raise InputError("--option and --from belong to one model. Train that one by its name.")
    folders = {name: out and out / name for name in ADULT_RISKS} if model == ALL else {model: out}
    for folder in filter(None, folders.values()):
        if folder.exists() and any(folder.iterdir()) and not (overwrite and (folder / "model.json").exists()):
            raise InputError(f"{folder} is not empty. Choose another folder, or if it holds a model add --overwrite.")
    request = TrainingRequest(
        options=[*(option or []), *(["stay_time=true"] if with_stay_time else [])],
        adapt=adapt,
        threshold=threshold,
        split=split,
        seed=seed,
        population=population,
        data=data_name or _name_of(source),
        parent=parent,
    )
    site = site_of(context, definition)
    if model == ALL:
        _train_each(site, source, request, folders)
    else:
        _train_one(site, model, source, request, out)


def _train_each(site: "Site", source: str, request: TrainingRequest, folders: dict[str, Path | None]) -> None:
    """Train every model that the source has enough patients for, and say why any other was skipped."""
    skipped = []
    for model, folder in folders.items():
        print(f"Training {model}")
        try:
            _train_one(site, model, source, request, folder)
        except ModelError as error:
            skipped.append(model)
            print(f"{model} was not trained. {error}")
    if len(skipped) == len(folders):
        raise ModelError("No model could be trained on this source.")


def _train_one(site: "Site", model: str, source: str, request: TrainingRequest, out: Path | None) -> None:
    if out is None:
        site.registry.deployments()  # a database that cannot be reached must show before the work, not after
    charts = every_chart(site, source)
    with trained_draft(site, model, charts, request, lambda step: print(step, file=sys.stderr)) as draft:
        print(draft.summary)
        if out is None:
            register(site, draft.folder)
            return
        (out / "model.json").unlink(missing_ok=True)
        shutil.copytree(draft.folder, out, dirs_exist_ok=True)
        out.chmod(0o755)
    print(f"The model is in {out}, with its model card in README.md and a report for review in report.html.")
    print(f"To run it in shadow: sepsis-cds models add {out}")


def evaluate(
    context: typer.Context,
    model: ModelName,
    source: SourceName,
    folder: Annotated[
        Path | None, typer.Option("--model", help="The folder of the model to evaluate. Default: the live one.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option that changes how the outcome is labelled.")
    ] = None,
    definition: Definition = None,
    data_name: DataName = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON instead of Markdown.")] = False,
) -> None:
    """Evaluate a model on the patients in SOURCE, who should not be ones it was trained on."""
    from app.training.dispatch import trainer_for

    site = site_of(context, definition)
    trainer = trainer_for(model, option or [], site.definition)
    with site.served_folder(model, folder) as served:
        figures, report = trainer.evaluate(every_chart(site, source), served, data_name or _name_of(source))
    if json:
        print_json(figures)
    else:
        print(report)


def _name_of(source: str) -> str:
    return "a FHIR server" if "://" in source else Path(source).resolve().name
