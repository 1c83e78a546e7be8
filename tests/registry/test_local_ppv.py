"""The PPV moves to the hospital's own: from a replay of its history, and by itself as outcomes mature."""

from dataclasses import replace

import msgspec
import pytest

from app.chart.chart import Encounter
from app.chart.time import DAY
from app.clinical.definitions import DEFAULT
from app.errors import InputError
from app.predictors.card import Span
from app.training.alert_counts import count_alerts
from tests.support.command import run
from tests.support.monitoring import findings_at, onset, risk, store_stay
from tests.support.service import Service
from tests.support.story import Story, seconds, shipped_models

ILL = {"heart_rate": 140, "respiratory_rate": 34, "temperature": 39.6, "sbp": 92, "dbp": 48, "map": 72, "fio2": 60}


def discharged(story):
    return replace(story.chart(), encounters=[Encounter(seconds(story.admitted), seconds(0), "icu", "icu", "icu")])


def in_two_chunks(charts):
    return lambda work: (work(iter(chunk)) for chunk in (charts[::2], charts[1::2]))


def ill():
    return Story(-12).vitals(**ILL).measure(-11, wbc=22, bun=50)


@pytest.fixture(scope="module")
def history():
    """Sixty stays alert and 15 of them turn septic. The others are quiet, came in septic, or are not over."""
    septic = discharged(ill().infection(-4).measure(-4, creatinine=4))
    came_septic = discharged(ill().infection(-13).measure(-13, creatinine=4))
    quiet = discharged(Story(-12).vitals())
    return [*[septic] * 15, *[discharged(ill())] * 45, *[quiet] * 5, came_septic, ill().chart()]


def test_a_replay_is_adopted_by_the_service_and_can_be_forgotten(history):
    service = Service()
    site, shipped = service.site, shipped_models()["sepsis"]
    counts = site.registry.adopt_ppv({"sepsis": shipped}, in_two_chunks(history), DEFAULT)["sepsis"]
    assert (counts.stays, counts.at(shipped.card.threshold)) == (65, (15, 60))
    served = site.refresh_models().models["sepsis"]
    assert (served.ppv.basis, served.ppv.alerts, served.ppv.overall.value) == ("site", 60, 0.25)
    assert served.card == shipped.card

    assert run("models", "adopt-ppv", "--forget").status == 0
    assert site.refresh_models().models["sepsis"].ppv == shipped.ppv


@pytest.mark.parametrize("origin", ["simulated", "public"])
def test_other_patients_than_the_hospitals_are_refused(registry, history, origin):
    stranger = replace(history[0], patient=history[0].patient._replace(origin=origin))
    with pytest.raises(InputError, match="not this hospital's"):
        registry.adopt_ppv(shipped_models(), in_two_chunks([*history[:2], stranger]), DEFAULT)


def test_stays_that_the_model_learned_from_are_not_counted(history):
    shipped = shipped_models()["sepsis"]
    card = msgspec.structs.replace(shipped.card, span=Span.between(seconds(0) - 90 * DAY, seconds(0)))
    assert count_alerts({"sepsis": replace(shipped, card=card)}, history[:3], DEFAULT, "here")["sepsis"].stays == 0


def test_matured_outcomes_move_the_ppv_with_nobody_asking_and_at_any_threshold():
    service, version = Service(), shipped_models()["sepsis"].card.version
    threshold = shipped_models()["sepsis"].card.threshold

    def at(probability):
        scored = risk(version, probability >= threshold, probability=probability)
        return {"risks": {"sepsis": msgspec.structs.replace(scored, threshold=threshold)}}

    stories = {
        "high": (20, {0: at(0.001), 1: at(3 * threshold), 4: {"sepsis": onset(3)}}),
        "high-false": (35, {0: at(3 * threshold)}),
        "low-false": (25, {0: at(1.1 * threshold)}),
        "too-late": (10, {0: at(0.001), 3: at(0.9), 4: {"sepsis": onset(2)}}),
    }
    for name, (count, by_hour) in stories.items():
        for number in range(count):
            store_stay(service, f"{name}-{number}", by_hour)
    findings_at(service, 5)
    assert service.site.refresh_models().models["sepsis"].ppv.basis != "site"

    findings_at(service, 30)
    served = service.site.refresh_models().models["sepsis"]
    assert (served.ppv.basis, served.ppv.alerts, served.ppv.overall.value) == ("site", 80, 0.25)
    assert served.with_threshold(2 * threshold).ppv.overall.value == pytest.approx(20 / 55)
