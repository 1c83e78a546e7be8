"""Many readings of one code are read as arrays, which must give what reading them one by one does."""

import random

import pytest

from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import Terminology
from tests.support.story import Story, chart_of, coded, period, quantity, when

ODDITIES = [
    {"valueQuantity": quantity(100.4, "[degF]")},
    {"valueQuantity": quantity(9000, "Cel")},
    {"valueQuantity": quantity(1e308, "Cel")},
    {"valueQuantity": quantity("37.5", "Cel")},
    {"valueQuantity": quantity(37, "furlong")},
    {"valueQuantity": quantity(40, "Cel") | {"comparator": ">"}},
    {"valueQuantity": {"unit": "Cel"}},
    {"valueQuantity": None, "valueString": "38.5 Cel"},
    {"valueSampledData": {"origin": quantity(36, "Cel"), "period": 60000, "data": "1 E 2"}},
    {"effectiveDateTime": None, "effectivePeriod": period(-3, -2)},
    {"effectiveDateTime": "2027-01-02T05:00:00"},
    {"issued": when(-0.1)},
    {"issued": "yesterday"},
    {"status": " Entered-In-Error"},
    {"status": "amended"},
    {"code": "temperature"},
]


def readings_and_doubts(story):
    chart = story.chart()
    return [column.tolist() for column in chart.measurements], sorted(map(repr, chart.doubts))


@pytest.mark.parametrize("place", [0, 20], ids=["first", "later"])
@pytest.mark.parametrize("oddity", ODDITIES, ids=str)
def test_an_odd_reading_among_plain_ones(monkeypatch, oddity, place):
    story, dice = Story(), random.Random(0)
    for number in range(40):
        at = -number / 2
        pressures = [
            {"code": coded(code), "valueQuantity": quantity(dice.uniform(50, 140), "mm[Hg]")}
            for code in ("8480-6", "8462-4")
        ]
        story.observe("85354-9", 0, "", at, valueQuantity=None, component=pressures)
        story.observe("1922-4", dice.uniform(0, 9), "mEq/L", at, at + 1)  # a base deficit, which changes sign
        story.measure(at, temperature=dice.uniform(35, 41))
        if number == place:
            story.last.update(oddity)
    together = readings_and_doubts(story)
    assert len(together[0][0]) >= 159
    monkeypatch.setattr("app.sources.fhir.read.plain_readings.needs_no_context", lambda concept, code: False)
    assert together == readings_and_doubts(story)


@pytest.mark.parametrize("shape", [{"valueQuantity": {"value": 40}}, {"valueQuantity": None, "valueString": "40"}])
def test_a_volume_in_the_unit_that_the_site_states_is_no_daily_total(tmp_path, shape):
    overlay = tmp_path / "site.toml"
    overlay.write_text('[codes."urn:site"]\nurine = [{ code = "out", unit = "mL" }]')
    story = Story().observe("out", 0, "", -1, **shape)
    story.last["code"] = coded("out", "urn:site")
    measurements = chart_of(story.resources, terminology=Terminology([overlay])).measurements
    assert measurements.concept.tolist() == [MEASUREMENTS["urine"].index]
