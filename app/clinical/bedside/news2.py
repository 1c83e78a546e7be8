"""The National Early Warning Score 2 (Royal College of Physicians 2017)."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.chart.series import Readings
from app.clinical.bedside.score import BedsideScore, add_up
from app.clinical.oxygenation import AIR


def _points(grid: Grid, gcs: Readings) -> Floats:
    return add_up("news2", grid, gcs, on_oxygen=_on_oxygen(grid))


def _on_oxygen(grid: Grid) -> Floats:
    """Return 1 or 0 by the newest of FiO2, flow and device, or NaN with none of them."""
    fio2 = grid.held("fio2")
    above_air, time = fio2.value - AIR, fio2.time
    for other in map(grid.held, ("oxygen_flow", "oxygen_device")):
        newer = np.isnan(time) | (other.time > time)
        above_air, time = np.where(newer, other.value, above_air), np.fmax(time, other.time)
    return np.sign(np.maximum(above_air, 0))


NEWS2 = BedsideScore("news2", "NEWS2", _points)
