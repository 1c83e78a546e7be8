"""A simulated patient: the truth about their stay, and their chart at any moment of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from app.chart.arrays import Floats
from app.simulator.charting import absences, chart_bedside
from app.simulator.course import TrueCourse, run_course
from app.simulator.events import BeatStrip, ChartedSeries
from app.simulator.fhir.admission import admission
from app.simulator.fhir.elements import ChartView, Json
from app.simulator.fhir.observations import beat_intervals, charted, monitored
from app.simulator.fhir.treatment import treatment
from app.simulator.laboratory import run_labs
from app.simulator.monitor import record_streams, record_strips
from app.simulator.story import SCENARIOS, draw_scenario

MINUTES_BETWEEN_ADMISSIONS = 120


@dataclass(frozen=True, eq=False)
class SimulatedPatient:
    """One simulated stay: the true times of its events, and its chart as FHIR resources."""

    id: str
    admitted: datetime  # ICU arrival
    course: TrueCourse = field(repr=False)
    chart: dict[str, ChartedSeries] = field(repr=False)
    streams: dict[str, Floats] = field(repr=False)
    strips: list[BeatStrip] = field(repr=False)

    @property
    def scenario(self) -> str:
        """Return the scenario that the stay follows, one of `SCENARIOS`."""
        return self.course.story.scenario

    @property
    def endotype(self) -> str | None:
        """Return the infection's endotype, such as `renal`, or None without an infection."""
        infection = self.course.story.infection
        return infection.endotype if infection else None

    @property
    def arrived(self) -> datetime:
        """Return the time of arrival at the hospital, where the chart begins."""
        return self._time(0)

    @property
    def discharged(self) -> datetime:
        """Return the time of discharge or death."""
        return self._time(self.course.end)

    @property
    def infected_at(self) -> datetime | None:
        """Return the true start of infection, which precedes `arrived` if it began at home."""
        infection = self.course.story.infection
        return self._time(infection.at) if infection else None

    @property
    def suspected_at(self) -> datetime | None:
        """Return when clinicians ordered the first culture for the infection."""
        return None if self.course.suspected is None else self._time(self.course.suspected)

    @property
    def shock_at(self) -> datetime | None:
        """Return when septic shock truly began. The chart shows it only once a lactate is back."""
        onset = self.course.shock_onset
        return None if onset is None else self._time(onset)

    def resources(self, until: datetime | None = None) -> list[Json]:
        """Return the chart as an EHR would hold it at `until` (empty before arrival), or the whole record."""
        now = math.inf if until is None else (_utc(until, "until") - self.arrived) / timedelta(minutes=1)
        if now < 0:
            return []
        story = self.course.story
        view = ChartView(self.id, self.arrived, now, story.icu_arrival, story.through_emergency, self.course.end)
        return [
            *admission(view, self.course),
            *treatment(view, self.course.care),
            *charted(view, self.chart),
            *monitored(view, self.streams),
            *beat_intervals(view, self.strips),
        ]

    def _time(self, minute: int) -> datetime:
        return self.admitted + timedelta(minutes=minute - self.course.story.icu_arrival)


def simulate_patient(
    seed: int,
    index: int,
    *,
    admitted: datetime,
    scenario: str | None = None,
    child: bool = False,
    minute_vitals: bool = False,
) -> SimulatedPatient:
    """Simulate one patient, admitted to the ICU at `admitted`.

    The same arguments give the same patient. `admitted` only shifts the stay, and `minute_vitals` only adds resources.
    """
    if seed < 0 or index < 0:
        raise ValueError(f"seed and index must be 0 or more, not {seed} and {index}")
    if scenario is not None and scenario not in SCENARIOS:
        raise ValueError(f"no scenario is called {scenario!r}: choose from {', '.join(SCENARIOS)}")
    admitted = _utc(admitted, "admitted")

    rng = np.random.default_rng([seed, index, child])
    drawn = draw_scenario(rng, child=child)  # always drawn, so that naming a patient's own scenario changes nothing
    course = run_course(rng, scenario or drawn, child=child)
    away = absences(rng, course)
    chart = chart_bedside(rng, course, away) | run_labs(rng, course)
    # The monitor draws last, so that leaving it out changes nothing else.
    streams = record_streams(rng, course, away) if minute_vitals else {}
    strips = record_strips(rng, course, streams["heart_rate"]) if minute_vitals and child else []
    return SimulatedPatient(f"sim-{seed}-{index:05d}", admitted, course, chart, streams, strips)


def simulate_cohort(
    n: int, *, seed: int, start: datetime, children: float = 0.0, minute_vitals: bool = False
) -> Iterator[SimulatedPatient]:
    """Simulate `n` patients from the usual mix of scenarios, admitted about two hours apart from `start` on.

    `children` is the share of them who are children.
    """
    if n < 0 or seed < 0:
        raise ValueError(f"the number of patients and the seed must be 0 or more, not {n} and {seed}")
    if not 0 <= children <= 1:
        raise ValueError(f"children is a share from 0 to 1, not {children}")
    return _admissions(n, seed, _utc(start, "start"), children, minute_vitals)


def _admissions(
    n: int, seed: int, admitted: datetime, children: float, minute_vitals: bool
) -> Iterator[SimulatedPatient]:
    rng = np.random.default_rng(seed).spawn(1)[0]  # apart from every patient's own stream
    for index in range(n):
        child = rng.random() < children
        yield simulate_patient(seed, index, admitted=admitted, child=child, minute_vitals=minute_vitals)
        admitted += timedelta(minutes=round(rng.exponential(MINUTES_BETWEEN_ADMISSIONS)))


def _utc(time: datetime, name: str) -> datetime:
    if time.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone, such as UTC")
    return time.astimezone(UTC)
