"""Whether a doubt could change the state or hide an alert, hour by hour. This is the one place that decides it.

Each rule asks what would follow if the unread entry were the worst that it might be, going only by what each hour knew.
docs/reading.md gives the rules as a table.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.chart import doubts
from app.chart.arrays import Bools, Floats, filled
from app.chart.doubts import Doubt, Reason
from app.chart.time import DAY, FOREVER, HOUR, MINUTE
from app.clinical.admission import latest_known, rows_of
from app.clinical.course import CORE_VITALS, Course
from app.clinical.limits import LIMITS
from app.clinical.sepsis3 import State
from app.terminology import roles
from app.terminology.catalog import MEASUREMENTS

SAME_READING = 5 * MINUTE  # a good value this near is the same one, charted twice
STANDS_IN_FOR = HOUR  # a good bedside value this recent stands in for an unread one
PAIRING_WINDOW = 3 * DAY  # the longest that may lie between a culture, its antibiotic and organ dysfunction
LOW_WHITE_COUNT = 1.0  # 10^3/uL, of neutrophils or of all white cells
PERFUSION_COUNTS_FOR: float = LIMITS["perfusion"]["lactate_counts_for_hours"] * HOUR  # a lactate or a blood pressure
SHOCK_OUTLASTS_VASOPRESSORS: float = LIMITS["sepsis"]["shock_ends_after_hours"] * HOUR
SEPSIS_OUTLASTS_ITS_EVIDENCE: float = DAY + LIMITS["sepsis"]["recovered_after_hours"] * HOUR

_CAN_MATTER = {
    *roles.DECISIVE,
    *roles.ORGAN_SUPPORT,
    doubts.ANYTHING,
    doubts.MEASUREMENT,
    doubts.ANTIBIOTIC,
    doubts.VASOPRESSOR,
    doubts.CULTURE,
    doubts.INFECTION,
    doubts.ENCOUNTER,
}


def can_ever_matter(doubt: Doubt) -> bool:
    """Return False for a doubt that could change nothing in any patient, such as a sodium in an unknown unit."""
    return not _CAN_MATTER.isdisjoint(doubt.concepts)


def may_be_core_vitals(concepts: Iterable[str]) -> bool:
    """Return True if a doubt with these concepts might be a heart rate or a blood pressure."""
    return any(concept in CORE_VITALS for concept in concepts)


class _Span(NamedTuple):
    start: float
    end: float
    known: float


class DoubtRelevance:
    """Decides when each doubt of one stay matters. Every array has one element for each of the stay's rows."""

    def __init__(self, course: Course, stay: int) -> None:
        grid = course.grid
        self._course, self._stay = course, grid.stays[stay]
        self._rows = rows_of(grid, stay)
        self._time = grid.time[self._rows]
        self._no_rows = np.zeros(len(self._time), dtype=bool)
        self._child = bool(course.child[self._rows.start])
        self._doubts = [
            doubt
            for doubt in self._stay.chart.doubts
            if doubt.end >= self._stay.read_from and doubt.start <= self._stay.end
        ]
        self._newest: dict[str, Floats] = {}

    def weigh(self) -> list[tuple[Doubt, Bools]]:
        """Return each doubt that falls in the stay, with the rows at which it matters."""
        matters = {doubt: self._matters(doubt) for doubt in set(self._doubts)}
        return [(doubt, matters[doubt]) for doubt in self._doubts]

    def _matters(self, doubt: Doubt) -> Bools:
        """Return the rows at which the doubt matters as any of the concepts that it might be."""
        if not can_ever_matter(doubt):
            return self._no_rows
        rows = np.logical_or.reduce([self._rows_if_it_were(concept, doubt) for concept in doubt.concepts])
        if doubt.reason == Reason.OTHER_PATIENT:  # probably someone else's, unless this patient looks ill too
            rows = rows & (np.maximum.accumulate(self._unwell) | (self._time >= self._first_culture_or_antibiotic))
        if doubt.unremarkable:  # it can hide nothing, though in a sick patient it may be the test that we ask for
            rows = rows & self._vulnerable
        if may_be_core_vitals(doubt.concepts):  # without them nothing can be assessed, whatever their values
            rows = rows | (self._until(doubt, DAY) & ~self._course.observed[self._rows])
        return np.asarray(rows & (self._time >= max(doubt.start, doubt.known)))

    def _rows_if_it_were(self, concept: str, doubt: Doubt) -> Bools:
        """Return the rows that the entry could change, supposing that it is of this concept."""
        match concept:
            case doubts.ANYTHING:
                return self._until(doubt, DAY) | self._could_be_infection(doubt)
            case doubts.MEASUREMENT:
                return (
                    self._until(doubt, PERFUSION_COUNTS_FOR)
                    | self._could_make_sepsis(doubt)
                    | self._could_make_shock(doubt)
                )
            case doubts.INFECTION:
                return self._could_be_infection(doubt)
            case doubts.ANTIBIOTIC:
                called_untreated = self._until(doubt, DAY) & self._unwell & ~self._treated
                return (self._could_be_infection(doubt) & self._culture_near(doubt)) | called_untreated
            case doubts.CULTURE | doubts.ENCOUNTER:
                return self._could_complete_suspicion(doubt)
            case doubts.VASOPRESSOR:
                running = self._until(doubt, 0) & (doubt.end > doubt.start)
                lately = self._until(doubt, SHOCK_OUTLASTS_VASOPRESSORS) & self._unwell
                return running | lately | self._could_make_sepsis(doubt)
        if concept in roles.ORGAN_SUPPORT:
            return self._could_make_sepsis(doubt) | (self._until(doubt, DAY) & self._may_be_infected)
        if concept in _CAN_MATTER and concept in MEASUREMENTS:
            return self._rows_if_measurement(concept, doubt)
        return self._no_rows

    def _rows_if_measurement(self, concept: str, doubt: Doubt) -> Bools:
        """Return the rows that an unread measurement could change, by each role that the concept has."""
        if self._charted_twice(concept, doubt):
            return self._no_rows
        current = ~self._superseded(concept, doubt)
        # A later value clears an alert, but a state that this one began would outlast it. An artefact began none.
        artefact = doubt.reason == Reason.IMPLAUSIBLE_VALUE and concept in roles.MONITORED
        lasting = current if artefact else ~self._no_rows
        rows = self._no_rows
        if concept in roles.PERFUSION:
            rows = rows | (current & self._until(doubt, PERFUSION_COUNTS_FOR))
        if concept == "lactate":
            rows = rows | self._could_make_shock(doubt)
        if concept in roles.ORGANS or (self._child and concept in roles.CHILD_ORGANS):
            rows = rows | (current & self._until(doubt, DAY) & self._may_be_infected)
            rows = rows | (lasting & self._could_make_sepsis(doubt, current))
            if self._child:  # Phoenix's shock is a cardiovascular point, with or without a vasopressor
                rows = rows | (lasting & self._until(doubt, DAY) & (self._state == State.SEPSIS))
        if concept == "neutrophils_percent":  # it matters only as a way to the count
            current = current & ~self._superseded("neutrophils", doubt)
        if concept in roles.WHITE_COUNTS:
            rows = rows | (current & self._until(doubt, DAY) & self._feverish & ~self._treated)
        if concept in roles.SIGNS:
            rows = rows | (current & self._until(doubt, DAY) & self._vulnerable & ~self._treated)
        return rows

    # The rows whose state an entry could have raised

    def _could_be_infection(self, doubt: Doubt) -> Bools:
        """Return the rows where one more suspicion of infection, at the doubt's time, would raise the state."""
        return self._infection_could_raise_state & (self._last_off_vasopressors <= doubt.end + PAIRING_WINDOW)

    def _could_complete_suspicion(self, doubt: Doubt) -> Bools:
        """Return the rows where an antibiotic near the doubt lacks its culture, and treatment has not ended since."""
        courses = [_Span(use.time, use.until, use.known) for use in self._stay.chart.antibiotics]
        courses += self._spans_in_doubt(doubts.ANTIBIOTIC)
        paired = self._time >= _first_known_near(doubt, courses)
        if not paired.any():
            return paired
        covered = latest_known(self._time, ((course.known, course.end) for course in courses))
        return paired & self._infection_could_raise_state & (self._last_off_vasopressors <= covered + PAIRING_WINDOW)

    def _could_make_sepsis(self, doubt: Doubt, current: Bools | bool = False) -> Bools:
        """Return the rows of suspected infection that organ dysfunction at the doubt's time would make sepsis.

        An organ does not recover while it is not measured again, which is in the `current` rows.
        """
        suspected = self._state == State.SUSPECTED_INFECTION
        if not suspected.any():
            return suspected
        began = np.maximum.accumulate(np.where(suspected, -FOREVER, self._time))
        in_window = doubt.end >= self._course.episodes.times["suspected_at"][self._rows] - PAIRING_WINDOW
        recent = self._time <= np.maximum(doubt.end, began + HOUR) + SEPSIS_OUTLASTS_ITS_EVIDENCE
        return suspected & in_window & (recent | current)

    def _could_make_shock(self, doubt: Doubt) -> Bools:
        """Return the rows of sepsis that a raised lactate at the doubt's time would make septic shock."""
        on_vasopressors = self._last_off_vasopressors < self._time
        return (
            (self._state == State.SEPSIS)
            & on_vasopressors
            & (self._last_off_vasopressors <= doubt.end + PERFUSION_COUNTS_FOR)
        )

    # What else the chart says about the doubt

    def _until(self, doubt: Doubt, seconds_after: float) -> Bools:
        """Return the rows up to so long after the doubt's end."""
        return self._time <= doubt.end + seconds_after

    def _superseded(self, concept: str, doubt: Doubt) -> Bools:
        """Return the rows that know a good value from after the doubt, or at the bedside from just before it."""
        if doubt.reason == Reason.FUTURE_TIME and doubt.end < FOREVER:  # a wrong clock hides the newest values
            return self._no_rows
        if concept not in self._newest:
            self._newest[concept] = self._course.grid.held(concept).time[self._rows]
        slack = 0 if MEASUREMENTS[concept].laboratory else STANDS_IN_FOR
        newest = np.maximum.accumulate(filled(self._newest[concept], -FOREVER))
        return newest >= np.minimum(doubt.end, self._time) - slack

    def _charted_twice(self, concept: str, doubt: Doubt) -> bool:
        """Return True if a good value of the same moment was known as soon as the doubt was."""
        if doubt.start != doubt.end:
            return False
        charted = self._stay.chart.measurements
        first, stop = charted.concept.searchsorted([MEASUREMENTS[concept].index, MEASUREMENTS[concept].index + 1])
        low, high = first + charted.time[first:stop].searchsorted([doubt.start - SAME_READING, doubt.start + 1])
        return bool((charted.known[low:high] <= max(doubt.start, doubt.known)).any())

    def _culture_near(self, doubt: Doubt) -> Bools:
        """Return the rows that know of a culture near the doubt, or of an episode that an antibiotic would prolong."""
        cultures = [_Span(culture.time, culture.time, culture.known) for culture in self._stay.chart.cultures]
        cultures += self._spans_in_doubt(doubts.CULTURE)
        known = _first_known_near(doubt, cultures)
        return (self._time >= known) | np.maximum.accumulate(self._state > State.NO_SEPSIS)

    def _spans_in_doubt(self, concept: str) -> list[_Span]:
        """Return the span of each doubt that might be this concept."""
        return [
            _Span(doubt.start, doubt.end, max(doubt.start, doubt.known))
            for doubt in self._doubts
            if concept in doubt.concepts
        ]

    # How the patient is

    @cached_property
    def _state(self) -> Floats:
        return self._course.episodes.state[self._rows].astype(float)

    @cached_property
    def _dysfunction(self) -> Bools:
        points = sum(filled(organ[self._rows]) for organ in self._course.acute_points.values())
        return np.asarray(points >= LIMITS["sepsis"]["dysfunction_points"])

    @cached_property
    def _infection_could_raise_state(self) -> Bools:
        """Return the rows with no episode, and those whose episode may have missed earlier organ dysfunction."""
        missed = (self._state == State.SUSPECTED_INFECTION) & np.maximum.accumulate(self._dysfunction)
        return np.asarray((self._state == State.NO_SEPSIS) | missed)

    @cached_property
    def _last_off_vasopressors(self) -> Floats:
        """Return the last time that the patient was clear of vasopressors. No episode has ended since then."""
        clear = self._course.hours_off_vasopressors[self._rows] * HOUR >= SHOCK_OUTLASTS_VASOPRESSORS
        return np.maximum.accumulate(np.where(clear, self._time, -FOREVER))

    @cached_property
    def _may_be_infected(self) -> Bools:
        """Return the rows with a suspected infection, or with signs of one."""
        grid, rows = self._course.grid, self._rows
        temperature = grid.value("temperature")[rows]
        signs = self._course.bedside["sirs"][rows] >= LIMITS["positive_from"]["sirs"]
        signs |= self._feverish
        signs |= temperature < LIMITS["bundle"]["hypothermia_below_celsius"]
        return np.asarray(signs | (self._state > State.NO_SEPSIS))

    @cached_property
    def _feverish(self) -> Bools:
        return np.asarray(self._course.grid.value("temperature")[self._rows] >= LIMITS["bundle"]["fever_above_celsius"])

    @cached_property
    def _vulnerable(self) -> Bools:
        """Return the rows where a sign of infection would be enough for an alert."""
        grid, rows = self._course.grid, self._rows
        low_count = np.fmin(grid.value("neutrophils")[rows], grid.value("wbc")[rows]) < LOW_WHITE_COUNT
        return np.asarray(self._dysfunction | self._course.hypoperfusion[rows] | low_count)

    @cached_property
    def _unwell(self) -> Bools:
        return self._may_be_infected | self._vulnerable

    @cached_property
    def _first_culture_or_antibiotic(self) -> float:
        """Return when the stay's first culture or antibiotic was known."""
        chart, since = self._stay.chart, self._stay.read_from
        cultured = (culture.known for culture in chart.cultures if culture.time >= since)
        return min((*cultured, *(drug.known for drug in chart.antibiotics if drug.time >= since)), default=FOREVER)

    @cached_property
    def _treated(self) -> Bools:
        return self._course.facts.antibiotic_given[self._rows]


def _first_known_near(doubt: Doubt, spans: list[_Span]) -> float:
    """Return when the chart first showed a span close enough to pair with the doubt; inf if there is none."""
    earliest, latest = doubt.start - PAIRING_WINDOW, doubt.end + PAIRING_WINDOW
    return min((span.known for span in spans if span.start <= latest and span.end >= earliest), default=FOREVER)
