"""SIRS by age (Goldstein et al. 2005): two of four criteria, one of them temperature or white cells."""

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.clinical.differential import band_percent
from app.clinical.tables.points import total
from app.terminology.bands import SCORES

POINTS = SCORES["pediatric_sirs"]


def criteria(grid: Grid) -> dict[str, Floats]:
    """Return each criterion: 1 where met, 0 where not, NaN where unmeasured."""
    met = {
        concept: POINTS[concept](grid.value(concept), grid.age_years * 12)
        for concept in ("temperature", "heart_rate", "respiratory_rate", "wbc")
    }
    return {
        "temperature": met["temperature"],
        "heart_rate": met["heart_rate"],
        "breathing": np.where(grid.running("invasive_ventilation"), 1, met["respiratory_rate"]),
        "white_cells": np.fmax(met["wbc"], POINTS["bands"](band_percent(grid))),
    }


def count(grid: Grid) -> Floats:
    """Count the criteria that are met."""
    return total(*criteria(grid).values())


def met(grid: Grid) -> Bools:
    """Return True where the child has SIRS."""
    each = criteria(grid)
    return (total(*each.values()) >= 2) & ((each["temperature"] == 1) | (each["white_cells"] == 1))
