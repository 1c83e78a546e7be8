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
from app.alerts.policy import Message, Policy, message_for
from app.alerts.situation import Situation
from app.alerts.state import ActiveAlert, AlertState, Notified
from app.alerts.suppression import may_interrupt, new_needs, not_sepsis_has_lapsed, still_remembered
from app.chart.time import HOUR

NO_ALERTS = AlertState()
_WITHDRAWALS_IN_A_ROW = 3  # how many earlier states are kept to go back to


class Change(Enum):
    """What becomes of the patient's alert."""

    NONE = auto()
    RAISE = auto()  # a new alert, in place of any active one
    RESOLVE = auto()
    RETURN = auto()  # a need that it covered is back, and the resolved alert is active again
    WITHDRAW = auto()  # the data that raised it has been corrected; the state is as before it, and is to be advanced


class Transition(NamedTuple):
    """One step of the life cycle."""

    change: Change
    state: AlertState
    message: Message | None = None  # of the alert that is raised


def advance(
    state: AlertState, situation: Situation, policy: Policy, look_back: Callable[[float], Situation] | None = None
) -> Transition:
    """Return the next step of the life cycle.

    `look_back` judges an earlier moment again, from the chart as it is now.
    """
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

    notified = still_remembered(state.notified, needs, situation, limits)
    if not_sepsis_has_lapsed(state, needs, notified, situation):
        state = replace(state, judgements=replace(state.judgements, not_sepsis_at=None))
    new = new_needs(needs, state, notified, situation, limits)
    if lead := next((need for need in new if may_interrupt(need, state.active, notified, now, limits)), None):
        return _raised(state, situation, led_by(lead, needs), notified, policy)
    if last is None:
        return Transition(Change.NONE, state)
    notified |= {need: now for need in needs if need not in new}
    return _continued(state, last, situation, needs, notified, policy)


def _raised(
    state: AlertState, situation: Situation, needs: list[Need], notified: Notified, policy: Policy
) -> Transition:
    message, now = message_for(situation, needs, policy), situation.time
    assert message
    alert = ActiveAlert(
        need=needs[0],
        level=message.level,
        raised_at=now,
        severity=severity_of(situation),
        before=_trimmed(state, _WITHDRAWALS_IN_A_ROW),
    )
    # Every card asks for a lactate if there is no recent one.
    covered = [*needs, Need.LACTATE] if situation.signs.lactate is None else needs
    state = replace(state, last_alert=alert, notified=notified | dict.fromkeys(covered, now), updated_at=now)
    return Transition(Change.RAISE, state, message)


def _continued(
    state: AlertState, alert: ActiveAlert, situation: Situation, needs: list[Need], notified: Notified, policy: Policy
) -> Transition:
    """Carry the last alert on: it is active while there is a need, and remembered while any need of it is."""
    now, change = situation.time, Change.NONE
    held_open = situation.incomplete and not alert.resolved  # missing data is no sign of recovery
    if not (notified or needs or held_open):
        return _forgotten(state, now)
    if needs:
        message = message_for(situation, needs, policy)
        assert message
        alert = replace(alert, level=max(message.level, alert.level) if held_open else message.level)
        if alert.resolved:
            change, alert = Change.RETURN, replace(alert, resolved=False, returned=True)
    elif not (alert.resolved or held_open) and now - max(notified.values()) >= policy.limits.resolves_hours * HOUR:
        change, alert = Change.RESOLVE, replace(alert, resolved=True)
    alert = replace(alert, severity=_rebased(alert.severity, situation, policy.limits))
    return Transition(change, replace(state, last_alert=alert, notified=notified, updated_at=now))


def _forgotten(state: AlertState, now: float) -> Transition:
    """Close any active alert and forget it, with any judgement of "not sepsis"."""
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
    """Return the state with its chain of earlier states cut to this depth."""
    if depth == 0:
        return None
    if state.last_alert is None or state.last_alert.before is None:
        return state
    return replace(state, last_alert=replace(state.last_alert, before=_trimmed(state.last_alert.before, depth - 1)))
