"""The Glasgow Coma Scale of a patient who may be intubated or sedated.

Taken literally, the verbal 1 of an intubated patient is coma; called normal, real coma is missed.
By default the motor score stands in, and an examination under sedation is not scored at all.
"""

from typing import Literal, NamedTuple

import numpy as np

from app.chart.arrays import Bools, Ints, argmax_by, filled
from app.chart.grid import Grid
from app.chart.series import Readings, Series
from app.chart.time import HOUR
from app.clinical.limits import LIMITS

PARTS_CARRY = LIMITS["consciousness"]["parts_carry_hours"] * HOUR
SEDATION_LINGERS = LIMITS["consciousness"]["sedation_lingers_hours"] * HOUR
TUBE_LINGERS = LIMITS["consciousness"]["tube_lingers_hours"] * HOUR
# For scores that need a total: one that earns the same SOFA points as each motor score, 1 to 6.
_TOTAL_FOR_MOTOR = (3, 3, 6, 10, 13, 15)


class Consciousness(NamedTuple):
    """Every examination of the last 24 h, as each row sees it."""

    row_count: int  # of the grid
    row: Ints  # the row that sees each examination; the arrays below line up with it
    total: Readings  # NaN where the motor score stands in, or there is no usable score
    motor: Readings  # NaN unless it stands in
    sedated: Bools

    def lowest(self, readings: Readings) -> Readings:
        """Return each row's lowest of `total` or of `motor`."""
        return readings.at(argmax_by(self.row, -readings.value, self.row_count))

    @property
    def latest(self) -> Readings:
        """Return each row's last usable GCS."""
        value = np.fmin(self.total.value, np.interp(self.motor.value, range(1, 7), _TOTAL_FOR_MOTOR))
        usable_at = np.where(np.isnan(value), np.nan, self.total.time)
        return self.total._replace(value=value).at(argmax_by(self.row, usable_at, self.row_count))

    @property
    def masked_by_sedation(self) -> Bools:
        """Return True where the latest examination went unscored because the patient was sedated."""
        latest = argmax_by(self.row, self.total.time, self.row_count)
        return np.append(self.sedated, False)[latest]  # -1, for a row with no examination, picks the False


def consciousness(grid: Grid, policy: Literal["motor", "normal", "as-charted"]) -> Consciousness:
    """Find each row's examinations, and apply the policy for a patient who cannot speak."""
    exams = _examinations(grid)
    exam, row = grid.window(exams, 24)
    time, known = exams.time[exam], exams.known[exam]
    if not len(exam):
        none = exams.readings.at(exam)
        return Consciousness(len(grid), row, none, none, np.zeros(0, dtype=bool))
    charted, eye, verbal, motor = (
        grid.beside(grid.charted(part), exams, exam, row) for part in ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor")
    )
    eyes, speech, movement = (
        np.where(time - part.time < PARTS_CARRY, part.value, np.nan) for part in (eye, verbal, motor)
    )
    stated = np.where(charted.time == time, charted.value, np.nan)

    airway = grid.beside(grid.series("artificial_airway"), exams, exam, row)
    last_ventilated = grid.spans("invasive_ventilation").last_running(exams.stay, exams.time)[exam]
    last_tube = np.fmax(last_ventilated, np.where(airway.value >= 1, airway.time, np.nan))
    speaks = (verbal.time == time) & (speech > 1)
    cannot_speak = (speech == 0) | ((time - last_tube <= TUBE_LINGERS) & ~speaks)

    motor_only, sedated = np.full(len(row), np.nan), np.zeros(len(row), dtype=bool)
    if policy == "motor":
        last_sedative = grid.spans("sedative").last_running(exams.stay, exams.time)[exam]
        sedated = cannot_speak & (time - last_sedative <= SEDATION_LINGERS)
        total = np.where(np.isnan(stated), eyes + speech + movement, stated)
        needs_motor_score = (cannot_speak | np.isnan(total)) & ~np.isnan(movement)
        motor_only = np.where(needs_motor_score & ~sedated, movement, np.nan)
        total = np.where(needs_motor_score | sedated, np.nan, total)
    else:
        # A part that is missing is taken to be normal.
        parts = filled(eyes, 4) + filled(np.maximum(speech, 1), 5) + filled(movement, 6)
        total = np.where(cannot_speak & (policy == "normal"), 15, np.where(np.isnan(stated), parts, stated))
    return Consciousness(len(grid), row, Readings(total, time, known), Readings(motor_only, time, known), sedated)


def _examinations(grid: Grid) -> Series:
    """Return the moments at which any part of the scale was charted."""
    every = grid.charted("gcs")
    for part in ("gcs_eye", "gcs_verbal", "gcs_motor"):
        every = every.merged(grid.charted(part))
    distinct = np.ones(len(every), dtype=bool)
    distinct[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in (every.stay, every.time, every.known)])
    return every.where(distinct)
