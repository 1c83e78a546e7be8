"""A model that fails on one patient changes nothing for those who are assessed with them."""

from dataclasses import replace

import pytest

from app.assessment.assess import assess, assess_together
from app.predictors.model import Model
from app.predictors.onset import OnsetModel
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story, seconds, shipped_config


@pytest.fixture
def fail_on_patient_q(monkeypatch):
    def patch(model_class, method):
        original = getattr(model_class, method)

        def failing(model, course, *arguments, **named):
            if any(stay.chart.patient.id == "q" for stay in course.grid.stays):
                raise ZeroDivisionError
            return original(model, course, *arguments, **named)

        monkeypatch.setattr(model_class, method, failing)

    patch(Model, "score_at")
    patch(OnsetModel, "estimate")


def test_a_shadow_model_is_marked_failed_for_that_patient_alone(fail_on_patient_q):
    shipped = shipped_config()
    config = replace(shipped, models={}, onset=None, shadow=shipped.models, shadow_onset=shipped.onset)
    patients = [(Story(id=name).septic().chart(), seconds(0)) for name in "pqr"]
    together = assess_together(patients, config)
    assert together == [assess(chart, at, config) for chart, at in patients]
    assert [it.shadow["preshock"].abstained for it in together] == [
        None,
        "the model failed with ZeroDivisionError",
        None,
    ]
    assert [it.shadow_onset.hours is None for it in together] == [False, True, False]


def test_a_live_model_still_answers_for_the_others_in_a_poll(fail_on_patient_q, monkeypatch):
    monkeypatch.setattr("app.polling.poller.WAIT_FOR_OTHERS", 0.5)
    service = Service(FaultyEhr(Story().septic().resources + Story(id="q").well().resources))
    service.request("PUT", "/v1/census", json={"patients": ["p", "q"]})
    unaffected, failed = service.poll().get("/v1/census")["patients"]
    assert (unaffected["state"], failed["state"]) == ("sepsis", "no-sepsis")
    assert (unaffected["failed_models"], bool(failed["failed_models"])) == ([], True)
    assert unaffected["risks"]["preshock"] > 0
