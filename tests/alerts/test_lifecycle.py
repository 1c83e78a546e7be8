"""The policy and the life cycle on plain values, an hour at a time."""

import random

import msgspec
import pytest

from app.alerts.lifecycle import NO_ALERTS, Change, advance
from app.alerts.limits import DEFAULT_LIMITS
from app.alerts.needs import needs_of
from app.alerts.policy import DEFAULT_POLICY
from app.alerts.situation import Situation
from app.alerts.state import NOT_SEPSIS, AlertState, answered
from app.assessment.signs import Signs
from app.errors import ConfigurationError

HOUR = 3600
TREATED = {"state": "sepsis", "antibiotic_given": True, "score": 4, "map": 75, "vasopressor_dose": 0}
SHOCK = TREATED | {"state": "septic-shock", "on_vasopressor": True, "vasopressor_dose": 0.1, "lactate": 3, "score": 8}
HYPOTENSIVE = {"map": 57, "sustained_map": 58}
UNTREATED = {"highest_temperature": 39.2, "new_points": 3, "score": 3}


def situation(hour=0, state="no-sepsis", child=False, incomplete=False, alerting_grade=None, **signs):
    return Situation(hour * HOUR, state, Signs(**signs), child, False, False, incomplete, False, alerting_grade)


def alerts(*spells, answer=lambda state, now: state):
    """Return each (hour, need) raised, for spells of (hours, signs)."""
    state, raised = NO_ALERTS, []
    for hour, signs in enumerate(signs for hours, signs in spells for _ in range(hours)):
        change, state, message = advance(state, situation(hour, **signs), DEFAULT_POLICY)
        if change == Change.RAISE:
            raised.append((hour, message.needs[0].value))
            state = answer(state, hour * HOUR)
    return raised


def acknowledge(state, now):
    return answered(state, "acknowledged", now)


def not_sepsis(state, now):
    return answered(state, "overridden", now, reason=NOT_SEPSIS)


@pytest.mark.parametrize(
    ("signs", "needs"),
    [
        (TREATED, []),
        (UNTREATED, ["untreated"]),
        (UNTREATED | {"highest_temperature": 38.2}, []),
        (UNTREATED | {"new_points": 1}, []),
        (UNTREATED | {"antibiotic_given": True}, []),
        (UNTREATED | {"hours_since_antibiotic_order": 0.5}, []),
        (UNTREATED | {"hours_since_antibiotic_order": 3}, ["untreated"]),
        ({"temperature": 34.5, "new_points": 2}, ["untreated"]),
        ({"white_cells": 20, "sirs": 3, "heart_rate": 120, "new_points": 2}, ["untreated"]),
        ({"white_cells": 20, "sirs": 3, "heart_rate": 95, "new_points": 2}, []),
        ({"hours_since_blood_culture": 2, "new_points": 2}, ["untreated"]),
        ({"highest_temperature": 38.0, "neutrophils": 0.5}, ["neutropenic-fever"]),
        ({"highest_temperature": 38.0, "white_cells": 0.6}, ["neutropenic-fever"]),
        ({"highest_temperature": 37.9, "neutrophils": 0.1}, []),
        (TREATED | HYPOTENSIVE, ["hypotension"]),
        (TREATED | {"map": 57, "sustained_map": 70}, []),
        (TREATED | {"map": 44, "sustained_map": 70, "repeated_map": 47}, ["hypotension"]),
        ({"map": 50, "sustained_map": 52}, ["hypotension"]),
        ({"lactate": 4}, ["raised-lactate"]),
        ({"lactate": 3.9, "map": 70}, []),
        ({"lactate": 4.5, "after_surgery": True}, []),
        ({"lactate": 8, "after_surgery": True}, ["raised-lactate"]),
        ({"alerting_grade": "public"}, ["raised-risk"]),
        ({"alerting_grade": "public", "antibiotic_given": True}, []),
        (TREATED | {"alerting_grade": "public"}, ["raised-risk"]),
        (TREATED | {"lactate_overdue_hours": 0.5}, []),
        (TREATED | {"lactate_overdue_hours": 2}, ["lactate-overdue"]),
        ({"state": "sepsis", "antibiotics_overdue_hours": 0}, ["antibiotics-overdue"]),
    ],
)
def test_each_rule_at_its_limit(signs, needs):
    assert needs_of(situation(**signs), DEFAULT_LIMITS) == needs


def test_a_limit_can_be_changed_but_not_misspelt():
    assert needs_of(situation(lactate=3.2), DEFAULT_LIMITS.changed({"lactate_high": 3})) == ["raised-lactate"]
    for change in ({"lactate_hi": 3}, {"lactate_high": float("nan")}, {"worse_points": 0}):
        with pytest.raises(ConfigurationError, match=next(iter(change))):
            DEFAULT_LIMITS.changed(change)


def test_shock_that_comes_and_goes_is_one_alert_until_it_has_been_gone_a_day():
    flickering = [(3, SHOCK), (10, TREATED), (3, SHOCK), (10, TREATED), (3, SHOCK)]
    assert alerts(*flickering) == [(0, "septic-shock")]
    assert alerts((3, SHOCK), (24, TREATED), (3, SHOCK)) == [(0, "septic-shock"), (27, "septic-shock")]


@pytest.mark.parametrize(
    ("worse", "need"),
    [
        ({"lactate": 8}, "lactate-rising"),
        ({"vasopressor_dose": 0.6, "sustained_dose": 0.6}, "vasopressor-rising"),
        ({"map": 45, "sustained_map": 48}, "pressure-falling"),
        ({"score": 13, "score_rise": 5}, "score-rising"),
    ],
)
def test_a_large_step_is_one_more_alert_answered_or_not(worse, need):
    course = (8, SHOCK), (30, SHOCK | worse)
    assert alerts(*course) == alerts(*course, answer=acknowledge) == [(0, "septic-shock"), (8, need)]


def test_a_small_step_or_a_result_that_has_only_now_come_back_raises_no_alert():
    assert len(alerts((8, SHOCK), (8, SHOCK | {"lactate": 4.5, "vasopressor_dose": 0.2, "score": 13}))) == 1


def test_a_lactate_that_cleared_and_rises_again_alerts_though_it_is_lower_than_at_first():
    course = (5, SHOCK | {"lactate": 9}), (50, SHOCK | {"lactate": 1.2}), (2, SHOCK | {"lactate": 7})
    assert alerts(*course) == [(0, "septic-shock"), (55, "lactate-rising")]


def test_a_less_urgent_need_waits_and_is_raised_only_if_it_is_still_there():
    both = UNTREATED | HYPOTENSIVE
    assert alerts((2, UNTREATED), (9, both)) == [(0, "untreated"), (6, "hypotension")]
    assert alerts((2, UNTREATED), (2, both), (9, UNTREATED)) == [(0, "untreated")]


def test_an_antibiotic_that_is_still_not_given_is_asked_for_once_more():
    ordered = UNTREATED | {"state": "sepsis", "antibiotics_overdue_hours": 1, "hours_since_antibiotic_order": 2}
    assert alerts((2, UNTREATED), (30, ordered), answer=acknowledge) == [(0, "untreated"), (6, "antibiotics-overdue")]


def test_slight_hypotension_that_comes_back_is_the_same_alert_and_severe_hypotension_a_new_one():
    slight, severe = TREATED | HYPOTENSIVE, TREATED | {"map": 52, "sustained_map": 53}
    assert alerts((2, slight), (30, TREATED), (2, slight)) == [(0, "hypotension")]
    assert alerts((2, slight), (30, TREATED), (2, severe)) == [(0, "hypotension"), (32, "hypotension")]
    assert alerts((2, slight), (121, TREATED), (2, slight)) == [(0, "hypotension"), (123, "hypotension")]


def test_a_need_that_is_waiting_holds_back_no_other():
    on_vasopressors = {"state": "sepsis", "on_vasopressor": True, "antibiotics_overdue_hours": 1}
    course = (7, UNTREATED), (2, UNTREATED | HYPOTENSIVE), (2, on_vasopressors)
    assert alerts(*course) == [(0, "untreated"), (7, "hypotension"), (9, "sepsis-on-vasopressors")]


def test_a_need_for_antibiotics_never_waits_behind_another():
    assert alerts((2, {"lactate": 5}), (2, UNTREATED | {"lactate": 5})) == [(0, "raised-lactate"), (2, "untreated")]


def test_not_sepsis_stops_the_prompts_but_hides_neither_hypotension_nor_shock_nor_a_later_illness():
    overdue = UNTREATED | {"state": "sepsis", "antibiotics_overdue_hours": 1}
    assert len(alerts((2, UNTREATED), (8, overdue), answer=acknowledge)) == 2
    assert len(alerts((2, UNTREATED), (8, overdue), answer=not_sepsis)) == 1
    assert alerts((8, UNTREATED), (2, overdue | HYPOTENSIVE), answer=not_sepsis)[1] == (8, "hypotension")
    assert alerts((1, UNTREATED), (2, SHOCK), answer=not_sepsis)[1] == (1, "septic-shock")
    assert alerts((1, UNTREATED), (72, {}), (1, UNTREATED), answer=not_sepsis)[1] == (73, "untreated")


def test_a_state_is_stored_under_the_names_that_earlier_releases_used():
    stored = b'{"told":{"septic-shock":0.0}}'
    state = msgspec.json.decode(stored, type=AlertState)
    assert (state.notified, msgspec.json.encode(state)) == ({"septic-shock": 0}, stored)
    assert msgspec.json.encode(NO_ALERTS) == b"{}"


def test_missing_data_ends_no_alert():
    state = advance(NO_ALERTS, situation(**SHOCK), DEFAULT_POLICY).state
    blind = advance(state, situation(99, "cannot-assess", incomplete=True), DEFAULT_POLICY, lambda _: situation())
    assert (blind.change, blind.state.active.level) == (Change.NONE, 5)


def test_in_any_course_acknowledging_changes_nothing_and_no_need_is_left_without_an_alert():
    chance = random.Random(0)
    spells = [
        {},
        TREATED,
        SHOCK,
        SHOCK | {"lactate": 9},
        TREATED | HYPOTENSIVE,
        UNTREATED,
        {"alerting_grade": "public"},
    ]
    for _ in range(100):
        course = [(chance.choice([1, 2, 5, 23, 26]), chance.choice(spells)) for _ in range(10)]
        assert alerts(*course) == alerts(*course, answer=acknowledge)
        state = NO_ALERTS
        for hour, signs in enumerate(signs for hours, signs in course for _ in range(hours)):
            now = situation(hour, **signs)
            state = advance(state, now, DEFAULT_POLICY).state
            assert state.active or not needs_of(now, DEFAULT_LIMITS)
