"""The steps of the Surviving Sepsis bundle, each judged against the clock that clocks.py has started.

Care given shortly before that clock counts, in the emergency department or on a ward too. When a new clock starts,
a step that was still undone keeps its old deadline.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.series import Readings
from app.chart.time import FOREVER, HOUR, MINUTE
from app.clinical.admission import blood_cultures, care_begins
from app.clinical.antimicrobials import Antimicrobials, suits_failing_circulation
from app.clinical.clocks import BundleClock, PatientCondition
from app.clinical.definitions import BundleRules
from app.clinical.facts import CareFacts
from app.clinical.intake_output import fluid_volume
from app.clinical.limits import LIMITS
from app.clinical.shock import LACTATE_HIGH, LACTATE_RAISED, LOW_MAP

TimedStep = Literal["lactate", "cultures", "antibiotics", "repeat-lactate"]
StepName = Literal["lactate", "cultures", "antibiotics", "fluids", "repeat-lactate", "map"]
Status = Literal["done", "due", "overdue", "lapsed", "not-indicated", "not-found"]
# "by-order" is for a source that has no doses, where the order has to stand for one.
Note = Literal["", "ordered", "after-antibiotics", "ordered-after-antibiotics", "by-order"]

TIMED_STEPS: tuple[TimedStep, ...] = get_args(TimedStep)
_LIMITS = LIMITS["bundle"]
LAPSES_AFTER = _LIMITS["lapses_after_hours"] * HOUR
EARLY_CARE = _LIMITS["early_care_hours"] * HOUR
EARLY_DOSES = _LIMITS["early_dose_hours"] * HOUR
EARLY_CULTURES = _LIMITS["early_culture_hours"] * HOUR


class Step(NamedTuple):
    """One step of the bundle, as it stands at one moment."""

    name: StepName
    status: Status
    time: float | None = None  # when it was done, or is or was due
    value: float | None = None  # the lactate, the MAP, or the mL recorded
    note: Note = ""


class Completion(NamedTuple):
    """Something that completes a step."""

    time: float
    known: float
    value: float | None = None
    note: Note = ""


class _StepProgress(NamedTuple):
    """One timed step, at each row of a clock."""

    deadline: Floats  # NaN if it is done or not indicated
    lapsed: Bools


class BundleProgress:
    """The bundle of every row of a grid."""

    def __init__(
        self,
        grid: Grid,
        clocks: list[BundleClock],
        antimicrobials: list[Antimicrobials],
        facts: CareFacts,
        condition: PatientCondition,
        rules: BundleRules,
    ) -> None:
        self._grid, self._clocks, self._antimicrobials = grid, clocks, antimicrobials
        self._facts, self._condition, self._rules = facts, condition, rules
        self._due_at: dict[TimedStep, Floats] = {}
        self._completions: dict[tuple[TimedStep, int], list[Completion]] = {}

    def due_at(self, step: TimedStep) -> Floats:
        """Return the deadline at each row where the step is outstanding, and NaN at the others."""
        if step not in self._due_at:
            due = self._due_at[step] = np.full(len(self._grid), np.nan)
            for clock in self._clocks:
                if progress := self._progress(step, clock):
                    due[clock.rows] = np.where(progress.lapsed | self._in_chart_gap(clock), np.nan, progress.deadline)
        return self._due_at[step]

    def began_at(self, row: int) -> float:
        """Return the time from which the bundle of a septic row is counted."""
        return self._clock_at(row).shown_from

    def steps(self, row: int) -> list[Step]:
        """Describe each step at a septic row."""
        clock, now = self._clock_at(row), float(self._grid.time[row])
        lactate, cultures, antibiotics, repeat = (self._describe(step, clock, row) for step in TIMED_STEPS)
        if self._condition.child[row]:  # a child's volumes and pressures go by age, and are the team's call
            return [lactate, cultures, antibiotics, repeat]
        since = clock.start.happened - EARLY_CARE
        pressures, lactates = (self._readings(concept, clock, known_by=now) for concept in ("map", "lactate"))
        supported = self._condition.hours_off_vasopressors[row] <= (now - since) / HOUR
        hypotensive = bool(supported or (pressures.value < LOW_MAP).any())
        hypoperfused = hypotensive or (lactates.value >= LACTATE_HIGH).any()
        fluids = self._fluids(clock, row, since) if hypoperfused else Step("fluids", "not-indicated")
        pressure = _pressure_step(pressures, hypotensive, clock, now, self._rules)
        return [lactate, cultures, antibiotics, fluids, repeat, pressure]

    def _clock_at(self, row: int) -> BundleClock:
        return next(clock for clock in reversed(self._clocks) if clock.rows.start <= row < clock.rows.stop)

    # The timed steps

    def _progress(self, step: TimedStep, clock: BundleClock) -> _StepProgress | None:
        """Return the step at each of the clock's rows, or None if it is undone at none of them."""
        if (deadline := self._deadlines(step, clock)) is None:
            return None
        before = self._progress(step, clock.previous) if clock.previous else None
        if before and not before.lapsed[-1]:
            deadline = np.where(np.isnan(deadline), np.nan, np.fmin(deadline, before.deadline[-1]))
        return _StepProgress(deadline, self._lapsed(step, clock, deadline))

    def _deadlines(self, step: TimedStep, clock: BundleClock) -> Floats | None:
        """Return the deadline at each of the clock's rows where the step is undone, or None if there is no such row."""
        times = self._grid.time[clock.rows]
        due = clock.start.knowable + self._rules.due_within_hours * HOUR
        needed_from = -FOREVER
        if step == "repeat-lactate":
            if (raised := self._first_raised_lactate(clock)) is None:
                return None
            due, needed_from = max(raised.time + self._rules.repeat_lactate_within_hours * HOUR, due), raised.known
        done_from = min((completion.known for completion in self._completions_of(step, clock)), default=FOREVER)
        if done_from <= times[0]:
            return None
        return np.where((times >= needed_from) & (times < done_from), due, np.nan)

    def _lapsed(self, step: TimedStep, clock: BundleClock, due: Floats) -> Bools:
        """Return the rows where a step is no longer asked for: after a day, or once antibiotics were decided against.

        Antibiotics themselves never lapse while the patient looks unwell.
        """
        rows = clock.rows
        times, stable = self._grid.time[rows], ~self._condition.unwell[rows]
        stale = times > np.fmax(due, clock.start.knowable) + LAPSES_AFTER
        if step == "antibiotics":
            stale = np.logical_or.accumulate(stale & stable)
        since = clock.start.knowable - EARLY_DOSES
        orders = (use for use in self._antimicrobials[clock.stay].effective if not use.given and use.time >= since)
        was_ordered = times >= min((order.known for order in orders), default=FOREVER)
        withdrawn = (
            was_ordered & ~self._facts.antibiotic_ordered[rows] & (self._facts.last_effective_dose[rows] < since)
        )
        return (stale | (withdrawn & stable)) & ~np.isnan(due)

    def _in_chart_gap(self, clock: BundleClock) -> Bools:
        """Return True where part of the chart never arrived, so that nothing can be called undone."""
        times = self._grid.time[clock.rows]
        in_gap = np.zeros(len(times), dtype=bool)
        for gap in self._grid.stays[clock.stay].chart.gaps:
            in_gap |= (times >= gap.start) & (times <= gap.end)
        return in_gap

    def _completions_of(self, step: TimedStep, clock: BundleClock) -> list[Completion]:
        """Return everything that would complete the step under this clock, in time order."""
        key = step, clock.rows.start
        if key not in self._completions:
            self._completions[key] = self._find_completions(step, clock)
        return self._completions[key]

    def _find_completions(self, step: TimedStep, clock: BundleClock) -> list[Completion]:
        started = clock.start.knowable
        if step == "lactate":
            lactates = self._readings("lactate", clock)
            return list(map(Completion, lactates.time.tolist(), lactates.known.tolist(), lactates.value.tolist()))
        if step == "repeat-lactate":
            raised = self._first_raised_lactate(clock)
            return [
                completion
                for completion in self._completions_of("lactate", clock)
                if raised and completion.time > raised.time
            ]
        if step == "cultures":
            cultures = sorted(blood_cultures(self._grid.stays[clock.stay]))
            recent = (culture for culture in cultures if culture.time >= started - EARLY_CULTURES)
            return [Completion(culture.time, culture.known) for culture in recent if culture.collected]
        failing = clock.in_shock or self._condition.circulation_failing[clock.rows.start]
        return [
            Completion(dose.time, dose.known, note="" if dose.given else "by-order")
            for dose in self._antimicrobials[clock.stay].effective_doses
            if dose.time >= started - EARLY_DOSES and (not failing or suits_failing_circulation(dose))
        ]

    def _first_raised_lactate(self, clock: BundleClock) -> Completion | None:
        """Return the first raised lactate to be known, of those drawn during the resuscitation."""
        raised = (
            lactate for lactate in self._completions_of("lactate", clock) if (lactate.value or 0) > LACTATE_RAISED
        )
        in_time = (lactate for lactate in raised if lactate.time <= clock.start.knowable + LAPSES_AFTER)
        return min(in_time, key=lambda lactate: lactate.known, default=None)

    def _readings(self, concept: str, clock: BundleClock, known_by: float = FOREVER) -> Readings:
        """Return the stay's readings since shortly before the onset, in time order."""
        series = self._grid.series(concept)
        own = slice(*series.stay.searchsorted([clock.stay, clock.stay + 1]))
        since = max(clock.start.happened - EARLY_CARE, care_begins(self._grid.stays[clock.stay]))
        wanted = (series.time[own] >= since) & (series.known[own] <= known_by)
        return Readings(series.value[own][wanted], series.time[own][wanted], series.known[own][wanted])

    # One row, in full

    def _describe(self, step: TimedStep, clock: BundleClock, row: int) -> Step:
        now, place = float(self._grid.time[row]), row - clock.rows.start
        if done := self._done(step, clock, now):
            return done
        progress = self._progress(step, clock)
        if not progress or np.isnan(deadline := float(progress.deadline[place])):
            return Step(step, "not-indicated")
        if self._in_chart_gap(clock)[place]:
            return Step(step, "not-found")
        status: Status = "overdue" if now > deadline else "due"
        if progress.lapsed[place]:
            status = "lapsed"
        return Step(step, status, deadline, note=self._order_note(step, clock, row))

    def _done(self, step: TimedStep, clock: BundleClock, now: float) -> Step | None:
        """Describe the step if the chart showed it done by now."""
        completions = [completion for completion in self._completions_of(step, clock) if completion.known <= now]
        raised = self._first_raised_lactate(clock) if step == "repeat-lactate" else None
        if not completions or (raised and raised.known > now):
            return None
        completion = completions[0]
        if step == "cultures" and self._follows_a_dose(clock, completion.time, now):
            completion = completion._replace(note="after-antibiotics")
        return Step(step, "done", completion.time, completion.value, completion.note)

    def _order_note(self, step: TimedStep, clock: BundleClock, row: int) -> Note:
        """Return the note that says whether an undone step has been ordered."""
        now = float(self._grid.time[row])
        if step == "antibiotics":
            return "ordered" if self._facts.antibiotic_ordered[row] else ""
        ordered = float(self._facts.blood_culture_at[row]) if step == "cultures" else -FOREVER
        if ordered < clock.start.knowable - EARLY_CULTURES:
            return ""
        return "ordered-after-antibiotics" if self._follows_a_dose(clock, ordered, now) else "ordered"

    def _follows_a_dose(self, clock: BundleClock, time: float, now: float) -> bool:
        """Return True if a dose came in the day before, and by more than charting alone would explain."""
        latest = time - _LIMITS["charting_slack_minutes"] * MINUTE
        doses = self._antimicrobials[clock.stay].effective_doses
        return any(dose.given and dose.known <= now and time - EARLY_DOSES <= dose.time < latest for dose in doses)

    def _fluids(self, clock: BundleClock, row: int, since: float) -> Step:
        """Describe the fluid step. It is never due: much goes uncharted, and a card must not prompt a second bolus."""
        grid, ends = self._grid, clock.start.knowable + _LIMITS["fluids_count_for_hours"] * HOUR
        last = min(row, clock.rows.start + int(grid.time[clock.rows].searchsorted(ends)))
        volume = float(fluid_volume(grid, (grid.time[last] - since) / HOUR, np.array([last]))[0])
        enough = volume >= self._rules.fluid_ml_per_kg * grid.value("weight")[row]
        return Step("fluids", "done" if enough else "not-found", value=round(volume))


def _pressure_step(pressures: Readings, hypotensive: bool, clock: BundleClock, now: float, rules: BundleRules) -> Step:
    """Describe the step of restoring the mean pressure, which is due from when the latest low spell began."""
    if not len(pressures.time):
        return Step("map", "not-found")
    time, value = float(pressures.time[-1]), float(pressures.value[-1])
    if value >= LOW_MAP:
        return Step("map", "done", time, value) if hypotensive else Step("map", "not-indicated")
    last_normal = np.flatnonzero(pressures.value >= LOW_MAP).max(initial=-1)
    low_since = pressures.time[last_normal + 1]
    deadline = max(float(low_since), clock.shown_from) + rules.due_within_hours * HOUR
    return Step("map", "overdue" if now > deadline else "due", deadline, value)
