"""Charts and grids made directly, with no source. Times are hours since 1970, so that a whole hour is a grid row."""

import numpy as np

from app.chart.chart import Chart, Encounter, Measurements, Patient
from app.chart.grid import Grid
from app.chart.stays import Stay
from app.chart.time import HOUR
from app.terminology.catalog import MEASUREMENTS


def reading(concept, value, at, known=None):
    """Return one reading, which is known at once unless `known` is given."""
    return MEASUREMENTS[concept].index, at * HOUR, (at if known is None else known) * HOUR, value


def measurements(readings, **options):
    """Return readings as a chart holds them."""
    concept, time, known, value = np.array(readings, dtype=float).reshape(-1, 4).T
    return Measurements.of(concept.astype(np.int64), time, known, value, **options)


def chart_with(readings=(), **events):
    """Return a chart with these readings, and any other of its fields."""
    return Chart(Patient("p"), measurements=measurements(readings), **events)


def encounter(name, kind, start, end=np.inf, part_of=None):
    """Return an encounter, which is still open unless it has an end."""
    return Encounter(start * HOUR, end * HOUR, name, part_of or name, kind)


def stay_of(readings=(), admitted=0, end=6, **events):
    """Return a stay that begins at admission."""
    return Stay(chart_with(readings, **events), None, admitted * HOUR, admitted * HOUR, end * HOUR)


def grid_of(readings=(), **options):
    """Return the grid of one stay."""
    return Grid([stay_of(readings, **options)])


def listed(values):
    """Return an array as a list, with None for NaN so that it can be compared."""
    return [None if np.isnan(value) else value for value in values.tolist()]
