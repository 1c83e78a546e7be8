"""What has been read from one patient's resources so far, and what became of each resource."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import TypeVar

from app.chart.chart import Antibiotic, Beats, CodedProcedure, Culture, Diagnosis
from app.chart.doubts import Doubt, Reason
from app.chart.periods import TreatmentEntry
from app.chart.time import FOREVER
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import Span, possible_span
from app.sources.fhir.read.record import PatientRecord
from app.terminology.lookup import Terminology

R = TypeVar("R", bound=fhir.Resource)


class ReadOutcome(StrEnum):
    """What became of a resource. Every function that reads one returns this, so none can be dropped in silence."""

    USED = "used"
    IRRELEVANT = "irrelevant"
    DOUBT = "doubt"


class ChartFindings:
    """The events and doubts that the readers of each resource type add to."""

    def __init__(self, record: PatientRecord, terminology: Terminology) -> None:
        self.record, self.terminology, self.zone = record, terminology, terminology.timezone
        self.infusions: dict[str, set[TreatmentEntry]] = defaultdict(set)  # by drug
        self.support: list[TreatmentEntry] = []
        self.antibiotics: list[Antibiotic] = []
        self.cultures: list[Culture] = []
        self.lactate_orders: list[float] = []
        self.beats: list[Beats] = []
        self.procedures: list[CodedProcedure] = []
        self.diagnoses: list[Diagnosis] = []
        self.doubts: list[Doubt] = []
        self.outcomes: Counter[ReadOutcome] = Counter()

    def read_each(self, kind: type[R], read: Callable[[R], ReadOutcome]) -> None:
        """Read every resource of a type, and count what became of it."""
        if resources := self.record.all(kind):
            self.outcomes.update(map(read, resources))

    def doubt(
        self,
        reason: Reason,
        concepts: Sequence[str],
        span: Span,
        known: float = -FOREVER,
        detail: str = "",
        *,
        unremarkable: bool = False,
    ) -> ReadOutcome:
        """Record a doubt, and return that outcome."""
        self.doubts.append(Doubt(reason, tuple(concepts), *span, known, detail, unremarkable))
        return ReadOutcome.DOUBT

    def span(self, *times: str | None) -> Span:
        """Return the earliest and latest moments that these times can mean at this site."""
        return possible_span(*times, zone=self.zone)
