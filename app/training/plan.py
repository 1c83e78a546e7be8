"""The choices of a training run that apply to every method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from app.predictors.card import Adaptation, SplitBy, ThresholdRule


@dataclass(frozen=True)
class Plan:
    """How a training run adapts the current model, chooses its threshold and splits its patients."""

    adapt: Adaptation | Literal["auto"] | None = None  # None is auto on a site's own patients, and new on any others
    current: Path | None = None  # the model to adapt and to compare with; None is the shipped one
    threshold: ThresholdRule | None = None  # None is the method's own rule
    split: SplitBy | None = None  # None is by time for a site's own patients, whose dates are real

    @property
    def adapts(self) -> bool:
        """Return True if the plan explicitly calls for the current model as its starting point."""
        return self.adapt not in (None, "new")


DEFAULT_PLAN = Plan()
