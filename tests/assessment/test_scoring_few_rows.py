"""A live assessment scores only the rows that it needs, which must give what scoring every row does."""

import numpy as np
import pytest

from app.assessment.batch import Batch
from app.chart.stays import stay_at
from app.predictors.physiomarkers.streams import has_window
from tests.support.story import WELL, Story, seconds, shipped_config

UNWELL = WELL | {"heart_rate": 135, "respiratory_rate": 34, "temperature": 39.6, "sbp": 88, "dbp": 45, "map": 59}


def batch_of(*stories):
    return Batch([stay_at(story.chart(), seconds(0)) for story in stories], shipped_config())


def unwell_during(*spells):
    story = Story(-300)
    for hour in range(-300, 1):
        story.measure(hour, **UNWELL if any(first <= hour <= last for first, last in spells) else WELL)
    return story


@pytest.mark.parametrize(
    "spells",
    [[(-10, 0)], [(-200, 0)], [(-250, -110), (-90, 0)], [(-250, -150), (-90, 0)], [(-250, -80), (-40, 0)]],
    ids=["new", "old", "after a short lull", "after a long lull", "after a long and recent lull"],
)
def test_an_alert_is_dated_from_its_first_crossing_however_long_ago(spells):
    batch = batch_of(unwell_during(), unwell_during(*spells))
    model, rows = batch.config.models["sepsis"], batch.grid.offsets[1:] - 1
    few, every = batch.score_at(model, rows), batch.score(model)
    assert few.alert[rows].tolist() == [False, True]
    assert few.probability[rows].tolist() == every.probability[rows].tolist()
    assert few.alerting_since[rows[1]] == every.alerting_since[rows[1]]
    assert few.ppv(rows[1]) == every.ppv(rows[1])


def test_a_monitored_patient_costs_one_window():
    story, noise = Story(-6), np.random.default_rng(0)
    for minute in range(-360, 1):
        story.measure(minute / 60, **{name: round(value + noise.normal(), 1) for name, value in WELL.items()})
    batch = batch_of(story)
    model, rows = batch.config.models["physiomarkers"], batch.grid.offsets[1:] - 1
    few, every = batch.score_at(model.with_threshold(0.999), rows), batch.score(model)
    assert has_window(few.features).sum() == 1 < has_window(every.features).sum()
    assert few.probability[-1] == every.probability[-1]
