"""When an alert is raised, left alone, replaced and closed. The poller, the hooks and replay all take this one step.

An alert is raised for a need that no alert has covered lately. Whether the last one was acknowledged plays no part in
that, so answering never brings more alerts, and ignoring one never hides the next.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from app.alerts.limits import Limits
from app.alerts.needs import Need, Severity, led_by, severity_of
from app.alerts.news import may_interrupt, news_among, not_sepsis_has_lapsed, still_remembered
from app.alerts.policy import Message, Policy, message_for
from app.alerts.situation import Situation
from app.alerts.state import ActiveAlert, AlertState, Told
from app.chart.time import HOUR

NO_ALERTS = AlertState()
_WITHDRAWALS_IN_A_ROW = 3  # how many earlier states are kept to go back to


class Change(Enum):
    """What becomes of the patient's alert."""

    NONE = auto()
    RAISE = auto()  # a new alert, in place of any that stands
    RESOLVE = auto()
    RETURN = auto()  # a need that it covered is back, and the resolved alert stands again
    WITHDRAW = auto()  # the data that raised it has been corrected; the state is as before it, and is to be advanced


class Transition(NamedTuple):
    """One step of the life cycle."""

    change: Change
    state: AlertState
    message: Message | None = None  # of the alert that is raised


def advance(
    state: AlertState, situation: Situation, policy: Policy, look_back: Callable[[float], Situation] | None = None
) -> Transition:
    """Take in a new situation. `look_back` judges an earlier moment again, from the chart as it is now."""
    last, now, limits = state.last_alert, situation.time, policy.limits
    if state.judgements.comfort_care_at is not None and not situation.deceased:
        return Transition(Change.NONE, replace(state, updated_at=now))
    if situation.deceased or situation.comfort_care:
        return _forgotten(state, now) if last else Transition(Change.NONE, state)
    needs = [need for need in policy.needs(situation, state.severity) if policy.alerts_for(need, situation)]
    if not needs and not last:
        return Transition(Change.NONE, state)
    if look_back and (before := _state_if_corrected(state.active, situation, needs, policy, look_back)):
        return Transition(Change.WITHDRAW, replace(before, judgements=state.judgements))

    told = still_remembered(state.told, needs, situation, limits)
    if not_sepsis_has_lapsed(state, needs, told, situation):
        state = replace(state, judgements=replace(state.judgements, not_sepsis_at=None))
    news = news_among(needs, state, told, situation, limits)
    if lead := next((need for need in news if may_interrupt(need, state.active, told, now, limits)), None):
        return _raised(state, situation, led_by(lead, needs), told, policy)
    if last is None:
        return Transition(Change.NONE, state)
    return _continued(state, last, situation, needs, told | {it: now for it in needs if it not in news}, policy)


def _raised(state: AlertState, situation: Situation, needs: list[Need], told: Told, policy: Policy) -> Transition:
    message, now = message_for(situation, needs, policy), situation.time
    assert message
    alert = ActiveAlert(
        need=needs[0],
        level=message.level,
        raised_at=now,
        severity=severity_of(situation),
        before=_trimmed(state, _WITHDRAWALS_IN_A_ROW),
    )
    asked = [*needs, Need.LACTATE] if situation.signs.lactate is None else needs  # every card asks for a missing one
    state = replace(state, last_alert=alert, told=told | dict.fromkeys(asked, now), updated_at=now)
    return Transition(Change.RAISE, state, message)


def _continued(
    state: AlertState, alert: ActiveAlert, situation: Situation, needs: list[Need], told: Told, policy: Policy
) -> Transition:
    """Carry the last alert on: it stands while it is needed, and is remembered for as long as what it told."""
    now, change = situation.time, Change.NONE
    blind = situation.incomplete and not alert.resolved  # what we cannot see has not got better
    if not (told or needs or blind):
        return _forgotten(state, now)
    if needs:
        message = message_for(situation, needs, policy)
        assert message
        alert = replace(alert, level=max(message.level, alert.level) if blind else message.level)
        if alert.resolved:
            change, alert = Change.RETURN, replace(alert, resolved=False, returned=True)
    elif not (alert.resolved or blind) and now - max(told.values()) >= policy.limits.resolves_hours * HOUR:
        change, alert = Change.RESOLVE, replace(alert, resolved=True)
    alert = replace(alert, severity=_rebased(alert.severity, situation, policy.limits))
    return Transition(change, replace(state, last_alert=alert, told=told, updated_at=now))


def _forgotten(state: AlertState, now: float) -> Transition:
    change = Change.RESOLVE if state.active else Change.NONE
    return Transition(change, AlertState(judgements=replace(state.judgements, not_sepsis_at=None), updated_at=now))


def _state_if_corrected(
    alert: ActiveAlert | None,
    situation: Situation,
    needs: list[Need],
    policy: Policy,
    look_back: Callable[[float], Situation],
) -> AlertState | None:
    """Return the state from before the alert if, on the chart as it is now, it would never have been raised."""
    if alert is None or alert.before is None or alert.need in needs or situation.incomplete:
        return None
    then = look_back(alert.raised_at)
    return None if then.incomplete or alert.need in policy.needs(then, alert.before.severity) else alert.before


def _rebased(severity: Severity, situation: Situation, limits: Limits) -> Severity:
    """Periodically lower the reference severity to whatever has improved, so that a relapse counts as worsening."""
    if severity.dose is None:  # it was unknown at the alert
        severity = severity._replace(dose=situation.signs.vasopressor_dose)
    if situation.incomplete or situation.time - severity.time < limits.rebase_hours * HOUR:
        return severity

    def best(choose: Callable[..., float | None], *values: float | None) -> float | None:
        return choose((value for value in values if value is not None), default=None)

    now = severity_of(situation)
    return Severity(
        now.time,
        best(min, severity.score, now.score),
        best(min, severity.lactate, now.lactate),
        best(max, severity.map, now.map),
        best(min, severity.dose, now.dose),
    )


def _trimmed(state: AlertState, depth: int) -> AlertState | None:
    if depth == 0:
        return None
    if state.last_alert is None or state.last_alert.before is None:
        return state
    return replace(state, last_alert=replace(state.last_alert, before=_trimmed(state.last_alert.before, depth - 1)))
