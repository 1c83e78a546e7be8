"""The bedside scores, from each row's held values: SIRS, qSOFA, MEWS and NEWS2.

The bands and their sources are in terminology/data/scores.toml. A score adds up the parts that were measured.
"""

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.clinical.organs import total
from app.clinical.oxygenation import AIR
from app.terminology.bands import SCORES

# The usual trigger of each.
POSITIVE_FROM = {"sirs": 2, "qsofa": 2, "mews": 4, "news2": 5}


def sirs(grid: Grid) -> Floats:
    met = {concept: bands(grid.value(concept)) for concept, bands in SCORES["sirs"].items() if concept != "bands"}
    breathing = np.fmax(met["respiratory_rate"], met["paco2"])
    white_cells = np.fmax(met["wbc"], SCORES["sirs"]["bands"](band_percent(grid)))
    return total([met["temperature"], met["heart_rate"], breathing, white_cells])


def qsofa(grid: Grid, gcs: Floats) -> Floats:
    return _sum("qsofa", grid, gcs=gcs)


def mews(grid: Grid, gcs: Floats) -> Floats:
    return _sum("mews", grid, gcs=gcs)


def news2(grid: Grid, gcs: Floats) -> Floats:
    return _sum("news2", grid, gcs=gcs, on_oxygen=on_oxygen(grid))


def on_oxygen(grid: Grid) -> Floats:
    """1 or 0 by the newer of FiO2 and flow, or NaN with neither."""
    fio2, flow = grid.held("fio2"), grid.held("oxygen_flow")
    above_air = fio2._replace(value=fio2.value - AIR)
    extra = above_air.unless(np.isnan(fio2.time) | (flow.time > fio2.time), flow).value
    return np.sign(np.maximum(extra, 0))


def band_percent(grid: Grid) -> Floats:
    percent, wbc = grid.value("bands"), grid.value("wbc")
    return np.where(np.isnan(percent), grid.value("bands_absolute") / np.where(wbc > 0, wbc, np.nan) * 100, percent)


def _sum(score: str, grid: Grid, **derived: Floats) -> Floats:
    return total(bands(derived[it] if it in derived else grid.value(it)) for it, bands in SCORES[score].items())
