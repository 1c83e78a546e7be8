"""Urine out, fluids in, and the dose of an infusion."""

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, filled, pick
from app.chart.grid import Grid
from app.chart.series import Readings, Series, Spans
from app.chart.time import HOUR, MINUTE
from app.terminology.catalog import DRUGS, FLUIDS


def daily_urine(grid: Grid, fewest_entries: int = 3) -> Readings:
    """mL a day, up to each row's last entry. Uncharted is not anuric: the entries must cover 22 to 30 h."""
    urine = grid.series("urine")
    last = grid.hold(urine, 24)
    if not len(urine):
        return last
    event, row = grid.window(urine, 24 + 30 + 1)
    time = urine.time[event]
    counted = time >= last.time[row] - 23 * HOUR
    volume = np.bincount(row[counted], urine.value[event[counted]], minlength=len(grid))
    entries = np.bincount(row[counted], minlength=len(grid))

    # An entry holds what was passed since the one before it; a stay's first entry, an hour's worth.
    before = pick(time, argmax_by(row, np.where(counted, np.nan, time), len(grid)))
    first = pick(time, argmax_by(row, -time, len(grid)))
    hours = (last.time - np.where(np.isnan(before), first - HOUR, before)) / HOUR
    usable = (hours >= 22) & (hours <= 30) & (entries >= fewest_entries) & (volume >= 0)
    return last._replace(value=np.round(volume * 24 / np.where(usable, hours, np.nan), 3))


def lowest_of_day(grid: Grid, readings: Readings) -> Readings:
    """The lowest that any row of the last 24 h showed."""
    shown = Series(grid.stay, readings.time, grid.time, readings.value)
    return grid.lowest(shown.where(~np.isnan(readings.value)), 24)


def urine_volume(grid: Grid, hours: float) -> Floats:
    urine = grid.series("urine")
    event, row = grid.window(urine, hours)
    return np.bincount(row, urine.value[event], minlength=len(grid)).astype(float)


def fluid_volume(grid: Grid, hours: float, rows: Ints | None = None) -> Floats:
    """mL of crystalloid and colloid recorded in the last so many hours. A running bag counts by its rate."""
    fluids = grid.spans(*FLUIDS)
    span, row = grid.overlap(fluids, hours, rows)
    now = grid.time[row]
    ran = np.minimum(fluids.end[span], now) - np.maximum(fluids.start[span], now - hours * HOUR)
    volume = fluids.bolus_ml[span] + fluids.rate[span] * ran / MINUTE
    volumes = np.bincount(row, volume, minlength=len(grid)).astype(float)
    return volumes if rows is None else volumes[rows]


def fluid_resuscitated(grid: Grid) -> Bools:
    """Liu et al.'s rule: in the past hour over 30 mL/kg in or 0.5 mL/kg out, or a CVP over 8."""
    weight = grid.value("weight")
    return (fluid_volume(grid, 1) > 30 * weight) | (urine_volume(grid, 1) > 0.5 * weight) | (grid.value("cvp") > 8)


def highest_dose(grid: Grid, drug: str, spans: Spans, hours: float, decimals: int = 3) -> Readings:
    """Each row's highest dose in the drug's own unit; NaN if unknown, since no weight is ever assumed.

    The reading's time is when that infusion last ran, and it is known from when it began.
    """
    span, row = grid.overlap(spans, hours)
    dose, weight = spans.rate[span], grid.value("weight")[row]
    if DRUGS[drug].rate_unit == "ug/kg/min":
        dose = np.where(spans.per_kg[span], dose, dose / weight)
    else:
        dose = np.where(spans.per_kg[span], dose * weight, dose)
    dose = np.where(dose <= DRUGS[drug].max_rate, np.round(dose, decimals), np.nan)
    running = Readings(dose, np.minimum(spans.end[span], grid.time[row]), spans.start[span])
    return running.at(argmax_by(row, filled(dose, -1), len(grid)))
