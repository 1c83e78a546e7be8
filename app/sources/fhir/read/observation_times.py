"""When an Observation was made and reported, and the span of time that a doubt about it covers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from app.chart.doubts import Reason
from app.chart.time import FOREVER
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, ends_of, instant, start_and_end
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.specimens import Specimens


class ObservationTimes(NamedTuple):
    """When something was measured, the end of that if it took a period, and when it was reported."""

    time: float
    end: float | None
    known: float


def times_of(observation: fhir.Observation, findings: ChartFindings, specimens: Specimens) -> ObservationTimes:
    """Return an Observation's times. With no time of its own it has its specimen's, or else that of its report."""
    moment, period = observation.effective_date_time or observation.effective_instant, observation.effective_period
    if moment or any(ends_of(period)):
        time, end = start_and_end(moment, period, findings.zone)
    else:
        time, end = specimens.collected(observation) or instant(observation.issued, findings.zone), None
    if observation.issued:
        with suppress(UnusableError):
            return ObservationTimes(time, end, instant(observation.issued, findings.zone))
    return ObservationTimes(time, end, time)


def doubt_observation(
    findings: ChartFindings,
    observation: fhir.Observation,
    reason: Reason,
    concepts: Sequence[str],
    *,
    detail: str = "",
    unremarkable: bool = False,
) -> ReadOutcome:
    """Record a doubt that covers every moment at which the Observation may have been made."""
    moments = observation.effective_date_time, observation.effective_instant, *ends_of(observation.effective_period)
    first, last = findings.span(*moments)
    known, reported_by = findings.span(observation.issued)
    if first == -FOREVER:
        first, last = known, reported_by
    span = first, max(first, min(last, reported_by))
    return findings.doubt(reason, concepts, span, known, detail, unremarkable=unremarkable)
