"""Drift, realised performance and overrides, from assessments whose truth is known."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from sqlalchemy import event

from app.assessment.evidence import value_of
from app.chart.time import DAY, HOUR
from app.evaluation import wilson
from app.monitoring.drift import drift
from app.monitoring.stays import FeedSummary, Mean, ScoreSummary, StaySummary
from app.predictors.shock_outcome import STAND_IN
from app.store import monitoring
from tests.support.monitoring import findings_at, onset, risk, store_stay
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.story import Story, seconds, when


def share(successes, n):
    return {"patients": n, "share": pytest.approx(msgspec.to_builtins(wilson(successes, n)))}


WITHHELD = {"patients": None, "share": None}


@pytest.mark.usefixtures("each_database")
def test_ppv_and_sensitivity_are_by_stay_and_version_and_wait_for_the_stay_to_end():
    service = Service()
    quiet, loud = {"sepsis": risk("old", False)}, {"sepsis": risk("old", True)}
    shadow = {"sepsis": risk("new", True), "preshock": risk("a", True, STAND_IN)}
    stories = {
        "caught": (6, {0: {"risks": loud, "shadow": shadow}, 1: {"risks": loud}, 4: {"sepsis": onset(3)}}),
        "false": (9, {0: {"risks": quiet, "shadow": shadow}, 1: {"risks": loud}, 2: {"risks": loud}}),
        "too-late": (4, {0: {"risks": quiet, "shadow": shadow}, 3: {"risks": loud}, 4: {"sepsis": onset(2)}}),
        "came-septic": (3, {0: {"risks": loud, "sepsis": onset(-5)}}),
        "abstained": (2, {0: {"risks": {"sepsis": risk("old", False, probability=None)}}, 4: {"sepsis": onset(3)}}),
        "still-here": (5, {0: {"risks": loud}, 4: {"sepsis": onset(3)}, 29: {}}),
    }
    for name, (count, by_hour) in stories.items():
        for number in range(count):
            store_stay(service, f"{name}-{number}", by_hour)
    assert service.get("/v1/monitoring")["stale"]
    assert [it["ppv"] for it in findings_at(service, 5)["models"]] == [WITHHELD] * 3

    findings = findings_at(service, 30)
    preshock, new, old = findings["models"]
    assert (old["shadow"], old["note"], old["ppv"], old["sensitivity"]) == (False, None, share(6, 15), share(6, 10))
    assert (new["shadow"], new["ppv"], new["sensitivity"]) == (True, share(10, 19), share(10, 10))
    assert (preshock["label"], preshock["ppv"], preshock["sensitivity"]) == ("septic shock", share(0, 19), WITHHELD)
    assert "stand-in" in preshock["note"]
    assert not findings["stale"]
    metrics = service.request("GET", "/metrics").text
    assert 'sepsis_cds_realised_ppv{bound="value",label="sepsis",model="sepsis",version="old"} 0.4\n' in metrics
    assert "caught" not in metrics + str(findings)


def stored_stays(service):
    with service.site.database.reading() as connection:
        return [msgspec.json.decode(it, type=StaySummary) for it in monitoring.stays(connection)]


@pytest.mark.usefixtures("each_database")
def test_processes_that_race_take_each_hour_once_and_a_purge_takes_the_stay():
    services = [Service() for _ in range(3)]
    values = {hour: {"values": {"wbc": value_of("wbc", hour, seconds(hour), seconds(hour))}} for hour in range(1, 11)}
    store_stay(services[0], "p", values)
    for service in services:
        service.now = seconds(11)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda it: it.scheduler.update_monitoring(), services * 2))
    (stay,) = stored_stays(services[0])
    assert stay.feeds["wbc"].mean == Mean(55, 10)
    services[0].request("DELETE", "/v1/patients/p").raise_for_status()
    assert stored_stays(services[0]) == []


def test_an_hour_reads_no_earlier_assessment_and_old_stays_are_deleted():
    service = Service()
    store_stay(service, "long-ago", {0: {}})
    findings_at(service, 1)
    store_stay(service, "p", {2400: {}})
    plans = []

    def explain(connection, cursor, statement, parameters, context, many):
        if statement.startswith("SELECT"):
            plans.extend(it[3] for it in cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    with service.site.database.reading() as connection:
        event.listen(connection.engine, "before_cursor_execute", explain)
    findings_at(service, 2400)
    assert {it.split()[1] for it in plans if it.startswith("SCAN")} == {"marks", "watched_stays", "watched_hours"}
    assert [it.first_at for it in stored_stays(service)] == [seconds(2400)]


def test_an_onset_that_rested_on_a_retracted_value_is_no_label():
    story = Story().well().infection(-4).measure(0.5, creatinine=2.4)
    service = Service(FaultyEhr(story.resources))
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    findings_at(service.poll(0).poll(1), 1)
    assert list(stored_stays(service)[0].onsets) == ["sepsis"]
    story.last["status"] = "entered-in-error"
    findings_at(service.poll(1.5).poll(2), 2)
    assert stored_stays(service)[0].onsets == {}


@pytest.mark.usefixtures("each_database")
def test_overrides_are_counted_by_topic_and_reason_and_a_clinicians_words_are_not_repeated():
    stories = {f"p{n}": Story(id=f"p{n}", admitted=-6).in_shock() for n in range(14)}
    stories["q"] = Story(id="q", admitted=-6).well().measure(lactate=9)
    ehr = FaultyEhr([])
    service = Service(ehr)
    reasons = ["already-treating"] * 6 + ["not-my-patient"] * 3 + ["Mrs Smith is fine", None, None, None, None, "x"]
    for (id, story), reason in zip(stories.items(), reasons, strict=True):
        ehr.resources = story.resources
        card = service.hook(id, fhirServer=EHR).json()["cards"][0]["uuid"]
        answer = {"card": card, "outcome": "overridden" if reason else "accepted", "outcomeTimestamp": when(0)}
        if reason:
            answer["overrideReason"] = {"reason": {"system": "urn:sepsis-cds:override", "code": reason}}
        service.request("POST", "/cds-services/sepsis-risk/feedback", json={"feedback": [answer]}).raise_for_status()

    findings = findings_at(service, 1)
    hypoperfusion, shock = findings["overrides"]
    assert (shock["topic"], shock["overridden"]) == ("septicshock", share(10, 14))
    given = [shock["reasons"][it] for it in ("already-treating", "not-my-patient", "other", "data-error")]
    assert given == [share(6, 10), share(3, 10), share(1, 10), share(0, 10)]
    assert [hypoperfusion["overridden"], *hypoperfusion["reasons"].values()] == [WITHHELD] * 9
    assert "Smith" not in str(findings)
    assert stored_stays(service) == []  # hooks show us only the sick


NOW = 100 * DAY


def ten_weeks_of_stays(seed, a_day, lactate=1.0, score=1.0, without_wbc=0.2):
    """The arguments change the last two weeks."""
    random, stays = np.random.default_rng(seed), []
    for number, began in enumerate(random.uniform(NOW - 71 * DAY, NOW - DAY, round(70 * a_day))):
        recent, hours = began > NOW - 15 * DAY, int(random.integers(2, 25))
        levels = dict(zip(("lactate", "wbc", "map", "risk"), random.lognormal(0, 0.5, 4).tolist(), strict=True))
        levels["lactate"] *= lactate if recent else 1
        risks = Mean(hours * levels.pop("risk") * (score if recent else 1) / 100, hours)
        if random.random() < (without_wbc if recent else 0.2):
            del levels["wbc"]
        feeds = {name: FeedSummary(mean=Mean(hours * level, hours)) for name, level in levels.items()}
        scores = {"sepsis a": ScoreSummary("sepsis", "a", "sepsis", 6, began, mean=risks)}
        stays.append(StaySummary(number, began, began + hours * HOUR, feeds, scores, read_before=True))
    return stays


def drifted(stays):
    found = drift(stays, NOW)
    return {it.name for it in found if it.drifted}, {it.name for it in found if it.missingness_drifted}


def test_drift_names_what_changed_and_nothing_else():
    assert drifted(ten_weeks_of_stays(0, 3, lactate=1.6)) == ({"lactate"}, set())
    assert drifted(ten_weeks_of_stays(0, 3, score=0.5, without_wbc=0.7)) == ({"sepsis"}, {"wbc"})


def test_a_small_unit_has_few_false_alarms_and_a_huge_one_ignores_a_trivial_shift():
    assert sum(any(drifted(ten_weeks_of_stays(seed, 1.5))) for seed in range(200)) <= 5
    huge = ten_weeks_of_stays(0, 200, lactate=1.08)
    lactate = next(it for it in drift(huge, NOW) if it.name == "lactate")
    assert lactate.shift.low > 0.5
    assert not lactate.drifted


def test_one_patient_who_keeps_coming_back_is_one_patient():
    stays = ten_weeks_of_stays(0, 3, lactate=5)
    for stay in stays:
        stay.patient = -1 if stay.first_at > NOW - 15 * DAY else stay.patient
    lactate = next(it for it in drift(stays, NOW) if it.name == "lactate")
    assert (lactate.recent.median, lactate.shift, lactate.drifted) == (None, None, False)
