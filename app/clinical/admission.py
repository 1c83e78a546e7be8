"""What belongs to this admission, and what was known of it at each row."""

from collections.abc import Callable, Iterable

import numpy as np

from app.chart.arrays import Floats
from app.chart.chart import Culture, Diagnosis, Treatment
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.chart.time import FOREVER


def care_begins(stay: Stay) -> float:
    """Return the time from which care counts as this admission's: shortly before it, but after any earlier one."""
    discharges = (encounter.end for encounter in stay.chart.encounters if encounter.end < stay.admitted)
    return max(stay.read_from, max(discharges, default=-FOREVER))


def blood_cultures(stay: Stay) -> list[Culture]:
    """Return this admission's blood cultures, ordered or collected."""
    since = care_begins(stay)
    return [culture for culture in stay.chart.cultures if culture.kind == "blood_culture" and culture.time >= since]


def operations(stay: Stay, kinds: tuple[str, ...] = ("surgery", "cardiac_surgery", "delivery")) -> list[Treatment]:
    """Return this admission's operations and deliveries."""
    return [
        care for care in stay.chart.treatments if care.concept in kinds and stay.read_from <= care.start <= stay.end
    ]


def diagnosed(stay: Stay, group: str) -> list[Diagnosis]:
    """Return the diagnoses of a group that were on the chart by the stay's end and had not resolved before it."""
    return [
        diagnosis
        for diagnosis in stay.chart.diagnoses
        if group in diagnosis.groups and diagnosis.known <= stay.end and diagnosis.ended > stay.admitted
    ]


def diagnosed_in_admission(stay: Stay, group: str) -> list[float]:
    """Return when each diagnosis of a group was recorded, leaving out those of an earlier admission, however late."""
    found = diagnosed(stay, group)
    if not found:
        return []
    since = care_begins(stay)
    earlier = {encounter.id for encounter in stay.chart.encounters if encounter.end < stay.admitted}
    recorded = {diagnosis.known for diagnosis in found if diagnosis.encounter not in earlier}
    return sorted(time for time in recorded if time >= since)


def latest_known(times: Floats, events: Iterable[tuple[float, float]]) -> Floats:
    """Return, at each time, the highest value among the (known, value) events known by then; -inf before the first."""
    known, value = np.array(sorted([(-FOREVER, -FOREVER), *events])).T
    return np.maximum.accumulate(value)[known.searchsorted(times, side="right") - 1]


def latest_by_row(grid: Grid, events_of: Callable[[int], list[tuple[float, float]]]) -> Floats:
    """Apply `latest_known` to every row of a grid, given each stay's events by its index."""
    latest = np.full(len(grid), -FOREVER)
    for index in range(len(grid.stays)):
        if events := events_of(index):
            rows = rows_of(grid, index)
            latest[rows] = latest_known(grid.time[rows], events)
    return latest


def rows_of(grid: Grid, stay: int) -> slice:
    """Return the rows of the stay with this index."""
    return slice(int(grid.offsets[stay]), int(grid.offsets[stay + 1]))
