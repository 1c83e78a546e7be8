"""The white cell differential."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid


def band_percent(grid: Grid) -> Floats:
    """Return band forms as a percentage of white cells, however they were reported."""
    percent, wbc = grid.value("bands"), grid.value("wbc")
    return np.where(np.isnan(percent), grid.value("bands_absolute") / np.where(wbc > 0, wbc, np.nan) * 100, percent)
