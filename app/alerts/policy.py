"""Which one message a patient gets, and whether it interrupts.

A state is a label, and an alert is a need: sepsis that is treated and on track is `info`, from its first hour.
`critical` is for shock criteria met, never for a prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from app.alerts.limits import DEFAULT_LIMITS, Limits
from app.alerts.needs import FOR_ANTIBIOTICS, SEPTIC, TESTS, WORSENING, Need, Severity, needs_of
from app.alerts.situation import Situation
from app.predictors.card import Grade

Indicator = Literal["info", "warning", "critical"]


class Topic(StrEnum):
    """What a card is about. An EHR remembers an override by topic, so dismissing one never hides another."""

    SEPTIC_SHOCK = "septicshock"
    WORSENING = "worsening"
    SEPSIS_ON_VASOPRESSORS = "sepsisonvasopressors"
    SEPSIS = "sepsis"
    POSSIBLE_SEPSIS = "possiblesepsis"
    HYPOPERFUSION = "hypoperfusion"
    RISK = "risk"
    CANNOT_ASSESS = "cannotassess"
    OUT_OF_SCOPE = "outofscope"
    SUSPECTED_INFECTION = "suspectedinfection"
    STALE = "stalevitals"
    COMFORT_CARE = "comfortcare"


# How ill each topic says that the patient is, at the least. The other topics are never an alert.
LEVELS = {
    Topic.RISK: 1,
    Topic.HYPOPERFUSION: 2,
    Topic.WORSENING: 2,
    Topic.SEPSIS: 3,
    Topic.POSSIBLE_SEPSIS: 3,
    Topic.SEPSIS_ON_VASOPRESSORS: 4,
    Topic.SEPTIC_SHOCK: 5,
}


@dataclass(frozen=True)
class Policy:
    """What a site, a unit or a replay may choose."""

    limits: Limits = DEFAULT_LIMITS
    demo: bool = False  # the patients are simulated, so a model trained on simulated patients may alert
    topics: frozenset[Topic] = frozenset(LEVELS)  # those that interrupt. Septic shock always does

    def trusts(self, grade: Grade) -> bool:
        """Return True if a model of this grade may raise alerts and be shown on cards."""
        return self.demo or grade != "simulated"

    def needs(self, situation: Situation, last_alert: Severity | None = None) -> list[Need]:
        """Return the patient's needs, the most urgent first. An untrusted model's prediction is not one."""
        if situation.alerting_grade and not self.trusts(situation.alerting_grade):
            situation = situation._replace(alerting_grade=None)
        return needs_of(situation, self.limits, last_alert)

    def alerts_for(self, need: Need, situation: Situation) -> bool:
        """Return True if this need's topic is one that interrupts."""
        return need == Need.SHOCK or _topic_of(need, situation) in self.topics


DEFAULT_POLICY = Policy()


class Message(NamedTuple):
    """What a card is to say."""

    topic: Topic
    indicator: Indicator
    needs: tuple[Need, ...] = ()  # the one that leads comes first
    level: int = 0  # how ill the patient is: from 1, raised risk, to 5, shock
    policy: Policy = DEFAULT_POLICY  # that the needs were judged by
    not_sepsis: bool = False  # a clinician has said so, and the bundle asks for nothing


def message_for(situation: Situation, needs: Sequence[Need], policy: Policy) -> Message | None:
    """Return the message for a patient with these needs, led by the first, or None if there is nothing to say."""
    if situation.deceased:
        return None
    message = _request(situation, needs, policy) if needs else _information(situation, policy)
    return Message(Topic.COMFORT_CARE, "info", policy=policy) if message and situation.comfort_care else message


def _request(situation: Situation, needs: Sequence[Need], policy: Policy) -> Message:
    """Return the message that asks for action."""
    topics = [_topic_of(need, situation) for need in needs]
    level = max(LEVELS[Topic.SEPSIS] if situation.state in SEPTIC else 0, *(LEVELS[topic] for topic in topics))
    return Message(topics[0], "critical" if Need.SHOCK in needs else "warning", tuple(needs), level, policy)


def _topic_of(need: Need, situation: Situation) -> Topic:
    septic = situation.state in SEPTIC
    if need in WORSENING:
        return Topic.WORSENING
    if situation.state == "septic-shock":
        return Topic.SEPTIC_SHOCK
    if septic and situation.signs.on_vasopressor:
        return Topic.SEPSIS_ON_VASOPRESSORS
    if need in FOR_ANTIBIOTICS or need in TESTS:
        return Topic.SEPSIS if septic else Topic.POSSIBLE_SEPSIS
    return Topic.RISK if need == Need.RISK else Topic.HYPOPERFUSION


def _information(situation: Situation, policy: Policy) -> Message | None:
    """Return the message that informs without interrupting, if there is one.

    A chart that could not be read gets a warning but raises no alert: it is the feed that needs attention.
    """
    indicator: Indicator = "warning" if situation.feed_fault else "info"
    if situation.state in SEPTIC:
        return Message(Topic.SEPSIS, indicator, level=LEVELS[Topic.SEPSIS], policy=policy)
    if situation.state == "cannot-assess" or situation.incomplete:
        return Message(Topic.CANNOT_ASSESS, indicator, policy=policy)
    if situation.signs.out_of_scope:
        return Message(Topic.OUT_OF_SCOPE, "info", policy=policy)
    if situation.state == "suspected-infection":
        return Message(Topic.SUSPECTED_INFECTION, "info", policy=policy)
    if (situation.signs.vitals_age_hours or 0) > policy.limits.stale_vitals_hours:
        return Message(Topic.STALE, "info", policy=policy)
    return None
