"""One training run, as both the `train` command and a background job carry it out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from app.chart.chart import Chart
    from app.site import Site


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """What the analyst asked for, as they typed it."""

    options: list[str]  # KEY=VALUE
    adapt: Literal["auto", "recalibrate", "continue", "new"] | None
    threshold: str | None
    split: Literal["time", "patient"] | None
    seed: int
    population: str
    data: str
    parent: Path | None = None  # None is the model that is served


class Draft(NamedTuple):
    """A newly trained model in its temporary folder, not yet saved."""

    folder: Path
    version: str
    summary: str


@contextmanager
def trained_draft(
    site: "Site", model: str, charts: Iterable["Chart"], request: TrainingRequest, progress: Callable[[str], None]
) -> Iterator[Draft]:
    """Train a model into a temporary folder, which is deleted when the block ends."""
    from app.training.dispatch import trainer_for
    from app.training.plan import Plan
    from app.training.threshold import parse_rule

    trainer = trainer_for(model, request.options, site.definition)
    rule = None if request.threshold is None else parse_rule(request.threshold)
    with TemporaryDirectory() as scratch, site.served_folder(model, request.parent) as current:
        version, summary = trainer.train(
            charts,
            Path(scratch),
            data=request.data,
            population=request.population,
            seed=request.seed,
            progress=progress,
            plan=Plan(request.adapt or ("auto" if request.parent else None), current, rule, request.split),
        )
        yield Draft(Path(scratch), version, summary)
