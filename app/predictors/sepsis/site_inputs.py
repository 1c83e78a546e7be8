"""The sepsis model's inputs that a hospital's own chart has, and the public training records lack.

A model uses those that varied among its training patients. Cultures and antibiotics define the label, and are never
inputs.
"""

import numpy as np

from app.chart.arrays import Floats, filled
from app.chart.time import HOUR
from app.clinical.consciousness import consciousness
from app.predictors.results import NORMAL, NORMAL_URINE, urine_rate
from app.predictors.sepsis.readings import FLOAT32, LOOK_BACK_HOURS, WINDOW_ROWS, HeldReadings, SepsisInput
from app.terminology.catalog import VASOPRESSORS

_MEASURED = ("crp", "procalcitonin", "bands", "inr", "oxygen_flow")
_URINE_HOURS = (6, 12)
# Each input is the hours since that care last ran. It may raise or lower the risk: ventilation after surgery, for
# example, is no sign of sepsis.
CARE = {
    "ventilated": ("invasive_ventilation",),
    "non-invasive respiratory support": ("noninvasive_ventilation", "high_flow_oxygen"),
    "vasopressors": VASOPRESSORS,
    "recent surgery": ("surgery", "cardiac_surgery"),
}

COLUMNS = [
    *(SepsisInput(concept, summary, 1) for concept in _MEASURED for summary in ("latest", "change")),
    *(SepsisInput("gcs", summary, -1) for summary in ("latest", "min", "change")),
    *(SepsisInput("urine", f"rate over {hours} h", -1) for hours in _URINE_HOURS),
    *(SepsisInput(care, "hours since") for care in CARE),
]


def features(held: HeldReadings) -> Floats:
    """Compute these inputs, with shape (len(COLUMNS), len(grid))."""
    grid = held.grid
    columns = []
    for concept in _MEASURED:
        recent = grid.history(np.fmax(grid.value(concept), NORMAL[concept].value), WINDOW_ROWS)
        columns += [recent[0], recent[0] - recent[-1]]
    gcs = filled(grid.history(consciousness(grid, "motor").latest.value, WINDOW_ROWS), NORMAL["gcs"].value)
    columns += [gcs[0], gcs.min(axis=0), gcs[0] - gcs[-1]]
    columns += [np.fmin(urine_rate(grid, hours), NORMAL_URINE) for hours in _URINE_HOURS]
    for concepts in CARE.values():
        last = grid.spans(*concepts).last_running(grid.stay, grid.time)
        columns.append(np.minimum((grid.time - last) / HOUR, LOOK_BACK_HOURS))
    return np.array(columns, dtype=FLOAT32)
