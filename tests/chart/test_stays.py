"""Which stretch of a chart is a stay, and which admission it belongs to."""

import pytest

from app.chart.stays import all_stays, batches, earliest_relevant, stay_at
from app.chart.time import HOUR
from tests.support.charts import chart_with, encounter, reading

THROUGH_THE_ICU = [
    encounter("emergency", "emergency", 0, 4),
    encounter("admission", "ward", 5, 100),
    encounter("icu", "icu", 10, 50, part_of="admission"),
]


def outline(stay):
    return stay and (stay.encounter_id, stay.admitted / HOUR, stay.start / HOUR, stay.end / HOUR)


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (-1, None),
        (2, ("emergency", 0, 0, 2)),
        (7, ("admission", 0, 0, 7)),
        (20, ("icu", 0, 10, 20)),
        (60, ("admission", 0, 0, 60)),
        (101, None),
    ],
)
def test_the_stay_at_each_point_of_an_admission(at, expected):
    assert outline(stay_at(chart_with(encounters=THROUGH_THE_ICU), at * HOUR)) == expected


def test_each_icu_stay_counts_and_so_does_an_admission_without_one():
    chart = chart_with([reading("map", 70, 203.5)], encounters=[*THROUGH_THE_ICU, encounter("again", "ward", 200)])
    assert list(map(outline, all_stays(chart))) == [("icu", 0, 10, 50), ("again", 200, 200, 204)]


@pytest.mark.parametrize(
    ("earlier", "admitted"),
    [
        (encounter("a", "ward", 900, 995), 900),
        (encounter("a", "ward", 900, 990), 1000),
        (encounter("a", "ward", 900), 900),
        (encounter("a", "ward", 0), 1000),
        (encounter("a", "emergency", 700), 1000),
    ],
    ids=["a transfer", "a readmission", "still open", "left open for months", "an emergency visit left open"],
)
def test_whether_an_earlier_encounter_is_part_of_this_admission(earlier, admitted):
    chart = chart_with(encounters=[earlier, encounter("b", "ward", 1000)])
    assert stay_at(chart, 1001 * HOUR).admitted == admitted * HOUR
    assert earliest_relevant(chart, 1001 * HOUR) == (admitted - 72) * HOUR


def test_with_no_encounter_a_stay_is_a_period_of_charting():
    chart = chart_with([reading("map", 70, at) for at in (0, 5, 300, 310)])
    assert list(map(outline, all_stays(chart))) == [(None, 0, 0, 5), (None, 300, 300, 310)]
    assert [outline(stay_at(chart, at * HOUR)) for at in (250, 320)] == [None, (None, 300, 300, 320)]


def test_batches_hold_every_stay_and_never_split_a_chart():
    two_stays = chart_with(encounters=[encounter("a", "icu", 0, 30), encounter("b", "icu", 100, 130)])
    assert [len(batch) for batch in batches([two_stays] * 3, hours=100)] == [4, 2]
