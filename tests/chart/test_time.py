"""Times as people type them, and as we write them."""

import pytest

from app.chart.time import iso, parse_moment
from app.errors import InputError


@pytest.mark.parametrize("typed", ["2027-01-02t05:00z", " 2027-01-02T00:00-05:00", "2027-01-02T06:00:00 01:00"])
def test_a_time_with_its_zone(typed):
    assert iso(parse_moment(typed)) == "2027-01-02T05:00:00Z"


@pytest.mark.parametrize("typed", ["2027-01-02", "2027-01-02T05:00", "noon", "0001-01-01T00:00Z", ""])
def test_any_other_time_is_refused_with_an_example(typed):
    with pytest.raises(InputError, match="as in 2027"):
        parse_moment(typed)
