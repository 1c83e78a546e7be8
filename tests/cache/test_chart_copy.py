"""The copy gives the same assessment as the whole chart, for work in proportion to what is new."""

from itertools import count
from pathlib import Path
from unittest.mock import AsyncMock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import app
from app.cache import days, refresh
from app.cache.fetching import Fetched
from app.cache.vitals import READER_PATHS, Vitals
from app.chart.chart import Chart, Measurements, Patient
from app.sources.fhir.client import requests
from app.sources.fhir.read.decoding import decode
from app.terminology.catalog import MEASUREMENTS
from tests.support.polled_patient import PolledPatient
from tests.support.service import EHR, Service
from tests.support.story import Story, seconds, when

READINGS = st.lists(st.tuples(*[st.integers(0, 4)] * 4), max_size=30)


def measurements(rows):
    concept, time, known, value = np.array(rows, dtype=float).reshape(-1, 4).T
    return Measurements.of(concept.astype(np.int64), time, known, value)


@settings(derandomize=True, deadline=None)
@given(READINGS, READINGS)
def test_settled_arrays_join_a_chart_as_if_they_had_been_read_with_it(settled, recent):
    vitals = Vitals.unpacked(Vitals(measurements(settled)).packed())
    joined = vitals.added_to(Chart(Patient("p"), measurements=measurements(recent))).measurements
    assert np.array_equal(joined, measurements(settled + recent))


@pytest.fixture
def dense(monkeypatch):
    """A six-day stay that counts as densely charted."""
    monkeypatch.setattr(days, "DENSE_RECENT", 10)
    story = Story(-144).in_shock().vitals(0, 30).measure(-100, gcs=9).measure(-90, heart_rate=9000)
    return PolledPatient(story)


def test_a_dense_stay_is_read_a_day_at_a_time_and_assessed_as_if_read_at_once(dense):
    first_read = sum(size for _, size in dense.requests)
    dense.assert_same_as_reading_it_all()
    dense.poll(0.6)
    assert sum(size for _, size in dense.requests) < first_read / 2
    for hours in (13, 13.1):  # past midnight, when one more day is settled
        dense.poll(hours)
        dense.assert_same_as_reading_it_all()


def test_a_correction_to_any_day_is_seen_in_its_turn(dense):
    for resource in dense.story.resources:
        if resource.get("effectiveDateTime") in (when(-120), when(-50)):
            resource["status"] = "entered-in-error"
    dense.publish()
    for turn in range(1, 10):
        dense.poll(turn * 0.51)
    assert not np.isin(dense.stored_chart().measurements.time, [seconds(-120), seconds(-50)]).any()


def test_days_that_cannot_be_read_yet_are_a_doubt_and_are_read_later(monkeypatch):
    monkeypatch.setattr(days, "DENSE_RECENT", 10)
    with monkeypatch.context() as failing:
        failing.setattr(days.ChartFetcher, "only", AsyncMock(return_value=Fetched(gaps={"refused"})))
        polled = PolledPatient(Story(-144).well())
        assert "earlier vital signs have not been read yet" in polled.poll()["cannot_assess"]
    assert polled.poll()["cannot_assess"] == []
    polled.assert_same_as_reading_it_all()


def test_arrays_are_made_again_when_the_dictionary_changes(tmp_path):
    polled = PolledPatient(Story().well())
    overlay = tmp_path / "overlay.toml"
    overlay.write_text(f'[codes."http://loinc.org"]\nignore = ["{MEASUREMENTS["heart_rate"].loinc[0]}"]')
    assert MEASUREMENTS["heart_rate"].index in polled.stored_chart().measurements.concept
    polled.service = Service(fhir_url=EHR, overlays=[str(overlay)])
    concepts = polled.stored_chart().measurements.concept
    assert (MEASUREMENTS["heart_rate"].index in concepts, (concepts == MEASUREMENTS["spo2"].index).sum()) == (False, 24)


def test_the_readers_fingerprint_names_no_path_that_has_moved():
    assert [path for path in READER_PATHS if not (Path(app.__file__).parent / path).exists()] == []


def test_with_no_batch_a_bed_costs_five_requests_a_minute_and_what_is_new_is_seen_at_once():
    polled = PolledPatient(Story().well().infection(-4), fhir_profile="epic")
    sent = 0
    for minute in range(1, 61):
        at = minute / 60
        if minute % 10 == 2:
            polled.story.measure(at, heart_rate=80 + minute)
        elif minute == 23:
            polled.story.measure(at, creatinine=3, lactate=5)
        elif minute == 37:
            polled.story.infuse(start=at)
        polled.publish().poll(at + 1e-6)
        sent += len(polled.requests)
        if minute in (12, 23, 37):
            polled.assert_same_as_reading_it_all()
    assert sent / 60 <= 5


def test_with_no_batch_an_order_is_seen_within_five_cycles():
    polled = PolledPatient(Story().well().give("meropenem", -1), fhir_profile="epic", reread_minutes=1e6)
    polled.story.culture(0)
    assert [polled.publish().poll()["state"] for _ in range(5)][-1] == "suspected-infection"


def test_a_response_that_brings_nothing_new_is_not_decoded_whatever_its_bundles_are_called(monkeypatch):
    polled = PolledPatient(Story().well(), reread_minutes=1e6)
    search, numbers, decoded = polled.server.search, count(), []
    polled.server.search = lambda url: search(url).replace(b"{", b'{"id":"%d",' % next(numbers), 1)
    monkeypatch.setattr(requests, "decode", lambda body: decoded.append(body) or decode(body))
    monkeypatch.setattr(refresh, "REASSESS_EVERY", 1e9)
    assert (polled.poll(0.02)["data_age_seconds"], decoded) == (0, [])
    polled.story.measure(0, platelets=40)
    assert (polled.publish().poll(0.04)["score"], len(decoded)) == (3, 1)
