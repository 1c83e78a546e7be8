"""The hourly rows that a method learns from or is judged on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.clinical.definitions import DEFAULT
from app.evaluation import Outcomes
from app.predictors.card import Cohort, Grade
from app.predictors.model import Model
from app.training.stay_log import StayLog

WEAKEST_FIRST: tuple[Grade, ...] = ("simulated", "proxy", "public", "site")


@dataclass(frozen=True)
class Rows:
    """The features, outcomes and comparator scores of a cohort, with a row for each hour at risk."""

    features: Floats
    outcomes: Outcomes
    scorable: Bools  # False where the model lacks its inputs
    comparators: dict[str, tuple[Floats, float]]  # each one's score and threshold
    subgroups: dict[str, Bools]
    outcome: str  # its name
    grade: Grade
    stay_log: StayLog = field(default_factory=StayLog)  # of the whole source, whichever rows are selected
    current: Floats | None = None  # the probabilities of the model that this one would replace
    definition: str = DEFAULT.name
    # If a source is too large to hold, these rows are a random sample of its patients, and the further cases are the
    # other patients' hours before onset. Those help to fit the model, but would bias any rate or figure.
    further_cases: "Rows | None" = None

    @property
    def with_further_cases(self) -> list["Rows"]:
        """Return these rows, followed by their further cases if there are any."""
        return [self] if self.further_cases is None else [self, self.further_cases]

    def select(self, keep: Bools) -> "Rows":
        """Return some of the rows, with none of the further cases."""
        return replace(
            self,
            features=self.features[keep],
            outcomes=self.outcomes.select(keep),
            scorable=self.scorable[keep],
            comparators={name: (score[keep], threshold) for name, (score, threshold) in self.comparators.items()},
            subgroups={name: members[keep] for name, members in self.subgroups.items()},
            current=None if self.current is None else self.current[keep],
            further_cases=None,
        )

    def fold(self, folds: int, seed: int) -> Ints:
        """Return each row's fold, which depends on nothing but the patient's id and the seed."""
        patients, index = np.unique(self.outcomes.patient, return_inverse=True)
        return np.array([hashed(f"{seed}:{patient}") % folds for patient in patients], dtype=np.int64)[index]

    def probability(self, model: Model) -> Floats:
        """Return each row's probability; NaN where the model lacks its inputs, or finds them unfamiliar."""
        return probability_where(model, self.features, self.scorable)

    @property
    def summary(self) -> Cohort:
        """Return how many patients, stays, cases and hours these are."""
        outcomes, stays = self.outcomes, self.outcomes.first_rows
        return Cohort(len(np.unique(outcomes.patient)), len(stays), int(outcomes.case[stays].sum()), len(outcomes))


def joined(parts: Sequence[Rows], features: Floats) -> Rows:
    """Concatenate rows, given their features already in one array."""
    first = parts[0]
    currents = [part.current for part in parts if part.current is not None]
    return replace(
        first,
        features=features,
        outcomes=joined_outcomes([part.outcomes for part in parts]),
        scorable=np.concatenate([part.scorable for part in parts]),
        comparators={
            name: (np.concatenate([part.comparators[name][0] for part in parts]), threshold)
            for name, (_, threshold) in first.comparators.items()
        },
        subgroups={name: np.concatenate([part.subgroups[name] for part in parts]) for name in first.subgroups},
        current=np.concatenate(currents) if currents else None,
    )


def joined_outcomes(parts: Sequence[Outcomes]) -> Outcomes:
    """Concatenate the outcomes of different stays."""
    columns = zip(*((part.patient, part.stay, part.hour, part.hours_to_onset) for part in parts), strict=True)
    patient, stay, hour, hours_to_onset = map(np.concatenate, columns)
    return Outcomes(patient, stay, hour, hours_to_onset, parts[0].horizon)


def probability_where(model: Model, features: Floats, scorable: Bools) -> Floats:
    """Return the model's probabilities, and NaN for rows that are not scorable or that it finds unfamiliar."""
    probability = np.full(len(features), np.nan)
    scorable = scorable & ~model.predictor.unfamiliar(features)
    if scorable.any():
        probability[scorable] = model.probability(features[scorable])
    return probability


def weakest(grades: Iterable[Grade]) -> Grade:
    """Return the grade with the least evidence."""
    return min(grades, key=WEAKEST_FIRST.index)


def hashed(text: str) -> int:
    """Return a number of 56 bits that depends on nothing but the text."""
    return int.from_bytes(sha256(text.encode()).digest()[:7])
