"""The life cycle that every kind of model shares: fit it, write its folder, and judge it on other patients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from app.chart.chart import Chart
from app.clinical.definitions import Sepsis3Definition
from app.predictors.base import Option
from app.predictors.storage import AnyModel, save_model
from app.training.plan import USUAL, Plan

Progress = Callable[[str], None]


class TrainingRun(NamedTuple):
    """What one training run was asked for."""

    data: str  # what the card calls the patients
    population: str
    seed: int
    plan: Plan
    progress: Progress


class Trained(NamedTuple):
    """A newly fitted model, with the documents to be written beside it."""

    model: AnyModel
    card_text: str  # Markdown
    write_report: Callable[[Path], None]
    summary: str  # a line on how it did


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
        plan: Plan = USUAL,
    ) -> tuple[str, str]:
        """Write the model, its card and its report to the folder. Return its version, and a line on how it did."""
        trained = self.fit(charts, TrainingRun(data, population, seed, plan, progress))
        save_model(trained.model, folder)
        (folder / "README.md").write_text(trained.card_text, "utf-8")
        progress("Writing the report")
        trained.write_report(folder)
        card = trained.model.card
        return card.version, f"Grade {card.grade}. {trained.summary}"

    @abstractmethod
    def fit(self, charts: Iterable[Chart], run: TrainingRun) -> Trained:
        """Learn from some of these patients, and judge the result on the others."""

    @abstractmethod
    def evaluate(self, charts: Iterable[Chart], folder: Path | None, data: str) -> tuple[msgspec.Struct, str]:
        """Judge the model in that folder, or else the shipped one. Return the figures, and the same as Markdown."""
