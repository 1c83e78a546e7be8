"""One alert an episode: when it is raised, left alone, raised again and closed. Pure: the ledger stores the result."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from app.alerts.policy import WORSENING, Alert, Topic
from app.assessment.assessment import Assessment
from app.chart.time import HOUR

# How ill each topic says the patient is. Other topics are no alert.
LEVELS = {
    Topic.RISK: 1,
    Topic.HYPOPERFUSION: 2,
    Topic.SEPSIS: 3,
    Topic.SEPSIS_ON_VASOPRESSORS: 4,
    Topic.SEPTIC_SHOCK: 5,
}
# How long a patient must stay under a level for reaching it again to be news. Shock has its own 4 h, and sepsis its 24.
EASES_AFTER = {1: 24 * HOUR, 2: 6 * HOUR, 3: 0.0, 4: 6 * HOUR, 5: 0.0}

COMFORT_CARE = "comfort-care"
NOT_MY_PATIENT = "not-my-patient"  # recorded, but it quiets nothing: the right person has yet to see the alert
OVERRIDE_REASONS = {
    "already-treating": "Aware, and already treating",
    "other-cause": "Not sepsis: there is another cause",
    "data-error": "A value is wrong",
    COMFORT_CARE: "Comfort care only",
    NOT_MY_PATIENT: "Not my patient",
}


class Standing(NamedTuple):
    """What matters about a patient's active alert."""

    level: int
    raised_at: float
    last_met: float  # when the patient was last at that level
    quiet: bool
    score: int  # these two are as the person who quieted it saw them, or the best since
    hypoperfusion: bool


class Change(Enum):
    NONE = auto()
    RAISE = auto()  # a new alert, in place of any active one
    HOLD = auto()  # the patient is still at its level
    EASE = auto()  # better, but not well: the same alert at a lower level
    RESOLVE = auto()
    WITHDRAW = auto()  # the data that raised it has been corrected


def level_of(alert: Alert | None) -> int:
    return LEVELS.get(alert.topic, 0) if alert else 0


def score_of(assessment: Assessment) -> int:
    return (assessment.score.total if assessment.score else None) or 0


def change(standing: Standing | None, it: Assessment, alert: Alert | None, level_at: Callable[[float], int]) -> Change:
    """`level_at` assesses an earlier moment again, from the chart as it is now."""
    level, interrupts = level_of(alert), alert is not None and alert.indicator != "info"
    if standing is None or level > standing.level:
        return Change.RAISE if level and (interrupts or standing) else Change.NONE
    if it.deceased or it.comfort_care:
        return Change.RESOLVE
    worse = score_of(it) >= standing.score + WORSENING or (it.hypoperfusion and not standing.hypoperfusion)
    if level and standing.quiet and worse:
        return Change.RAISE
    if level == standing.level:
        return Change.HOLD
    if it.cannot_assess:  # what we cannot see has not got better
        return Change.NONE
    if level_at(standing.raised_at) < standing.level:
        return Change.WITHDRAW
    if it.time.timestamp() - standing.last_met < EASES_AFTER[standing.level]:
        return Change.NONE
    return Change.EASE if level else Change.RESOLVE
