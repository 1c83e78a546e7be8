"""What a bedside score is, and how most of them are added up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.chart.series import Readings
from app.clinical.limits import LIMITS
from app.clinical.tables.points import total
from app.terminology.bands import SCORES


@dataclass(frozen=True)
class BedsideScore:
    """A score such as NEWS2. Its functions return a number for each row of the grid, or NaN where it is unmeasured."""

    name: str  # its key in an assessment's `scores`, and its column in a timeline
    label: str  # what a clinician calls it
    adult: Callable[[Grid, Readings], Floats]  # also given each row's latest usable GCS
    child: Callable[[Grid], Floats] | None = None  # without this, a child gets no value

    @property
    def positive_from(self) -> float | None:
        """Return the score's usual trigger, from limits.toml. Models are compared with each score that has one."""
        return LIMITS["positive_from"].get(self.name)


def add_up(name: str, grid: Grid, gcs: Readings, **derived: Floats) -> Floats:
    """Add the measured items of a table in scores.toml.

    An item is a concept, or else one of `derived`. A table with both `gcs` and `avpu` counts the newer of the two.
    """
    table, values = SCORES[name], derived | {"gcs": gcs.value}
    points = {item: bands(values[item] if item in values else grid.value(item)) for item, bands in table.items()}
    if "gcs" in points and "avpu" in points:
        avpu_is_newer = np.isnan(gcs.value) | (grid.held("avpu").time > gcs.time)
        points["gcs"] = np.where(avpu_is_newer, points.pop("avpu"), points["gcs"])
    return total(*points.values())
