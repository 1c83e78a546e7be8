"""What a patient needs from a clinician now. Each rule reads plain values, and docs/cards.md puts it in words."""

from enum import StrEnum
from typing import NamedTuple

from app.alerts.limits import Limits
from app.alerts.situation import Situation
from app.assessment.signs import Signs
from app.chart.time import HOUR
from app.clinical.bundle import EARLY_CULTURES


class Need(StrEnum):
    """Why an alert is raised, the most urgent first."""

    SHOCK = "septic-shock"
    PRESSURE_FALLING = "pressure-falling"
    LACTATE_RISING = "lactate-rising"
    DOSE_RISING = "vasopressor-rising"
    ANTIBIOTICS = "antibiotics-overdue"
    NEUTROPENIC_FEVER = "neutropenic-fever"
    UNTREATED = "untreated"
    VASOPRESSORS = "sepsis-on-vasopressors"
    HYPOTENSION = "hypotension"
    HIGH_LACTATE = "raised-lactate"
    SCORE_RISING = "score-rising"
    UNCHECKED_VASOPRESSOR = "vasopressor-without-lactate"
    LACTATE = "lactate-overdue"
    CULTURES = "cultures-overdue"
    REPEAT_LACTATE = "repeat-lactate-overdue"
    RISK = "raised-risk"


URGENCY = {need: -rank for rank, need in enumerate(Need)}
WORSENING = frozenset({Need.PRESSURE_FALLING, Need.LACTATE_RISING, Need.DOSE_RISING, Need.SCORE_RISING})
FOR_ANTIBIOTICS = frozenset({Need.ANTIBIOTICS, Need.NEUTROPENIC_FEVER, Need.UNTREATED})
TESTS = frozenset({Need.LACTATE, Need.CULTURES, Need.REPEAT_LACTATE})
HYPOPERFUSION = frozenset({Need.HYPOTENSION, Need.HIGH_LACTATE, Need.UNCHECKED_VASOPRESSOR})
SEPTIC = ("sepsis", "septic-shock")
INFECTED = ("suspected-infection", *SEPTIC)


class Severity(NamedTuple):
    """How ill a patient was, to measure worsening from. None is unmeasured."""

    time: float
    score: float | None
    lactate: float | None
    map: float | None
    dose: float | None


def severity_of(situation: Situation) -> Severity:
    """Return how ill the patient is now."""
    signs = situation.signs
    pressure = min((mmhg for mmhg in (signs.map, signs.sustained_map) if mmhg is not None), default=None)
    return Severity(situation.time, signs.score, signs.lactate, pressure, signs.vasopressor_dose)


def needs_of(situation: Situation, limits: Limits, last_alert: Severity | None = None) -> list[Need]:
    """Return every need that the patient has, the most urgent first, whatever the grade of an alerting model."""
    if situation.deceased:
        return []
    signs, septic = situation.signs, situation.state in SEPTIC
    infection_signs = signs_of_infection(situation, limits)
    needs = _hypoperfusion(situation, limits, infected=situation.state in INFECTED or bool(infection_signs))
    if situation.state == "septic-shock":
        needs.append(Need.SHOCK)
    if septic and (signs.antibiotic_given or signs.antibiotics_overdue_hours is not None):
        needs += _steps_undone(signs, limits)
    if not _is_treated(situation, limits):
        if has_neutropenic_fever(signs, limits):
            needs.append(Need.NEUTROPENIC_FEVER)
        elif infection_signs and has_new_dysfunction(situation, limits):
            needs.append(Need.UNTREATED)
    if situation.alerting_grade and FOR_ANTIBIOTICS.isdisjoint(needs) and _outcome_is_untreated(situation):
        needs.append(Need.RISK)
    if last_alert:
        needs += _circulation_worse(situation, limits, last_alert)
    if septic or (last_alert and not FOR_ANTIBIOTICS.isdisjoint(needs)):
        needs += _infection_worse(situation, limits, last_alert)
    return sorted(needs, key=URGENCY.__getitem__, reverse=True)


def led_by(lead: Need, needs: list[Need]) -> list[Need]:
    """Return the needs with this one first."""
    return [lead, *(need for need in needs if need != lead)]


def signs_of_infection(situation: Situation, limits: Limits) -> list[str]:
    """Return the signs that point to infection: of fever, hypothermia, white_cells and blood_culture."""
    signs, found = situation.signs, []
    if signs.after_surgery:
        found += ["fever"] if _at_least(signs.highest_temperature, limits.fever_after_surgery) else []
    else:
        # The lesser signs are too common in hospital to mean infection without a systemic response.
        tachycardic = situation.child or _over(signs.heart_rate, limits.tachycardia)
        systemic_response = tachycardic and _at_least(signs.sirs, limits.sirs_criteria)
        if _at_least(signs.highest_temperature, limits.slight_fever if systemic_response else limits.fever):
            found.append("fever")
        elif _under(signs.temperature, limits.slight_hypothermia if systemic_response else limits.hypothermia):
            found.append("hypothermia")
        abnormal = signs.white_cells_abnormal_for_age if situation.child else _adult_white_cells_abnormal(signs, limits)
        if abnormal and (found or systemic_response):
            found.append("white_cells")
    if _under(signs.hours_since_blood_culture, limits.blood_culture_hours):
        found.append("blood_culture")
    return found


def has_neutropenic_fever(signs: Signs, limits: Limits) -> bool:
    """Return True for a fever with too few neutrophils, or with too few white cells of any kind."""
    if not _at_least(signs.highest_temperature, limits.neutropenic_fever):
        return False
    few_neutrophils = _at_most(signs.neutrophils, limits.neutrophils)
    return few_neutrophils or _under(signs.white_cells, limits.white_cells_neutropenic)


def has_new_dysfunction(situation: Situation, limits: Limits) -> bool:
    """Return True if organs have lately begun to fail, or the circulation is failing now."""
    signs = situation.signs
    return (
        signs.new_points >= limits.new_points
        or signs.on_vasopressor
        or _over(signs.lactate, limits.lactate_raised)
        or _is_hypotensive(situation, limits, limits.map_sustained)
    )


def _adult_white_cells_abnormal(signs: Signs, limits: Limits) -> bool:
    return _at_least(signs.white_cells, limits.white_cells_high) or _under(signs.white_cells, limits.white_cells_low)


def _is_treated(situation: Situation, limits: Limits) -> bool:
    """Return True if an effective antibiotic has been given, or was ordered too recently to be late."""
    signs = situation.signs
    if signs.hours_since_antibiotic_order is not None and signs.antibiotics_overdue_hours is not None:
        return signs.antibiotics_overdue_hours < limits.charting_grace_hours  # the bundle's clock decides
    grace = limits.dose_grace_hours if situation.state in INFECTED else limits.order_grace_hours
    return signs.antibiotic_given or _under(signs.hours_since_antibiotic_order, grace)


def _is_hypotensive(situation: Situation, limits: Limits, lowest_map: float) -> bool:
    """Return True if an adult's pressure has been low for an hour. A child's falls late, so one reading counts."""
    signs = situation.signs
    if situation.child:
        return signs.hypotensive_for_age is not None
    return _under(signs.sustained_map, lowest_map) or _under(signs.sustained_systolic, limits.systolic_sustained)


def _hypoperfusion(situation: Situation, limits: Limits, *, infected: bool) -> list[Need]:
    """Return the needs of a failing circulation. Some of it is expected after surgery, if there is no infection."""
    signs, septic = situation.signs, situation.state in SEPTIC
    expected = signs.after_surgery and not infected
    needs = []
    if signs.on_vasopressor and septic:
        needs.append(Need.VASOPRESSORS)
    elif signs.sustained_vasopressor and not expected and not _under(signs.hours_since_lactate, limits.lactate_hours):
        needs.append(Need.UNCHECKED_VASOPRESSOR)
    profound = infected and not situation.child and _under(signs.repeated_map, limits.map_profound)
    if profound or _is_hypotensive(situation, limits, limits.map_sustained if infected else limits.map_sustained_other):
        needs.append(Need.HYPOTENSION)
    one_low_reading = not situation.child and _under(signs.map, limits.map_sustained)
    low_now = one_low_reading or _is_hypotensive(situation, limits, limits.map_low)
    with_poor_circulation = _over(signs.lactate, limits.lactate_raised) and (low_now or signs.on_vasopressor)
    high_alone = _at_least(signs.lactate, limits.lactate_after_surgery if expected else limits.lactate_high)
    if high_alone or (with_poor_circulation and not expected):
        needs.append(Need.HIGH_LACTATE)
    return needs


def _steps_undone(signs: Signs, limits: Limits) -> list[Need]:
    """Return a need for each bundle step that is overdue by more than its grace."""
    ordered = signs.hours_since_antibiotic_order is not None
    # Once a dose is in, a culture that someone has ordered is no reason to interrupt. Many feeds never show it drawn.
    awaited = signs.antibiotic_given and _under(signs.hours_since_blood_culture, EARLY_CULTURES / HOUR)
    steps = (
        (Need.ANTIBIOTICS, signs.antibiotics_overdue_hours, limits.charting_grace_hours if ordered else 0),
        (Need.LACTATE, signs.lactate_overdue_hours, limits.step_grace_hours),
        (Need.CULTURES, None if awaited else signs.cultures_overdue_hours, limits.step_grace_hours),
        (Need.REPEAT_LACTATE, signs.repeat_lactate_overdue_hours, limits.step_grace_hours),
    )
    return [need for need, overdue, grace in steps if _at_least(overdue, grace)]


def _outcome_is_untreated(situation: Situation) -> bool:
    """Return True if the predicted outcome is not already being treated.

    In sepsis the models predict shock, and before it sepsis. Neither is worth an alert once it is being treated.
    """
    signs = situation.signs
    if situation.state in SEPTIC:
        return situation.state == "sepsis" and not signs.on_vasopressor
    return not (signs.antibiotic_given or signs.hours_since_antibiotic_order is not None or signs.after_surgery)


def _circulation_worse(situation: Situation, limits: Limits, before: Severity) -> list[Need]:
    """Return the needs that a large rise in lactate or fall in pressure raises."""
    signs, needs = situation.signs, []
    lactate_before = limits.lactate_high if before.lactate is None else before.lactate
    step = max(limits.worse_lactate, lactate_before / 2)
    if _at_least(signs.lactate, max(lactate_before + step, limits.lactate_high)):
        needs.append(Need.LACTATE_RISING)
    if before.map is not None and _at_most(signs.sustained_map, before.map * (1 - limits.worse_map_percent / 100)):
        lowest = limits.map_profound if before.map < limits.map_low else limits.map_sustained_other
        low = signs.hypotensive_for_age if situation.child else _under(signs.sustained_map, lowest)
        if low:
            needs.append(Need.PRESSURE_FALLING)
    return needs


def _infection_worse(situation: Situation, limits: Limits, before: Severity | None) -> list[Need]:
    """Return the needs that a rising score or dose raises.

    A rising score or dose is this service's business only where infection may be the cause.
    """
    signs, needs = situation.signs, []
    points = limits.worse_points_child if situation.child else limits.worse_points
    # The rise is counted organ by organ as well, since a result that has only now come back is not a change.
    if signs.score_rise >= points and (before is None or _at_least(signs.score, (before.score or 0) + points)):
        needs.append(Need.SCORE_RISING)
    if before and before.dose is not None:
        step = max(limits.worse_dose, before.dose)
        if _at_least(signs.sustained_dose, round(before.dose + step, 3)):
            needs.append(Need.DOSE_RISING)
    return needs


def _at_least(value: float | None, limit: float) -> bool:
    return value is not None and value >= limit


def _at_most(value: float | None, limit: float) -> bool:
    return value is not None and value <= limit


def _over(value: float | None, limit: float) -> bool:
    return value is not None and value > limit


def _under(value: float | None, limit: float) -> bool:
    return value is not None and value < limit
