"""How many of the four SIRS criteria are met (Bone et al. 1992). A child's criteria go by age."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.chart.series import Readings
from app.clinical import pediatric_sirs
from app.clinical.bedside.score import BedsideScore
from app.clinical.differential import band_percent
from app.clinical.tables.points import total
from app.terminology.bands import SCORES


def _criteria_met(grid: Grid, _gcs: Readings) -> Floats:
    table = SCORES["sirs"]
    met = {concept: bands(grid.value(concept)) for concept, bands in table.items() if concept != "bands"}
    breathing = np.fmax(met["respiratory_rate"], met["paco2"])
    white_cells = np.fmax(met["wbc"], table["bands"](band_percent(grid)))
    return total(met["temperature"], met["heart_rate"], breathing, white_cells)


SIRS = BedsideScore("sirs", "SIRS", _criteria_met, child=pediatric_sirs.count)
