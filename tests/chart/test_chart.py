"""A chart's measurements, and what is made of events that cannot be trusted."""

import random

import pytest

from app.chart import doubts
from app.chart.chart import Antibiotic, Culture, Treatment
from app.chart.doubts import Doubt, Reason
from app.chart.time import FOREVER, HOUR
from app.chart.untrusted import as_doubts, ends_soon_after, with_future_doubts
from tests.support.charts import chart_with, encounter, measurements, reading


def test_the_order_in_which_readings_arrive_makes_no_difference():
    dice = random.Random(0)
    readings = [
        reading(dice.choice(["map", "lactate"]), dice.randint(1, 3), dice.randint(0, 5), dice.randint(5, 7))
        for _ in range(60)
    ]
    expected = [column.tolist() for column in measurements(readings)]
    for _ in range(5):
        dice.shuffle(readings)
        assert [column.tolist() for column in measurements(readings)] == expected


def test_a_reading_sent_twice_counts_once_from_when_it_was_first_known():
    found = measurements([reading("lactate", 4, 1, known=3), reading("lactate", 4, 1, known=2)])
    assert (found.value.tolist(), found.known.tolist()) == ([4], [2 * HOUR])


def test_equal_volumes_of_one_moment_can_be_kept_and_other_equal_readings_cannot():
    twice = [reading("urine", 20, 1), reading("map", 70, 1)] * 2
    assert sorted(measurements(twice).value) == [20, 70]
    assert sorted(measurements(twice, volumes_add_up=True).value) == [20, 20, 70]


def test_nothing_is_known_before_it_happened():
    assert measurements([reading("lactate", 4, 3, known=1)]).known.tolist() == [3 * HOUR]


def test_hindsight_knows_each_event_when_it_happened_and_leaves_the_chart_alone():
    chart = chart_with([reading("lactate", 4, 1, known=3)], cultures=[Culture(HOUR, 40 * HOUR, "blood_culture")])
    hindsight = chart.in_hindsight()
    assert (hindsight.measurements.known[0], hindsight.cultures[0].known) == (HOUR, HOUR)
    assert (chart.measurements.known[0], chart.cultures[0].known) == (3 * HOUR, 40 * HOUR)


def test_only_what_never_arrived_is_a_gap():
    assert chart_with(doubts=[Doubt(Reason.NO_UNIT), Doubt(Reason.WITHHELD)]).gaps == [Doubt(Reason.WITHHELD)]


def test_every_event_of_an_untrusted_chart_becomes_a_doubt():
    chart = chart_with(
        [reading("lactate", 4, 1)],
        encounters=[encounter("a", "ward", 0)],
        treatments=[Treatment(HOUR, FOREVER, "norepinephrine")],
        antibiotics=[Antibiotic(HOUR, HOUR, HOUR, "meropenem", True, "parenteral", "treatment")],
        cultures=[Culture(HOUR, HOUR, "blood_culture")],
    )
    found = as_doubts(chart, Reason.OTHER_PATIENT)
    assert {doubt.reason for doubt in found} == {Reason.OTHER_PATIENT}
    assert {concept for doubt in found for concept in doubt.concepts} == {
        "lactate",
        doubts.ENCOUNTER,
        doubts.VASOPRESSOR,
        doubts.ANTIBIOTIC,
        doubts.INFECTION,
        doubts.CULTURE,
    }


@pytest.mark.parametrize(
    ("hours_ahead", "spans"),
    [(0.2, []), (5, [(9 * HOUR, 10 * HOUR)]), (500, [(-FOREVER, FOREVER)])],
    ids=["charted a little early", "a wrong clock", "a mistyped date"],
)
def test_an_entry_after_now_is_a_doubt(hours_ahead, spans):
    chart = with_future_doubts(chart_with([reading("lactate", 4, 10 + hours_ahead)]), now=10 * HOUR)
    assert [(doubt.start, doubt.end) for doubt in chart.doubts] == spans
    assert all((doubt.reason, doubt.concepts) == (Reason.FUTURE_TIME, ("lactate",)) for doubt in chart.doubts)


@pytest.mark.parametrize(("discharged", "expected"), [(FOREVER, 12 * HOUR), (13, None)])
def test_a_wrong_clock_is_suspected_only_while_the_patient_is_in_hospital(discharged, expected):
    chart = chart_with([reading("map", 70, 12)], encounters=[encounter("a", "icu", 0, discharged)])
    assert ends_soon_after(chart, 10 * HOUR) == expected
