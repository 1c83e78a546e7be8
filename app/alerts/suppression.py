"""Which needs are kept from raising an alert: those that an earlier one covered, or that must wait their turn."""

from app.alerts.limits import Limits
from app.alerts.needs import FOR_ANTIBIOTICS, HYPOPERFUSION, TESTS, URGENCY, WORSENING, Need
from app.alerts.situation import Situation
from app.alerts.state import ActiveAlert, AlertState, Notified
from app.chart.time import DAY, HOUR

STOPPED_BY_NOT_SEPSIS = FOR_ANTIBIOTICS | TESTS | {Need.RISK}
_CIRCULATION = HYPOPERFUSION | {Need.VASOPRESSORS}
_LONG_REMEMBERED = _CIRCULATION | {Need.RISK}


def still_remembered(notified: Notified, needs: list[Need], situation: Situation, limits: Limits) -> Notified:
    """Return the notified needs, less each that has been absent for long enough, or whose task is done."""

    def is_done(need: Need) -> bool:
        if need in needs or situation.incomplete:
            return False
        if need == Need.LACTATE:
            return situation.signs.lactate is not None
        return need in TESTS or (need in FOR_ANTIBIOTICS and situation.signs.antibiotic_given)

    def is_recent(need: Need, last: float) -> bool:
        hours = limits.forget_circulation_hours if need in _LONG_REMEMBERED else limits.forget_hours
        if need == Need.UNTREATED:
            hours = limits.forget_untreated_hours
        return situation.time - last < hours * HOUR

    return {need: last for need, last in notified.items() if is_recent(need, last) and not is_done(need)}


def new_needs(
    needs: list[Need], state: AlertState, notified: Notified, situation: Situation, limits: Limits
) -> list[Need]:
    """Return the needs that call for an alert of their own. A further large step always does."""
    if not needs:
        return []
    if Need.SHOCK in needs:
        covered = set(Need) - WORSENING  # the shock alert lists everything else
        if Need.SHOCK not in notified:
            covered.remove(Need.SHOCK)
    else:
        covered = _covered(needs, state, notified, situation, limits)
    return [need for need in needs if need not in covered]


def may_interrupt(need: Need, active: ActiveAlert | None, notified: Notified, now: float, limits: Limits) -> bool:
    """Return False if a recent alert is as urgent. The need then waits, and is raised later if it is still there."""
    if active is None or not notified or now - active.raised_at >= limits.spacing_hours * HOUR:
        return True
    if need in WORSENING:
        # A score goes on climbing from the very care that the alert asked for, and one collapse shows in many ways.
        return need != Need.SCORE_RISING and active.need not in WORSENING
    if need in FOR_ANTIBIOTICS:
        return FOR_ANTIBIOTICS.isdisjoint(notified)
    return URGENCY[need] > URGENCY[active.need]


def not_sepsis_has_lapsed(state: AlertState, needs: list[Need], notified: Notified, situation: Situation) -> bool:
    """Return True once "not sepsis" no longer holds: at new shock, a later suspicion, or the end of that illness."""
    if (said_at := state.judgements.not_sepsis_at) is None:
        return False
    hours = situation.signs.hours_since_suspicion
    suspected_since = hours is not None and situation.time - hours * HOUR > said_at
    illness_over = not needs and situation.time - max(state.notified.values(), default=said_at) >= DAY
    return suspected_since or illness_over or (Need.SHOCK in needs and Need.SHOCK not in notified)


def _covered(
    needs: list[Need], state: AlertState, notified: Notified, situation: Situation, limits: Limits
) -> set[Need]:
    """Return the needs that earlier alerts, or a clinician's judgement, have dealt with. It is not used in shock."""
    now, last = situation.time, state.last_alert
    covered = notified.keys() - WORSENING
    if state.judgements.not_sepsis_at is not None:
        covered |= STOPPED_BY_NOT_SEPSIS
    if notified:
        covered.add(Need.RISK)
    if not FOR_ANTIBIOTICS.isdisjoint(notified):
        covered.add(Need.UNTREATED)
    if notified and last and now - last.raised_at < limits.forget_hours * HOUR:
        covered |= TESTS  # its card lists them
    last_unstable = max((notified[need] for need in _CIRCULATION.intersection(notified)), default=None)
    if Need.VASOPRESSORS in needs or last_unstable is not None:
        covered |= HYPOPERFUSION
    if last_unstable is not None and now - last_unstable >= limits.forget_hours * HOUR:
        # A severe relapse alerts after one stable day, and a slight one only after several.
        covered -= _severe(situation, limits)
    return covered


def _severe(situation: Situation, limits: Limits) -> set[Need]:
    """Return the circulatory needs that would be severe at the patient's present pressure and lactate."""
    signs = situation.signs
    very_low = signs.sustained_map is not None and signs.sustained_map < limits.map_sustained_other
    severe = {
        Need.HYPOTENSION: very_low or situation.child,
        Need.HIGH_LACTATE: signs.lactate is not None and signs.lactate >= limits.lactate_high,
    }
    return {need for need, is_severe in severe.items() if is_severe}
