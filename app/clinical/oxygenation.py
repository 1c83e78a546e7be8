"""Oxygenation ratios. A value is only ever divided by the FiO2 of its own moment."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, pick
from app.chart.grid import Grid
from app.chart.series import Readings
from app.chart.time import HOUR
from app.clinical.definitions import DEFAULT, SofaRules

AIR = 21.0
FLAT_ABOVE = 97.0
AIRWAY_HOLDS = 4 * HOUR


class Ratios(NamedTuple):
    """Every ratio in each row's window, and the support that the patient was on at the time."""

    rows: int
    row: Ints
    readings: Readings
    invasive: Bools
    noninvasive: Bools
    fio2: Floats  # NaN where none was charted
    saturated: Bools  # an SpO2 on the flat of the dissociation curve, whose ratio says nothing

    def worst(self, points: Floats) -> tuple[Readings, Floats]:
        """Each row's ratio with the most points, and of those the lowest."""
        index = argmax_by(self.row, points - self.readings.value / 1e4, self.rows)
        return self.readings.at(index), pick(points, index)


def ratios(
    grid: Grid, concept: str, rules: SofaRules = DEFAULT.sofa, *, hours: float = 24, or_held: float = 0
) -> Ratios:
    """`pao2` or `spo2` over FiO2, or `pf_ratio` as it was charted."""
    series = grid.series(concept)
    event, row = grid.window(series, hours, or_held)
    value, time, known = series.readings.at(event)
    saturated = (value > FLAT_ABOVE) & (concept == "spo2")
    invasive, noninvasive = (
        grid.spans(kind).cover(series.stay, series.time)[event]
        for kind in ("invasive_ventilation", "noninvasive_ventilation")
    )
    airway = grid.beside(grid.series("artificial_airway"), series, event, row)
    invasive |= (airway.value == 2) & (time - airway.time <= AIRWAY_HOLDS)
    charted = grid.beside(grid.series("fio2"), series, event, row)
    fio2 = np.where(time - charted.time <= rules.fio2_hours * HOUR, charted.value, np.nan)
    if concept != "pf_ratio":
        # Air can only overstate the ratio, so it never invents dysfunction. On a ventilator it would hide it.
        on_air = np.isnan(fio2) & ~invasive & ~noninvasive & rules.assume_air
        value = np.round(value / np.where(on_air, AIR, fio2) * 100, 6)
        known = np.where(np.isnan(fio2), known, np.fmax(known, charted.known))
    return Ratios(len(grid), row, Readings(value, time, known), invasive, noninvasive, fio2, saturated)
