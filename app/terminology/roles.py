"""What each concept can decide, from `data/doubts.toml`."""

from typing import Any

from app.terminology.catalog import read_table

_TABLE: dict[str, Any] = read_table("doubts.toml")

ORGANS = frozenset(_TABLE["organs"])
ORGAN_SUPPORT = frozenset(_TABLE["organ_support"])
CHILD_ORGANS = frozenset(_TABLE["child_organs"])
PERFUSION = frozenset(_TABLE["perfusion"])
SIGNS = frozenset(_TABLE["signs"])
WHITE_COUNTS = frozenset(_TABLE["white_counts"])
MONITORED = frozenset(_TABLE["monitored"])
ARTERIAL_ONLY = frozenset(_TABLE["arterial_only"])
PRESSURES = frozenset(_TABLE["pressures"])
UNREMARKABLE: dict[str, list[float]] = _TABLE["unremarkable"]
WORSE_WHEN_LOW = frozenset(_TABLE["worse_when_low"])
WORSE_WHEN_HIGH = frozenset(_TABLE["worse_when_high"])

# The measurements that can decide a state or an alert, the most telling first.
_DECIDING_ROLES = ("perfusion", "organs", "child_organs", "signs", "white_counts")
DECISIVE = tuple(dict.fromkeys(name for role in _DECIDING_ROLES for name in _TABLE[role]))
