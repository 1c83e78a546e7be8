"""A random sample of alerts and misses. It depends on the seed alone, and not on the order in which charts come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from math import isnan
from typing import NamedTuple

from app.replay.records import ReplayedAlert
from app.reports.replay.standards import STANDARDS, CaseStatus

MOST_ALERTS, MOST_MISSES = 30, 10


class SampledAlert(NamedTuple):
    """An alert, and the standards by which its admission had sepsis."""

    random_key: bytes
    alert: ReplayedAlert
    standards: tuple[str, ...]


class SampledMiss(NamedTuple):
    """An admission with sepsis, and no alert around its onset."""

    random_key: bytes
    patient_id: str
    encounter_id: str | None
    standard: str
    status: CaseStatus


@dataclass
class ReviewSample:
    """The sample so far. Each candidate gets a random key, and those with the lowest keys are kept."""

    alerts: list[SampledAlert] = field(default_factory=list)
    misses: list[SampledMiss] = field(default_factory=list)

    def offer(
        self,
        seed: int,
        patient_id: str,
        encounter_id: str | None,
        alerts: Sequence[ReplayedAlert],
        statuses: Mapping[str, CaseStatus],
    ) -> None:
        """Consider one admission's alerts for the sample, and the admission itself if its sepsis was missed."""
        cases = {STANDARDS[standard]: status for standard, status in statuses.items() if status.is_case}
        times = [alert.time for alert in alerts]
        missed = [
            SampledMiss(_random_key(seed, patient_id, status.onset), patient_id, encounter_id, standard, status)
            for standard, status in cases.items()
            if isnan(status.first_alert_in_window(times))
        ]
        raised = [SampledAlert(_random_key(seed, patient_id, alert.time), alert, tuple(cases)) for alert in alerts]
        self.merge(ReviewSample(raised, missed[:1]))

    def merge(self, other: "ReviewSample") -> None:
        """Keep the candidates with the lowest keys in the two samples."""
        self.alerts = sorted(self.alerts + other.alerts, key=lambda drawn: drawn.random_key)[:MOST_ALERTS]
        self.misses = sorted(self.misses + other.misses, key=lambda drawn: drawn.random_key)[:MOST_MISSES]


def _random_key(seed: int, patient_id: str, time: float) -> bytes:
    return blake2b(f"{seed} {patient_id} {time:.0f}".encode(errors="replace"), digest_size=8).digest()
