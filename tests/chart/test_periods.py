"""From charted entries to the periods for which a treatment ran."""

import pytest

from app.chart.chart import NO_MEASUREMENTS, Treatment
from app.chart.periods import TreatmentEntry, infusion_periods, support_periods
from app.chart.time import HOUR
from tests.support.charts import measurements, reading


def entry(start, end, concept="norepinephrine", **options):
    return TreatmentEntry(Treatment(start * HOUR, end * HOUR, concept), **options)


def hours(periods):
    return sorted((period.start / HOUR, period.end / HOUR) for period in periods)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (entry(2, 6, provisional=True), [(0, 2), (2, 6)]),
        (entry(2, 2), [(0, 2)]),
        (entry(2, 3, provisional=True, overrules=False), [(0, 4)]),
        (entry(9, 10), [(0, 4), (9, 10)]),
    ],
    ids=["a new rate", "a stop", "a new bag", "a restart"],
)
def test_what_ends_an_infusion_whose_end_is_a_guess(later, expected):
    assert hours(infusion_periods([entry(0, 4, provisional=True), later])) == expected


def test_a_charted_end_is_never_moved():
    assert hours(infusion_periods([entry(0, 4), entry(2, 2)])) == [(0, 4)]


def test_the_stop_of_a_replaced_order_ends_nothing():
    entries = [entry(0, 4, provisional=True, order="old"), entry(1, 5, provisional=True, order="new")]
    assert hours(infusion_periods([*entries, entry(2, 2, order="old")])) == [(0, 1), (1, 5)]


def test_an_intubation_is_ventilation_until_the_extubation():
    entries = [entry(0, 72, "intubation", provisional=True), entry(10, 34, "extubation", provisional=True)]
    periods = support_periods(entries, NO_MEASUREMENTS)
    assert (hours(periods), periods[0].concept) == ([(0, 10)], "invasive_ventilation")


def test_ventilator_checks_make_one_period_from_when_the_first_was_known():
    checks = measurements([reading("peep", 8, 0, known=1), reading("peep", 8, 6), reading("peep", 8, 30)])
    assert hours(support_periods([], checks)) == [(1, 14), (30, 38)]
