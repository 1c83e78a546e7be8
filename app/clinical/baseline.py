"""The SOFA points that a patient has when well, from earlier results and long-term dialysis.

Too high a baseline would hide sepsis, so every choice errs low: the best result of the year, and never worse than
the organ has been in this admission. A result much worse than usual is acute dysfunction, whatever its band.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.chart.time import DAY, FOREVER
from app.clinical.admission import diagnosed, rows_of
from app.clinical.limits import LIMITS
from app.clinical.organs import OrganScore
from app.terminology.bands import Bands
from app.terminology.catalog import MEASUREMENTS

_LIMITS = LIMITS["baseline"]
_DYSFUNCTION_POINTS = LIMITS["sepsis"]["dysfunction_points"]
_ORGAN_OF = {"creatinine": "renal", "bilirubin": "liver", "platelets": "coagulation"}
_LOW_IS_WORSE = ("platelets",)


class UsualResult(NamedTuple):
    """The best of a patient's earlier results."""

    concept: str
    value: float
    time: float


def chronic_baseline(grid: Grid, score: OrganScore, table: dict[str, Bands]) -> dict[str, Floats]:
    """Return the baseline points by row, for each organ that has some in any stay."""
    baseline: dict[str, Floats] = {}
    for index, stay in enumerate(grid.stays):
        rows = rows_of(grid, index)
        for result in abnormal_when_well(stay, table):
            organ = _ORGAN_OF[result.concept]
            points = score.organs[organ].points[rows]
            usual = np.fmin(table[result.concept](result.value), np.fmin.accumulate(points))
            # The bands are too wide to show it at the top of the table: creatinine 5 and 9 both score 4.
            failing = _much_worse(grid.value(result.concept)[rows], result)
            usual = np.where(failing, np.clip(points - _DYSFUNCTION_POINTS, 0, usual), usual)
            baseline.setdefault(organ, np.zeros(len(grid)))[rows] = usual
        if (since := on_long_term_dialysis_from(stay)) < FOREVER:
            renal = baseline.setdefault("renal", np.zeros(len(grid)))[rows]
            renal[grid.time[rows] >= since] = table["dialysis"](1)
    return baseline


def _much_worse(values: Floats, usual: UsualResult) -> Bools:
    limit = usual.value * _LIMITS["much_worse_at_times_usual"][usual.concept]
    return np.asarray(values <= limit if usual.concept in _LOW_IS_WORSE else values >= limit)


def on_long_term_dialysis_from(stay: Stay) -> float:
    """Return when the chart first showed that the patient depends on dialysis; inf if it does not."""
    sessions = (
        care.start for care in stay.chart.treatments if care.concept == "long_term_dialysis" and care.start <= stay.end
    )
    recent = (start for start in sessions if start >= stay.read_from)
    return min([*(diagnosis.known for diagnosis in diagnosed(stay, "long_term_dialysis")), *recent], default=FOREVER)


def abnormal_when_well(stay: Stay, table: dict[str, Bands]) -> Iterator[UsualResult]:
    """Yield the labs that would have scored even at their best in the year before admission."""
    charted = stay.chart.measurements
    (earlier,) = (charted.time < stay.read_from).nonzero()
    if not len(earlier):
        return
    in_the_year = charted.time[earlier] >= stay.admitted - _LIMITS["furthest_days"] * DAY
    earlier = earlier[in_the_year & (charted.known[earlier] <= stay.admitted)]
    for concept in _ORGAN_OF:
        results = earlier[charted.concept[earlier] == MEASUREMENTS[concept].index]
        if not len(results):
            continue
        values = charted.value[results]
        best = results[values.argmax() if concept in _LOW_IS_WORSE else values.argmin()]
        if table[concept](charted.value[best]) > 0 and _is_chronic(stay, charted.time[results]):
            yield UsualResult(concept, float(charted.value[best]), float(charted.time[best]))


def _is_chronic(stay: Stay, times: Floats) -> bool:
    """Return True if results at these times cannot all belong to this illness, or to one short earlier one."""
    settled = times[times <= stay.admitted - _LIMITS["nearest_days"] * DAY]
    if not len(settled):
        return False
    in_hospital = np.zeros(len(settled), dtype=bool)
    for encounter in stay.chart.encounters:
        if encounter.end < stay.admitted:
            in_hospital |= (settled >= encounter.start - DAY) & (settled <= encounter.end)
    return not in_hospital.all() or bool(np.ptp(settled) >= _LIMITS["inpatient_results_span_days"] * DAY)
