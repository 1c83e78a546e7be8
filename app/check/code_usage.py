"""Statistics on what a sample of patients has charted under one code."""

from array import array
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from app.chart.arrays import Floats
from app.chart.time import HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import names
from app.terminology.concepts import SystemCode
from app.terminology.lookup import Meaning, Terminology

CodeKind = Literal["observation", "drug", "care"]
Coded = fhir.CodeableConcept

MANY_PATIENTS = 5  # free text is quoted only if this many patients share it
FEWEST_STEPS = 20  # from one reading to the next, to say how often a value stays the same
_PATIENT, _TIME, _VALUE = range(3)  # the columns of `CodeUsage.readings`


class ObservationContext(NamedTuple):
    """An Observation's category, as unparsed JSON, and the type of its specimen."""

    category_json: bytes = b"[]"
    specimen_type: Coded | None = None


@dataclass(eq=False)
class CodeUsage:
    """How one code is used in the sample.

    Patients are numbered by their position in the sample, so nothing here identifies one.
    """

    kind: CodeKind
    system: str | None
    code: str | None
    count: int = 0
    patients: set[int] = field(default_factory=set)
    spellings: Counter[Coded] = field(default_factory=Counter)
    written_for: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # free text -> patients
    answers: Counter[str] = field(default_factory=Counter)  # values that are not numbers
    contexts: Counter[ObservationContext] = field(default_factory=Counter)
    panels: set["CodeUsage"] = field(default_factory=set)  # those that have this code as a component
    with_issued: int = 0  # Observations that say when they were issued, as laboratory results do
    with_rate: int = 0  # doses that have an infusion rate
    numbers: dict[str, "array[float]"] = field(default_factory=lambda: defaultdict(lambda: array("d")))  # by unit
    readings: "array[float]" = field(default_factory=lambda: array("d"))  # flat (patient, time, value) triples

    @property
    def coded(self) -> Coded:
        """Return the CodeableConcept in which the code most often appears."""
        return self.spellings.most_common(1)[0][0]

    def meaning(self, terminology: Terminology) -> Meaning | None:
        """Return what the code and those sent with it stand for, or None if they are unknown."""
        return terminology.meaning(codings_of(self.coded))

    @cached_property
    def names(self) -> list[str]:
        """Return the code's text and displays, or the code itself if it has none."""
        return names(self.coded) or [self.code or ""]

    @property
    def label(self) -> str:
        """Return a name that is safe to print.

        A display is the hospital's vocabulary, but `text` may have been typed about one patient.
        """
        displays = (coding.display for coding in self.coded.coding if str(coding.code) == self.code)
        shared = self.coded.text if self.is_shared(self.coded.text) else None
        withheld = "(name withheld: few patients)" if self.coded.text else "(no name)"
        return next(filter(None, displays), None) or shared or withheld

    def is_shared(self, text: str | None) -> bool:
        """Return True if so many patients have this free text that it cannot identify one."""
        return len(self.written_for.get(text or "", ())) >= MANY_PATIENTS

    @cached_property
    def values(self) -> dict[str, Floats]:
        """Return the numeric values by unit, the commonest unit first."""
        units = sorted(self.numbers, key=lambda unit: -len(self.numbers[unit]))
        return {unit: np.array(self.numbers[unit]) for unit in units}

    @cached_property
    def _context(self) -> ObservationContext:
        return next((context for context, _ in self.contexts.most_common(1)), ObservationContext())

    @cached_property
    def category(self) -> str:
        """Return the words of the code's commonest Observation category."""
        with suppress(msgspec.ValidationError):
            return " ".join(map(all_words, msgspec.json.decode(self._context.category_json, type=list[Coded])))
        return ""

    @property
    def specimen(self) -> str:
        """Return the words of the code's commonest specimen type."""
        return all_words(self._context.specimen_type)

    @property
    def from_laboratory(self) -> bool:
        """Return True if the code usually has the laboratory category or a specimen."""
        return "laboratory" in self.category.lower() or self._context.specimen_type is not None

    @cached_property
    def _in_order(self) -> Floats:
        table = np.array(self.readings).reshape(-1, 3)
        return table[np.lexsort((table[:, _TIME], table[:, _PATIENT]))]

    @cached_property
    def _steps(self) -> Floats:
        """Return the change in each column from each reading to the same patient's next."""
        steps = np.diff(self._in_order, axis=0)
        return steps[(steps[:, _PATIENT] == 0) & (steps[:, _TIME] > 0)]

    @property
    def every_hours(self) -> float | None:
        """Return the median hours between one patient's readings, or None if no patient has two."""
        return float(np.median(self._steps[:, _TIME])) / HOUR if len(self._steps) else None

    @property
    def share_unchanged(self) -> float:
        """Return the share of readings that repeat the one before, or 0 if there are too few to tell."""
        return float(np.mean(self._steps[:, _VALUE] == 0)) if len(self._steps) >= FEWEST_STEPS else 0

    def share_timed_with(self, other: "CodeUsage") -> float:
        """Return the share of readings for which `other` has one of the same patient at the same time."""
        return float(np.isin(self._moments, other._moments).mean()) if len(self._moments) else 0

    @property
    def _moments(self) -> Floats:
        """Return each reading's patient and time, packed into a complex number so that `np.isin` can compare them."""
        return self._in_order[:, _PATIENT] + 1j * self._in_order[:, _TIME]


def all_words(concept: Coded | None) -> str:
    """Return a concept's names, or else its codes, as one text."""
    return " ".join(names(concept) or [str(coding.code) for coding in concept.coding]) if concept else ""


def codings_of(coded: Coded | None) -> list[SystemCode]:
    """Return a concept's codings as the terminology takes them."""
    return [(coding.system, str(coding.code)) for coding in coded.coding] if coded else []
