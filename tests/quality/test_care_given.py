"""Each step of the bundles, just in time and just too late. Time zero is 10:00 on day 1 unless a case moves it."""

import pytest

from tests.support.admissions import Admitted, at


def septic(antibiotic=11, culture=10, **admission):
    admitted = Admitted(**admission).culture(1, culture).give("cefepime", 1, 2, 3, 4, hour=antibiotic)
    return admitted.treat("invasive_ventilation", at(1, 9), at(3))


def hypotensive(*hours):
    admitted = septic().measure(1, 10, lactate=1, weight=70)
    for hour in (9.5, 10, *hours):
        admitted.measure(1, hour, map=58)
    return admitted


def case(admitted):
    (only,) = admitted.cases()
    return only


@pytest.mark.parametrize(("hour", "hours", "result"), [(13, 3, "met"), (13.5, 3.5, "not-met"), (2, 0, "met")])
def test_time_to_antibiotic(hour, hours, result):
    found = case(septic(antibiotic=hour))
    assert (found.hours_to_antibiotic, found.antibiotic) == (hours, result)
    assert found.hours_arrival_to_antibiotic == hour - 1


def test_time_zero_waits_for_both_suspicion_and_a_failing_organ():
    assert case(septic()).time_zero == at(1, 10)
    assert case(Admitted().infection(1).measure(2, 5, lactate=3)).time_zero == at(2, 5)
    assert case(
        Admitted().infection(1).measure(1, 15, sbp=80).measure(1, 16, sbp=85).measure(2, lactate=3)
    ).time_zero == at(1, 16)


@pytest.mark.parametrize(("culture", "result"), [(10.9, "met"), (11.1, "not-met")])
def test_the_culture_comes_before_the_antibiotic(culture, result):
    assert case(septic(culture=culture)).culture_first == result


@pytest.mark.parametrize(("hour", "result"), [(3.9, "not-met"), (4, "met"), (13, "met"), (13.1, "not-met")])
def test_the_lactate_is_from_six_hours_before_to_three_after(hour, result):
    found = case(septic().measure(1, hour, lactate=1))
    assert (found.lactate, found.bundle_3h) == (result, result)


@pytest.mark.parametrize(
    ("first", "again", "result"), [(2, 20, "not-needed"), (2.1, 16, "met"), (2.1, 16.1, "not-met")]
)
def test_a_raised_lactate_is_repeated(first, again, result):
    found = case(septic().measure(1, 10.5, lactate=first).measure(1, again, lactate=1))
    assert (found.repeat_lactate, found.bundle_3h, found.bundle_6h == "met") == (result, "met", result != "not-met")


@pytest.mark.parametrize(
    ("start", "end", "fluid", "result"),
    [
        (11, 11, {"rate": 0, "bolus_ml": 2000}, "met"),
        (11, 11, {"rate": 0, "bolus_ml": 1500}, "not-met"),
        (13.5, 13.5, {"rate": 0, "bolus_ml": 2000}, "not-met"),
        (12, 14, {"rate": 1000 / 60}, "met"),
        (4, 24, {"rate": 125 / 60}, "not-met"),
    ],
)
def test_fluids_for_hypotension(start, end, fluid, result):
    assert case(hypotensive().treat("crystalloid", at(1, start), at(1, end), **fluid)).fluids == result


def test_fluids_that_the_source_does_not_record_are_not_a_failure():
    for admitted in (hypotensive(), septic().measure(1, 10, lactate=4)):
        found = case(admitted)
        assert (found.fluids, found.bundle_3h, found.bundle_6h) == ("unknown",) * 3


def test_one_low_pressure_calls_for_nothing():
    assert case(septic().measure(1, 10, map=50, sbp=70)).fluids == "not-needed"


def test_a_vasopressor_is_needed_if_hypotension_outlasts_the_fluids():
    assert case(hypotensive()).vasopressor == "not-needed"
    assert case(hypotensive(13, 13.5)).vasopressor == "not-met"
    assert case(hypotensive(13, 13.5).treat("norepinephrine", at(1, 16), at(2))).vasopressor == "met"
    assert case(hypotensive(13, 13.5).treat("norepinephrine", at(1, 17), at(2))).vasopressor == "not-met"


def test_early_comfort_care_is_an_event_whose_care_is_not_judged():
    assert case(septic().treat("comfort_care", at(1, 15), at(9))).bundle_3h == "excluded"
