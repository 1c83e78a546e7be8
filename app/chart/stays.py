"""Which stretch of a chart is assessed: the stay, and the admission that it belongs to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from app.chart.arrays import Floats
from app.chart.chart import Chart, Encounter
from app.chart.time import DAY, FOREVER, HOUR, YEAR, next_whole_hour

TRANSFER = 6 * HOUR  # encounters this close are one admission, linked or not
LEAD_IN = 72 * HOUR  # what was drawn or given this long before admission still counts
LONGEST_ADMISSION = YEAR
LONGEST_EMERGENCY_VISIT = 7 * DAY  # one that was never closed does not join every later admission
LONGEST_OPEN_ADMISSION = 30 * DAY  # an admission left open for longer does not join the next one
# With no Encounter to go by, a stay is a period of charting with no gap longer than the first, cut to the second.
LONGEST_SILENCE = 7 * DAY
LONGEST_UNREGISTERED = 30 * DAY
BATCH_HOURS = 20_000  # a grid large enough to be quick, and small enough to be light
_READINGS_AS_COSTLY_AS_AN_HOUR = 50

_Part = TypeVar("_Part")


class Stay(NamedTuple):
    """The stretch of a chart that is assessed, from `start` to `end`, within one admission."""

    chart: Chart
    encounter_id: str | None
    admitted: float  # emergency care included
    start: float
    end: float
    unit: str = ""

    @property
    def read_from(self) -> float:
        """Return the time from which entries matter to this stay, which is before the admission."""
        return self.admitted - LEAD_IN


def stay_at(chart: Chart, at: float) -> Stay | None:
    """Return the stay that the patient is in at this moment, cut off there, or None."""
    begun = [encounter for encounter in chart.encounters if encounter.start <= at]
    admissions = _admissions(begun)
    latest = admissions[-1] if admissions else []
    if current := [encounter for encounter in latest if at <= _end(encounter)]:
        admitted = max(latest[0].start, at - LONGEST_ADMISSION)
        if icu := [encounter for encounter in current if encounter.kind == "icu"]:
            return Stay(chart, icu[-1].id, admitted, max(icu[-1].start, admitted), at, icu[-1].unit)
        return Stay(chart, _main_encounter(latest).id, admitted, admitted, at)

    # With no encounter under way, recent charting is the only sign of a stay.
    discharged = max(map(_end, begun), default=-FOREVER)
    charted = chart.measurements
    times = charted.time[(charted.known <= at) & (charted.time > max(discharged, at - LONGEST_UNREGISTERED))]
    periods = list(_charting_periods(times))
    if not periods:
        return None
    first, last = periods[-1]
    if at - last > LONGEST_SILENCE:
        return None
    if latest and first <= discharged + TRANSFER and all(encounter.kind == "emergency" for encounter in latest):
        first = latest[0].start  # still being charted, so waiting for a bed that is not yet registered
    return Stay(chart, None, first, first, at)


def earliest_relevant(chart: Chart, at: float) -> float:
    """Return how far back the chart must be read for an assessment at `at`, going by its encounters."""
    stay = stay_at(chart, at)
    return stay.read_from if stay else at - LONGEST_UNREGISTERED - LEAD_IN


def all_stays(chart: Chart) -> list[Stay]:
    """Return a stay for each ICU encounter, and for each admission without one.

    A stay that is still open runs to the whole hour after its last event, so that an hourly row includes that event.
    """
    if not chart.encounters:
        return [
            Stay(chart, None, first, first, next_whole_hour(last))
            for first, last in _charting_periods(chart.measurements.time)
        ]

    last_known = chart.measurements.known.max(initial=chart.encounters[-1].start)
    last_event = next_whole_hour(max([last_known, *(treatment.start for treatment in chart.treatments)]))
    stays = []
    admissions = _admissions(chart.encounters)
    just_before_next = [*(admission[0].start - 1 for admission in admissions[1:]), FOREVER]
    for admission, readmitted in zip(admissions, just_before_next, strict=True):
        admitted = admission[0].start
        icu_stays = [encounter for encounter in admission if encounter.kind == "icu"]
        entire = _main_encounter(admission)._replace(start=admitted, end=max(map(_end, admission)))
        for encounter in icu_stays or [entire]:
            end = last_event if encounter.end == FOREVER else encounter.end
            end = min(end, readmitted, admitted + LONGEST_ADMISSION)
            if end >= encounter.start:
                stays.append(Stay(chart, encounter.id, admitted, encounter.start, end, encounter.unit))
    return stays


def batches(charts: Iterable[Chart], hours: float = BATCH_HOURS) -> Iterator[list[Stay]]:
    """Yield every stay, in batches of about this many hours."""
    return batches_of(charts, all_stays, lambda stay: stay, hours)


def batches_of(
    charts: Iterable[Chart], split: Callable[[Chart], Iterable[_Part]], stay_of: Callable[[_Part], Stay], hours: float
) -> Iterator[list[_Part]]:
    """Split each chart into parts, and yield them in batches of about this many hours. A chart is in one batch."""
    batch: list[_Part] = []
    size = 0.0
    for chart in charts:
        for part in split(chart):
            batch.append(part)
            stay = stay_of(part)
            size += (stay.end - stay.admitted) / HOUR + len(chart.measurements.time) / _READINGS_AS_COSTLY_AS_AN_HOUR
        if size >= hours:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _end(encounter: Encounter) -> float:
    """Return when an encounter ended. An emergency visit that was never closed is given an end."""
    if encounter.kind == "emergency" and encounter.end == FOREVER:
        return encounter.start + LONGEST_EMERGENCY_VISIT
    return encounter.end


def _admissions(encounters: Sequence[Encounter]) -> list[list[Encounter]]:
    """Group encounters into admissions. Only earlier ones are looked at, so a later one never moves a start."""
    admissions: list[list[Encounter]] = []
    for encounter in encounters:
        earlier = admissions[-1] if admissions else []
        if any(_continues(encounter, other) for other in earlier):
            earlier.append(encounter)
        else:
            admissions.append([encounter])
    return admissions


def _continues(encounter: Encounter, earlier: Encounter) -> bool:
    """Return True if an encounter belongs to the same admission as an earlier one."""
    if encounter.admission == earlier.admission:
        return True
    long_after = encounter.start > earlier.start + LONGEST_OPEN_ADMISSION
    never_closed = earlier.end == FOREVER and encounter.kind != "icu" and long_after
    return not never_closed and encounter.start <= _end(earlier) + TRANSFER


def _main_encounter(admission: Sequence[Encounter]) -> Encounter:
    """Return the encounter that stands for the whole admission."""
    return min(admission, key=lambda encounter: (encounter.id != encounter.admission, encounter.kind != "ward"))


def _charting_periods(times: Floats) -> Iterator[tuple[float, float]]:
    """Yield the first and last time of each period of charting that has no long silence."""
    times = np.sort(times)
    for run in np.split(times, np.flatnonzero(np.diff(times) > LONGEST_SILENCE) + 1):
        if len(run):
            yield float(run[0]), float(run[-1])
