"""The groups that reports divide patients into."""

import math

from app.chart.chart import Encounter

TRAITS = ("age", "sex", "race", "unit")
NOT_RECORDED, POOLED = "not recorded", "smaller groups together"
SMALLEST_GROUP = 10  # a smaller group's figures would be noise, and might identify someone
AGES_UNDER = {"under 1": 1, "1 to 11": 12, "12 to 17": 18, "18 to 44": 45, "45 to 64": 65, "65 to 79": 80}
OLDEST = "80 and over"
_UNNAMED_UNITS = {"emergency": "Emergency department", "ward": "Wards", "icu": "Intensive care"}


def age_band(years: float) -> str:
    """Return the name of the band that an age falls in."""
    if math.isnan(years):
        return NOT_RECORDED
    # Rounded, since an age of exactly 45 may come back from a birth date as 44.999.
    return next((name for name, under in AGES_UNDER.items() if round(years, 6) < under), OLDEST)


def unit_name(place: Encounter | None) -> str:
    """Return the name of a unit, or its kind if the source gives it none."""
    return (place.unit or _UNNAMED_UNITS[place.kind]) if place else NOT_RECORDED
