"""Collects the hours of adults whose time of infection is known, with the same code that serves the model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, pick
from app.chart.chart import Chart
from app.chart.grid import Grid
from app.chart.stays import all_stays, batches
from app.chart.time import HOUR
from app.clinical.course import Course
from app.clinical.definitions import Sepsis3Definition
from app.errors import ModelError
from app.predictors.card import Grade
from app.predictors.onset.estimation_points import estimation_points
from app.predictors.onset.evidence import Evidence, evidence_at
from app.predictors.onset.library import Library
from app.predictors.onset.model import adult, hours_since_suspicion
from app.predictors.onset.trajectories import BIOMARKERS, Trajectories, normalised, points_in, trajectories
from app.training.cohort import grade_of
from app.training.stay_log import UNREADABLE, StayLog

LONGEST_LEAD = 7 * 24  # hours; a suspicion any later is of some other infection
NO_KNOWN_TIME = "no known time of infection"


class KnownTimes(NamedTuple):
    """Where the true times of infection come from."""

    name: str
    in_chart: Callable[[Chart], list[float]] | None  # None takes the charted time of suspicion
    listed_patients: frozenset[str] = frozenset()  # if the times come from a list


SUSPICION = KnownTimes("the charted time of suspicion", None)


def listed_times(times: Mapping[str, list[float]]) -> KnownTimes:
    """Take the times of infection from a list, by patient id."""
    return KnownTimes("the listed times of infection", lambda chart: times.get(chart.patient.id, []), frozenset(times))


def procedure_times(system: str, code: str) -> KnownTimes:
    """Take each procedure with this code as the start of an infection."""
    return KnownTimes(
        f"the time of the index procedure (code {code} of {system})",
        lambda chart: [done.time for done in chart.procedures if (done.system, done.code) == (system, code)],
    )


class Hours(NamedTuple):
    """Row-aligned arrays, with a row for each hour of each case."""

    patient: Ints
    since_infection: Floats
    since_suspicion: Floats  # NaN before it
    time_point: Floats  # the hours since infection, for a row that is one of the time points; otherwise NaN
    values: Trajectories  # of every candidate biomarker
    baseline: Floats  # (row, biomarker), as charted just before the infection; otherwise NaN

    def select(self, keep: Bools | Ints) -> "Hours":
        """Return some of the rows."""
        return Hours._make(column[keep] for column in self)

    @property
    def at_time_points(self) -> "Hours":
        """Return the rows that fall on the library's time points."""
        return self.select(~np.isnan(self.time_point))

    @property
    def suspected(self) -> "Hours":
        """Return the rows in which infection was suspected."""
        return self.select(~np.isnan(self.since_suspicion))

    @property
    def patients(self) -> int:
        """Return how many patients there are."""
        return len(np.unique(self.patient))

    def queries_for(self, library: Library) -> Trajectories:
        """Return these rows as queries to a library. Like a live patient's, their baselines are estimated."""
        return normalised(self.values[:, _columns_of(library)], library.biomarkers)


class KnownEpisode(NamedTuple):
    """One point at which the onset of a suspected infection is estimated, with the true answer. They are in order."""

    patient: int
    suspected_at: float
    lead: float  # the true hours from infection to suspicion
    hours: int  # for how long this estimate would have been shown
    follows: bool  # the hour before showed the previous estimate
    evidence: Evidence  # with the course of every candidate biomarker

    def evidence_for(self, library: Library) -> Evidence:
        """Return the evidence as that library would be given it."""
        return self.evidence._replace(trajectories=self.evidence.trajectories[:, _columns_of(library)])


@dataclass(frozen=True)
class Cases:
    """The hours and episodes of the patients whose time of infection is known."""

    hours: Hours
    episodes: list[KnownEpisode]
    known_times: KnownTimes
    grade: Grade
    unknown_patients: int  # listed, but not in the source
    stay_log: StayLog
    patient_of_stay: Ints  # by the stay log's numbers

    @property
    def stays(self) -> Ints:
        """Return the stay log's numbers for these patients' stays."""
        return np.flatnonzero(np.isin(self.patient_of_stay, self.hours.patient))

    def among(self, patients: Ints) -> "Cases":
        """Return the cases of these patients only."""
        chosen = set(patients.tolist())
        episodes = [episode for episode in self.episodes if episode.patient in chosen]
        return replace(self, hours=self.hours.select(np.isin(self.hours.patient, patients)), episodes=episodes)


def find_cases(
    charts: Iterable[Chart], known: KnownTimes, definition: Sepsis3Definition, spacing: int, range_hours: int
) -> Cases:
    """Return the time points and the episodes of every adult whose time of infection is known."""
    patient_numbers: dict[str, int] = {}
    stay_log, patient_of_stay = StayLog(), list[int]()

    def usable() -> Iterator[Chart]:
        for chart in charts:
            patient_numbers[chart.patient.id] = len(patient_numbers)
            reason = _exclusion(chart, known)
            stays = all_stays(chart)
            stay_log.enter(stays, [reason] * len(stays))
            patient_of_stay.extend([patient_numbers[chart.patient.id]] * len(stays))
            if not reason:
                yield chart

    parts, episodes, origins = [], list[KnownEpisode](), set()
    for stays in batches(usable()):
        patient = np.array([patient_numbers[stay.chart.patient.id] for stay in stays])
        course = Course(Grid(stays), definition)
        infected = _infected_at(course, known)
        parts.append(_hours(course, patient, infected, spacing, range_hours))
        episodes += _episodes(course, patient, infected, spacing)
        origins |= {stay.chart.patient.origin for stay in stays}
    unknown = len(known.listed_patients - patient_numbers.keys())
    if not any(len(part.at_time_points.patient) for part in parts):
        message = f"No adult in this source has vital signs within {range_hours} h after {known.name}."
        if known.listed_patients:
            message += f" Of {len(known.listed_patients):,} patients listed, {unknown:,} are not in the source."
        raise ModelError(message)
    hours = Hours._make(map(np.concatenate, zip(*parts, strict=True)))
    return Cases(hours, episodes, known, grade_of(origins), unknown, stay_log, np.array(patient_of_stay))


def _exclusion(chart: Chart, known: KnownTimes) -> str:
    """Return why a chart cannot be used, or "" if it can."""
    if chart.gaps:
        return UNREADABLE
    return "" if known.in_chart is None or known.in_chart(chart) else NO_KNOWN_TIME


def _columns_of(library: Library) -> list[int]:
    return [BIOMARKERS.index(concept) for concept in library.concepts]


def _episodes(course: Course, patient_of_stay: Ints, infected: Floats, spacing: int) -> Iterator[KnownEpisode]:
    grid = course.grid
    rows = np.flatnonzero(adult(course) & grid.in_stay & (grid.time % HOUR == 0))
    last_shown = -2  # so that no row follows it
    for point, members in estimation_points(course, rows).items():
        first, lead = rows[members[0]], (point.suspected_at - infected[point.row]) / HOUR
        if abs(lead) <= LONGEST_LEAD:
            follows = bool(first == last_shown + 1 and grid.step[first] > 0)
            evidence = evidence_at(grid, point, BIOMARKERS, spacing)
            yield KnownEpisode(
                int(patient_of_stay[grid.stay[first]]), point.suspected_at, lead, len(members), follows, evidence
            )
            last_shown = rows[members[-1]]


def _hours(course: Course, patient_of_stay: Ints, infected: Floats, spacing: int, range_hours: int) -> Hours:
    grid = course.grid
    patient = patient_of_stay[grid.stay]
    since_infection, since_suspicion = (grid.time - infected) / HOUR, hours_since_suspicion(course)
    since_suspicion[(since_suspicion >= range_hours) | (since_infection - since_suspicion > LONGEST_LEAD)] = np.nan
    hour = np.floor(since_infection + 0.5)
    time_point = np.where((hour % spacing == 0) & (hour > 0) & (hour <= range_hours), hour, np.nan)

    wanted = ~np.isnan(time_point) | (~np.isnan(since_infection) & ~np.isnan(since_suspicion))
    rows = np.flatnonzero(wanted & adult(course) & (grid.time % HOUR == 0))
    # Two ICU stays of one admission share its earlier rows.
    rows = rows[np.unique(np.column_stack([patient[rows], grid.time[rows]]), axis=0, return_index=True)[1]]

    before = grid.row_at(grid.stay[rows], infected[rows]) - 1
    baseline = trajectories(grid, np.maximum(before, 0), BIOMARKERS, spacing)[:, :, 0].astype(float)
    baseline[before < grid.offsets[grid.stay[rows]]] = np.nan
    values = trajectories(grid, rows, BIOMARKERS, spacing)
    hours = Hours(patient[rows], since_infection[rows], since_suspicion[rows], time_point[rows], values, baseline)
    return hours.select(points_in(values, BIOMARKERS) > 0)


def _infected_at(course: Course, known: KnownTimes) -> Floats:
    """Return, by row, the latest known time up to it; NaN before the first."""
    if known.in_chart is None:
        return course.episodes.times["suspected_at"]
    grid, infected = course.grid, []
    for stay, row_times in zip(grid.stays, np.split(grid.time, grid.offsets[1:-1]), strict=True):
        times = np.sort(known.in_chart(stay.chart))
        infected.append(pick(times, np.searchsorted(times, row_times, side="right") - 1))
    return np.concatenate(infected)
