"""The life cycle for a live assessment, which may arrive late, see only part of the chart, or follow a correction.

Nothing here reads or writes: the ledger stores what `review` returns, and a card needs only `decide`.
"""

from typing import NamedTuple, Protocol

from msgspec.structs import replace

from app.alerts.lifecycle import NO_ALERTS, Change, Transition, advance
from app.alerts.needs import WORSENING, Need, led_by
from app.alerts.policy import DEFAULT_POLICY, Message, Policy, message_for
from app.alerts.situation import Situation, situation_of
from app.alerts.state import AlertState
from app.alerts.suppression import STOPPED_BY_NOT_SEPSIS
from app.assessment.assessment import Assessment
from app.chart.time import HOUR, MINUTE

OVERTAKEN_WITHIN = 10 * MINUTE  # an assessment further behind the last one than this means that the clock stepped back


class Reassess(Protocol):
    """Assesses the same chart again."""

    def __call__(self, at: float, /, *, confirmed_at: float | None = None) -> Assessment:
        """Return the assessment at this time, given when a clinician confirmed infection."""


class Review(NamedTuple):
    """What an assessment does to a patient's alerts."""

    assessment: Assessment  # with clinicians' judgements applied
    state: AlertState
    transitions: list[Transition]  # in order, without those that change nothing
    left: bool = False  # the active alert belongs to an admission that is over


def review(
    state: AlertState, assessment: Assessment, reassess: Reassess, policy: Policy, *, may_close: bool = True
) -> Review:
    """Return what an assessment does to the patient's alerts.

    Without `may_close`, or if a later assessment has already been taken in, it can raise an alert but not end one.
    """
    now = assessment.time.timestamp()
    seconds_behind = (state.updated_at or now) - now
    may_close = may_close and seconds_behind <= 0
    if may_close and assessment.admitted_at is None and not (assessment.read_failed or assessment.deceased):
        return Review(assessment, state, [], left=True)  # the state is kept, in case the admission reappears
    left = (may_close or assessment.encounter_id is not None) and is_of_an_earlier_admission(state, assessment)
    if left:
        state = NO_ALERTS

    confirmed_at = state.judgements.infection_confirmed_at

    def assessed_at(time: float) -> Assessment:
        return reassess(time) if confirmed_at is None else reassess(time, confirmed_at=confirmed_at)

    def look_back(time: float) -> Situation:
        return situation_of(assessed_at(time))

    if confirmed_at is not None:
        assessment = assessed_at(now)
    situation = situation_of(assessment)
    if state.judgements.comfort_care_at is not None:
        assessment = replace(assessment, comfort_care=True)
    if not may_close:
        situation = situation._replace(incomplete=True)

    transitions = [advance(state, situation, policy, look_back)]
    while transitions[-1].change == Change.WITHDRAW:
        transitions.append(advance(transitions[-1].state, situation, policy, look_back))
    last = transitions[-1]
    escalates = bool(last.message and state.active and last.message.level > state.active.level)
    overtaken = 0 < seconds_behind < OVERTAKEN_WITHIN
    if (overtaken and not escalates) or (last.change == Change.RESOLVE and not may_close):
        return Review(assessment, state, [], left)
    return Review(assessment, last.state, [step for step in transitions if step.change != Change.NONE], left)


def is_of_an_earlier_admission(state: AlertState, assessment: Assessment) -> bool:
    """Return True if the patient has been admitted anew since the state last changed."""
    if state.updated_at is None or assessment.admitted_at is None or assessment.read_failed:
        return False
    return assessment.admitted_at.timestamp() > state.updated_at


def decide(assessment: Assessment, state: AlertState = NO_ALERTS, policy: Policy = DEFAULT_POLICY) -> Message | None:
    """Return what the patient's card is to say, given a state that has taken in this assessment, or none at all."""
    situation, active, limits = situation_of(assessment), state.active, policy.limits
    if state.judgements.comfort_care_at is not None:
        situation = situation._replace(comfort_care=True)
    needs = policy.needs(situation, state.severity)
    not_sepsis = state.judgements.not_sepsis_at is not None
    if not_sepsis:
        needs = [need for need in needs if need not in STOPPED_BY_NOT_SEPSIS]
    if active and active.need in WORSENING:
        # Raising the alert moved the severity that worsening is measured from, so look from the one before.
        recent = situation.time - active.raised_at < limits.spacing_hours * HOUR
        if recent and active.need in policy.needs(situation, active.before.severity if active.before else None):
            needs = led_by(active.need, needs)
    elif active and active.need in needs and Need.SHOCK not in needs:
        needs = led_by(active.need, needs)
    interrupting = [need for need in needs if policy.alerts_for(need, situation)]
    message = message_for(situation, interrupting + [need for need in needs if need not in interrupting], policy)
    if message and needs and not interrupting:
        message = message._replace(indicator="info")
    return message and message._replace(not_sepsis=not_sepsis)


def is_answered(assessment: Assessment, message: Message, state: AlertState, policy: Policy) -> bool:
    """Return True if someone has dealt with the active alert, and it covered all that this message asks for."""
    if not message.needs or state.active is None or not state.active.is_quiet(assessment.time.timestamp()):
        return False
    situation = situation_of(assessment)
    return all(need in state.notified for need in message.needs if policy.alerts_for(need, situation))
