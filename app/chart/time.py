"""Time is a float of seconds since 1970 UTC, so that it fits in arrays and an open end is infinity."""

import math
from datetime import UTC, datetime, timedelta

MINUTE = 60.0
HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365.25 * DAY
FOREVER = math.inf

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time: float) -> datetime:
    return _EPOCH + timedelta(seconds=float(time))


def iso(time: float) -> str:
    """As 2027-01-02T05:00:00Z."""
    return to_datetime(time).isoformat(timespec="seconds").replace("+00:00", "Z")


def next_whole_hour(time: float) -> float:
    return math.ceil(time / HOUR) * HOUR
