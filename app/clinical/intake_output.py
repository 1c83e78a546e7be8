"""Urine out, fluids in, and the dose of an infusion."""

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, filled, pick
from app.chart.grid import Grid
from app.chart.series import Readings, Series, Spans
from app.chart.time import HOUR, MINUTE
from app.clinical.limits import LIMITS
from app.terminology.catalog import DRUGS, FLUIDS, VASOPRESSORS

_URINE, _RESUSCITATED = LIMITS["urine"], LIMITS["liu_resuscitation"]


def daily_urine(grid: Grid, fewest_entries: int = 3) -> Readings:
    """Return mL a day, up to each row's last entry.

    It is NaN unless the entries cover 22 to 30 h, since urine that was not charted is not anuria.
    """
    return _urine_over(grid, 24, 24 - _URINE["day_may_be_short_by_hours"], fewest_entries)


def urine_rate(grid: Grid, hours: float) -> Readings:
    """Return mL/kg/h over at least so many hours, up to each row's last entry."""
    urine = _urine_over(grid, hours, hours, fewest_entries=2)
    return urine._replace(value=np.round(urine.value / hours / grid.value("weight"), 3))


def _urine_over(grid: Grid, hours: float, fewest_hours: float, fewest_entries: int) -> Readings:
    """Return the mL passed in so many hours, scaled from the time that the entries cover."""
    urine = grid.series("urine")
    last = grid.hold(urine, 24)
    if not len(urine):
        return last
    most_hours = hours + _URINE["may_be_long_by_hours"]
    event, row = grid.window(urine, 24 + most_hours + 1)
    time = urine.time[event]
    counted = time >= last.time[row] - (hours - 1) * HOUR
    counting = row[counted]
    volume = np.bincount(counting, urine.value[event[counted]], minlength=len(grid))
    entries = np.bincount(counting, minlength=len(grid))

    # An entry holds what was passed since the one before it; a stay's first entry, an hour's worth.
    before, first = np.full((2, len(grid)), np.nan)
    np.fmax.at(before, row, np.where(counted, np.nan, time))
    np.fmin.at(first, row, time)
    covered = (last.time - np.where(np.isnan(before), first - HOUR, before)) / HOUR
    usable = (covered >= fewest_hours) & (covered <= most_hours) & (entries >= fewest_entries) & (volume >= 0)
    return last._replace(value=np.round(volume * hours / np.where(usable, covered, np.nan), 3))


def lowest_of_day(grid: Grid, readings: Readings) -> Readings:
    """Return the lowest that any row of the last 24 h showed."""
    shown = Series(grid.stay, readings.time, grid.time, readings.value)
    return grid.lowest(shown.where(~np.isnan(readings.value)), 24)


def urine_volume(grid: Grid, hours: float) -> Floats:
    """Return the mL of urine recorded in the last so many hours."""
    urine = grid.series("urine")
    event, row = grid.window(urine, hours)
    return np.bincount(row, urine.value[event], minlength=len(grid)).astype(float)


def fluid_volume(grid: Grid, hours: float, rows: Ints | None = None) -> Floats:
    """Return the mL of crystalloid and colloid recorded in the last so many hours. A running bag counts by its rate."""
    fluids = grid.spans(*FLUIDS)
    span, row = grid.overlap(fluids, hours, rows)
    now = grid.time[row]
    ran = np.minimum(fluids.end[span], now) - np.maximum(fluids.start[span], now - hours * HOUR)
    volume = fluids.bolus_ml[span] + fluids.rate[span] * ran / MINUTE
    volumes = np.bincount(row, volume, minlength=len(grid)).astype(float)
    return volumes if rows is None else volumes[rows]


def fluid_resuscitated(grid: Grid) -> Bools:
    """Apply Liu et al.'s rule: enough fluid in or urine out in the past hour, or a high enough CVP."""
    weight = grid.value("weight")
    return (
        (fluid_volume(grid, 1) > _RESUSCITATED["fluid_ml_per_kg"] * weight)
        | (urine_volume(grid, 1) > _RESUSCITATED["urine_ml_per_kg"] * weight)
        | (grid.value("cvp") > _RESUSCITATED["cvp_mmhg"])
    )


def highest_dose(grid: Grid, drug: str, spans: Spans, hours: float, decimals: int = 3) -> Readings:
    """Return each row's highest dose in the drug's own unit; NaN if unknown, since no weight is ever assumed.

    The reading's time is when that infusion last ran, and it is known from when it began.
    """
    span, row = grid.overlap(spans, hours)
    dose = _dose(grid, drug, spans, span, row, decimals)
    running = Readings(dose, np.minimum(spans.end[span], grid.time[row]), spans.start[span])
    return running.at(argmax_by(row, filled(dose, -1), len(grid)))


def running_dose(grid: Grid, drug: str) -> Floats:
    """Return the dose that was set last among those running at each row; NaN if none runs or it is unknown."""
    spans = grid.spans(drug)
    span, row = grid.overlap(spans, 0)
    dose = _dose(grid, drug, spans, span, row)
    return pick(dose, argmax_by(row, np.where(np.isnan(dose), np.nan, spans.start[span]), len(grid)))


def _dose(grid: Grid, drug: str, spans: Spans, span: Ints, row: Ints, decimals: int = 3) -> Floats:
    """Return each span's dose in the drug's own unit, by its row's weight; NaN if it is unknown or implausible."""
    dose, weight = spans.rate[span], grid.value("weight")[row]
    if DRUGS[drug].rate_unit == "ug/kg/min":
        dose = np.where(spans.per_kg[span], dose, dose / weight)
    else:
        dose = np.where(spans.per_kg[span], dose * weight, dose)
    return np.where(dose <= DRUGS[drug].max_rate, np.round(dose, decimals), np.nan)


def norepinephrine_equivalent(grid: Grid) -> Floats:
    """Add up the running vasopressors in ug/kg/min of norepinephrine: 0 with none, NaN if no dose of them is known."""
    known = np.zeros(len(grid))
    for drug, factor in LIMITS["norepinephrine_equivalents"].items():
        if len(grid.spans(drug)):
            known += factor * filled(running_dose(grid, drug))
    return np.where((known == 0) & grid.running(*VASOPRESSORS), np.nan, known.round(3))


def treatment_in_last(grid: Grid, hours: float, concept: str) -> Readings:
    """Find a treatment that has no dose, such as dialysis. Its time is when it last ran; it is known from its start."""
    spans = grid.spans(concept)
    span, row = grid.overlap(spans, hours)
    last_ran = np.minimum(spans.end[span], grid.time[row])
    return Readings(np.full(len(span), np.nan), last_ran, spans.start[span]).at(argmax_by(row, last_ran, len(grid)))
