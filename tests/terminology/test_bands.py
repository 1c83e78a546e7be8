"""Score bands: from a value to its points."""

import numpy as np

from app.terminology.bands import Bands


def test_each_limit_is_open_or_closed_as_written_and_missing_stays_missing():
    bands = Bands({"< 50": 3, "<= 100": 1, "> 200": 1, ">= 300": 2})
    values = np.array([-1e9, 49.999999, 50, 100, 100.000001, 200, 200.000001, 299.999999, 300, 1e9, np.nan])
    np.testing.assert_array_equal(bands(values), [3, 3, 1, 1, 0, 0, 1, 1, 2, 2, np.nan])


def test_a_table_by_age_takes_each_rows_own_band():
    bands = Bands([{"from_months": 0, "< 30": 1}, {"from_months": 12, "< 45": 1}])
    points = bands(np.array([40, 40, 20, np.nan]), np.array([11.9, 12, 0, 12]))
    np.testing.assert_array_equal(points, [0, 1, 1, np.nan])
