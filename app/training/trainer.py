"""What every kind of model has in common: it is fitted, saved with its card and report, and evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from app.chart.chart import Chart
from app.clinical.definitions import Sepsis3Definition
from app.predictors.base import Option
from app.predictors.card import Evaluation
from app.predictors.onset.card import OnsetEvaluation
from app.predictors.storage import AnyModel, save_model
from app.reports.model.cards import evaluation_report, model_card
from app.training.plan import DEFAULT_PLAN, Plan

Progress = Callable[[str], None]


class TrainingRun(NamedTuple):
    """The arguments of one training run."""

    data: str  # what the card calls the patients
    population: str
    seed: int
    plan: Plan
    progress: Progress


class Trained(NamedTuple):
    """A newly fitted model, before it is saved."""

    model: AnyModel
    write_report: Callable[[Path], None]
    summary: str  # a sentence on its performance


@dataclass(frozen=True)
class Trainer(ABC):
    """Trains and evaluates one model, with the options of its method."""

    name: str
    options: dict[str, Option]
    definition: Sepsis3Definition

    def train(
        self,
        charts: Iterable[Chart],
        folder: Path,
        *,
        data: str,
        population: str,
        seed: int,
        progress: Progress,
        plan: Plan = DEFAULT_PLAN,
    ) -> tuple[str, str]:
        """Train a model and write it to the folder, with its card and report. Return its version and a summary."""
        trained = self._fit(charts, TrainingRun(data, population, seed, plan, progress))
        save_model(trained.model, folder)
        (folder / "README.md").write_text(model_card(trained.model), "utf-8")
        progress("Writing the report")
        trained.write_report(folder)
        card = trained.model.card
        return card.version, f"Grade {card.grade}. {trained.summary}"

    def evaluate(
        self, charts: Iterable[Chart], folder: Path | None, data: str
    ) -> tuple[Evaluation | OnsetEvaluation, str]:
        """Evaluate the model in a folder, or else the shipped one. Return the figures, and the same as Markdown."""
        evaluation = self._evaluate(charts, folder, data)
        return evaluation, evaluation_report(evaluation)

    @abstractmethod
    def _fit(self, charts: Iterable[Chart], run: TrainingRun) -> Trained:
        """Fit a model to some of these patients, and evaluate it on the others."""

    @abstractmethod
    def _evaluate(self, charts: Iterable[Chart], folder: Path | None, data: str) -> Evaluation | OnsetEvaluation:
        """Load the model, and evaluate it on all of these patients."""
