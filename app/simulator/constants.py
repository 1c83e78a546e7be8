"""The simulator's tables of constants, and its unit of time: whole minutes since the patient reached the hospital."""

import tomllib
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

HOUR = 60
DAY = 24 * HOUR

Minutes = NDArray[np.int64]


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((files("app.simulator") / "tables" / f"{name}.toml").read_text(encoding="utf-8"))


FITTED = _table("fitted")
CHILDREN = _table("children")
ILLNESS = _table("illness")
CODES = _table("codes")
