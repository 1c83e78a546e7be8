"""What a replay finds: one record for each alert, and one for each stay. Times are seconds since 1970 UTC."""

from typing import Literal

from msgspec import Struct

from app.alerts.needs import Need
from app.alerts.policy import Indicator, Topic
from app.assessment.assessment import StateName


class ReplayedAlert(Struct, kw_only=True):
    """An alert that would have been raised."""

    patient_id: str
    encounter_id: str | None  # of the stay that it fell in, or else led up to
    time: float
    topic: Topic
    indicator: Indicator
    reason: Need
    other_reasons: tuple[Need, ...]
    level: int
    state: StateName
    setting: Literal["emergency", "ward", "icu", "unknown"]
    unit: str
    before_antibiotics: bool  # none that treats sepsis had been given recently, and none was on order
    hours_to_antibiotics: float | None = None  # for such an alert, until the admission's next order or dose
    hours_standing: int = 0  # for how long it was active
    returns: int = 0  # how often it was resolved and then became active again
    closed_at: float | None = None  # for the last time
    closed_as: Literal["superseded", "resolved", "left"] | None = None


class ReplayedStay(Struct, kw_only=True):
    """An ICU stay, or an admission without one, with the hours of the admission that are counted under it.

    Those are the hours since the admission or the stay before, and for the last stay also those up to discharge.
    """

    patient_id: str
    encounter_id: str | None
    unit: str
    admitted_at: float
    start: float
    end: float
    hours: int  # that were assessed
    icu_hours: int
    cannot_assess_hours: int
    alerts: int
    icu_alerts: int
    first_alert_at: float | None
    first_antibiotic_at: float | None
    sepsis_at: float | None  # the first hour in which that was the state
    shock_at: float | None
    died: bool  # by the end of those hours


class Replay(Struct):
    """The alerts and stays of some patients."""

    alerts: list[ReplayedAlert] = []
    stays: list[ReplayedStay] = []

    def extend(self, other: "Replay") -> None:
        """Append the records of more patients."""
        self.alerts += other.alerts
        self.stays += other.stays
