"""SAPS II (Le Gall et al. 1993), by the worst values of each row's last 24 h. The bands are in saps2.toml.

It adds up the items that were measured. The type of admission (6 points if medical, 8 for unscheduled surgery) is
not in a Chart and never counts. Chronic disease comes from discharge codes, so this is a comparator and no live score.
"""

from dataclasses import replace

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.clinical.course import Course
from app.clinical.diagnoses import coded
from app.clinical.intake_output import daily_urine
from app.clinical.oxygenation import ratios
from app.clinical.tables.points import total
from app.terminology.bands import Bands
from app.terminology.catalog import read_table

_TABLE = read_table("saps2.toml")
READINGS, DERIVED = ({item: Bands(bands) for item, bands in _TABLE[part].items()} for part in ("readings", "derived"))


def saps2(course: Course) -> Floats:
    """Score every row by SAPS II."""
    return total(*saps2_items(course).values())


def saps2_items(course: Course) -> dict[str, Floats]:
    """Return the points by item; NaN where it is unmeasured."""
    grid = course.grid
    chronic = [np.where(coded(grid, group), points, 0) for group, points in _TABLE["chronic_disease"].items()]
    return {concept: _worst(grid, concept) for concept in READINGS} | {
        "age": DERIVED["age"](grid.age_years),
        "oxygenation": _oxygenation(course),
        "urine": DERIVED["urine_24h"](np.fmin(daily_urine(grid).value, grid.value("urine_24h"))),
        "gcs": DERIVED["gcs"](course.gcs.lowest(course.gcs.total).value),
        "chronic_disease": np.max(chronic, axis=0).astype(float),
    }


def _worst(grid: Grid, concept: str) -> Floats:
    series, bands = grid.series(concept), READINGS[concept]
    return np.fmax(bands(grid.lowest(series, 24).value), bands(grid.highest(series, 24).value))


def _oxygenation(course: Course) -> Floats:
    """Score the worst PaO2/FiO2. Only a ventilated patient earns points."""
    gases = ratios(course.grid, "pao2", replace(course.definition.sofa, organ_support=False))
    points = DERIVED["pf_ratio_ventilated"](gases.readings.value)
    return gases.worst(np.where(gases.support.invasive | gases.support.noninvasive, points, np.minimum(points, 0)))[1]
