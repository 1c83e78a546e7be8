import numpy as np
import pandas as pd
import pytest

from app.reports.figures import WITHHELD, median, periods, pooled, rate, share, share_of_total, share_with_counts
from app.reports.groups import POOLED


def test_a_figure_about_nine_is_withheld():
    nine = np.ones(9)
    figures = share([*nine, np.nan]), median(nine), share_with_counts(nine), rate(nine, nine, range(9))
    assert {*figures, share_of_total(nine, nine, range(9))} == {WITHHELD}
    assert share_with_counts([1] * 5 + [0] * 126) == "5 of 131, 4% (2% to 9%)"


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ({"a": 30, "b": 10}, {"a": 30, "b": 10}),
        ({"a": 30, "b": 6, "c": 5}, {"a": 30, POOLED: 11}),
        ({"a": 30, "b": 12, "c": 1}, {"a": 30, POOLED: 13}),
        ({"a": 3}, {POOLED: 3}),
    ],
)
def test_a_small_group_is_neither_named_nor_left_to_subtraction(sizes, shown):
    groups = pooled(pd.Series([name for name, size in sizes.items() for _ in range(size)]))
    assert groups.astype(str).value_counts().to_dict() == shown


def test_a_small_month_is_joined_with_its_neighbour():
    months = pd.Series(["2025-12"] + ["2026-01"] * 40 + ["2026-02"] * 10 + ["2026-03"] * 30 + ["2026-04"] * 2)
    assert periods(months).value_counts().to_dict() == {
        "2025-12 to 2026-01": 41,
        "2026-02": 10,
        "2026-03 to 2026-04": 32,
    }


def test_no_events_is_not_certainty():
    assert rate(np.zeros(50), np.full(50, 2), range(50)).high == pytest.approx(3.689 / 100, rel=0.001)


def test_the_intervals_hold_the_truth_though_events_cluster_in_patients():
    random, patients, held = np.random.default_rng(0), np.arange(200), []
    for _ in range(300):
        days, hours = random.exponential(4, 200), random.integers(10, 200, 200)
        alerts = random.poisson(days * random.gamma(0.5, 0.6, 200))
        unread = random.binomial(hours, random.beta(0.2, 0.8, 200))
        figures = {
            0.3: rate(alerts, days, patients),
            0.2: share_of_total(unread, hours, patients),
            4 * np.log(2): median(days),
        }
        held.append([figure.low <= truth <= figure.high for truth, figure in figures.items()])
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.04)
