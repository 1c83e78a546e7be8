"""The grid, case by case: its rows, sample and hold, derived values, windows and treatments."""

import numpy as np
import pytest

from app.chart.chart import Treatment
from app.chart.grid import Grid, once_a_grid
from app.chart.time import FOREVER, HOUR
from tests.support.charts import grid_of, listed, reading, stay_of


@pytest.mark.parametrize(
    ("admitted", "end", "hours"), [(0, 2, [0, 1, 2]), (0.5, 2.25, [1, 2, 2.25]), (0.25, 0.5, [0.5]), (1, 1, [1])]
)
def test_rows_are_the_whole_hours_and_the_end(admitted, end, hours):
    assert (grid_of(admitted=admitted, end=end).time / HOUR).tolist() == hours


def test_the_admissions_rows_before_the_stay_are_marked():
    grid = Grid([stay_of(end=3)._replace(start=2 * HOUR)])
    assert (grid.in_stay.tolist(), grid.hour.tolist()) == ([False, False, True, True], [-2, -1, 0, 1])


def test_an_empty_chart_holds_nothing():
    grid = grid_of(end=1)
    assert (listed(grid.value("map")), list(grid.held_at(1))) == ([None, None], [])


def test_a_value_is_held_until_the_next():
    grid = grid_of([reading("map", 80, 0.5), reading("map", 60, 3)], end=4)
    assert listed(grid.value("map")) == [None, 80, 80, 60, 60]
    assert listed(grid.age_hours("map")) == [None, 0.5, 1.5, 0, 1]


@pytest.mark.parametrize(("concept", "hours"), [("heart_rate", 24), ("lactate", 48)])
def test_a_value_expires_after_its_concepts_hold(concept, hours):
    assert listed(grid_of([reading(concept, 30, 0)], end=hours + 1).value(concept))[-2:] == [30, None]


def test_a_late_result_appears_when_it_is_known_and_is_as_old_as_its_draw():
    grid = grid_of([reading("lactate", 5, 1, known=3.5)], end=4)
    assert listed(grid.value("lactate")) == [None, None, None, None, 5]
    assert grid.age_hours("lactate")[-1] == 3


def test_a_late_result_never_displaces_a_newer_one():
    grid = grid_of([reading("lactate", 5, 0, known=3), reading("lactate", 1, 2)], end=4)
    assert listed(grid.value("lactate")) == [None, None, 1, 1, 1]
    assert listed(grid.highest(grid.series("lactate"), hours=6).value) == [None, None, 1, 5, 5]


@pytest.mark.parametrize(("drawn", "expected"), [(-71, 80), (-73, None)])
def test_a_stay_sees_three_days_before_its_admission(drawn, expected):
    assert listed(grid_of([reading("weight", 80, drawn)]).value("weight"))[0] == expected


def test_a_map_is_derived_once_both_pressures_are_known_and_yields_to_a_charted_one():
    pressures = [reading("sbp", 90, 0), reading("dbp", 45, 0, known=1), reading("map", 66, 0, known=2)]
    assert listed(grid_of(pressures, end=2).value("map")) == [None, 60, 66]


def test_parts_of_different_moments_make_no_total():
    parts = [reading("gcs_eye", 4, 1), reading("gcs_verbal", 5, 1), reading("gcs_motor", 6, 2)]
    assert listed(grid_of(parts).value("gcs"))[-1] is None
    assert listed(grid_of([*parts, reading("gcs_motor", 5, 1)]).value("gcs"))[-1] == 14


def test_shifting_and_carrying_never_cross_from_one_stay_to_the_next():
    grid, values = Grid([stay_of(end=2), stay_of(end=2)]), np.array([1, np.nan, 3, np.nan, 5, 6])
    assert listed(grid.earlier(values, 1)) == [None, 1, None, None, None, 5]
    assert listed(grid.carried(values)) == [1, 1, 3, None, 5, 6]
    assert listed(grid.history(values, 2)[1]) == [1, None, 3, None, 5, 5]


def test_a_treatment_runs_from_its_start_to_its_end():
    grid = grid_of(treatments=[Treatment(HOUR, 3 * HOUR, "dopamine"), Treatment(4.5 * HOUR, FOREVER, "dialysis")])
    assert np.flatnonzero(grid.running("dopamine")).tolist() == [1, 2, 3]
    assert np.flatnonzero(grid.running("dopamine", "dialysis")).tolist() == [1, 2, 3, 5, 6]
    assert grid.overlap(grid.spans("dopamine"), hours=2)[1].tolist() == [1, 2, 3, 4]


def test_a_cached_function_runs_once_for_each_grid_and_argument():
    calls = []

    @once_a_grid
    def counted(grid, concept):
        calls.append(concept)
        return concept

    for grid in (grid_of(), grid_of()):
        assert [counted(grid, concept) for concept in ("map", "sbp", "map")] == ["map", "sbp", "map"]
    assert calls == ["map", "sbp"] * 2
