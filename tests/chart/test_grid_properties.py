"""What holds of every grid, on seeded random charts with late results, long gaps and readings of one moment."""

import random

import numpy as np
import pytest

from app.chart.grid import Grid
from app.chart.time import HOUR
from app.terminology.catalog import MEASUREMENTS
from tests.support.charts import grid_of, listed, reading, stay_of

CHARTED = ("heart_rate", "lactate", "sbp", "dbp", "map", "wbc", "neutrophils_percent", "neutrophils")
END = 120.5

pytestmark = pytest.mark.parametrize("seed", range(8))


def random_readings(dice):
    moments = [dice.randint(-20, 2 * 100) / 2 for _ in range(dice.choice([3, 12]))]
    return [
        reading(concept, dice.randint(1, 99), at, known=at + dice.choice([0, 0, 0.25, 3, 30]))
        for at in moments + [at + 1 for at in moments[:3]]
        for concept in dice.choices(CHARTED, k=7)
    ]


def table(grid):
    """Return every concept's held value and 6-hour extremes, with the grid's rows along the last axis."""
    return np.array(
        [
            [grid.value(concept), grid.highest(series, 6).value, grid.lowest(series, 6, or_held=12).value]
            for concept, series in zip(CHARTED, map(grid.series, CHARTED), strict=True)
        ]
    )


@pytest.mark.parametrize("concept", ["heart_rate", "lactate"])
def test_each_row_holds_the_newest_reading_that_is_known_and_has_not_expired(seed, concept):
    readings, about = random_readings(random.Random(seed)), MEASUREMENTS[concept]
    grid, expected = grid_of(readings, end=END), []
    for now in grid.time:
        current = [
            (time, value)
            for index, time, known, value in readings
            if index == about.index and known <= now and now - time <= about.hold_hours * HOUR
        ]
        expected.append(max(current)[1] if current else None)
    assert listed(grid.value(concept)) == expected


def test_a_row_equals_the_last_row_of_a_live_grid_that_has_nothing_later(seed):
    dice = random.Random(seed)
    readings = random_readings(dice)
    batch = table(grid_of(readings, end=END))
    for hour in dice.sample(range(int(END)), 8):
        known_by_then = [(index, time, known, value) for index, time, known, value in readings if known <= hour * HOUR]
        np.testing.assert_array_equal(table(grid_of(known_by_then, end=hour))[..., -1], batch[..., hour])


def test_a_late_result_rewrites_no_earlier_row(seed):
    dice = random.Random(seed)
    readings, reported = random_readings(dice), dice.randint(40, 100)
    late = [(index, time, reported * HOUR, 100) for index, time, _, _ in readings if time < reported * HOUR]
    late.append(reading("lactate", 100, reported - 1, known=reported))
    before, after = table(grid_of(readings, end=END)), table(grid_of(readings + late, end=END))
    np.testing.assert_array_equal(after[..., :reported], before[..., :reported])
    assert not np.array_equal(after, before, equal_nan=True)


def test_a_retraction_uncovers_the_reading_before_it_in_every_row_that_held_it(seed):
    dice = random.Random(seed)
    times = sorted(dice.sample(range(30), 6))
    readings = [reading("lactate", number, at) for number, at in enumerate(times)]
    retracted = dice.randrange(1, len(readings))
    before = listed(grid_of(readings, end=40).value("lactate"))
    del readings[retracted]
    after = listed(grid_of(readings, end=40).value("lactate"))
    assert retracted in before
    assert after == [retracted - 1 if value == retracted else value for value in before]


def test_a_stay_gives_the_same_rows_alone_and_among_others(seed):
    dice = random.Random(seed)
    charts = [random_readings(dice), [], random_readings(dice), random_readings(dice)]
    stays = [stay_of(readings, admitted=dice.uniform(0, 9), end=dice.uniform(10, END)) for readings in charts]
    alone = np.concatenate([table(Grid([stay])) for stay in stays], axis=-1)
    np.testing.assert_array_equal(table(Grid(stays)), alone)
