"""`replay`: the alerts that past stays would have had."""

import csv
import json

from app.alerts.limits import DEFAULT_LIMITS
from app.alerts.policy import Policy
from app.alerts.situation import situation_of
from app.assessment.assess import assess
from app.chart.time import iso
from app.replay.admissions import admissions_of
from app.replay.run import Scenario, histories, replay
from tests.support.command import run
from tests.support.story import Story, bundle, period, seconds, shipped_config
from tests.support.timely_ehr import timely_service

HOURS = 32


def admitted(id, years=60):
    story = Story(0, years, id)
    story.resources[1]["period"] = period(0, HOURS)
    return story


def cohort():
    """Between them, these have each kind of alert, and alerts that resolve, return and replace one another."""
    shock = admitted("shock").vitals(0, HOURS, 3, temperature=38.9, heart_rate=120).measure(0.5, 2.5, creatinine=2.5)
    shock.infection(4, until=HOURS).infuse(start=9.5, end=20.5).measure(10.2, 11.4, lactate=4).measure(19.5, lactate=9)
    low = admitted("low").infection(0, until=HOURS).measure(1, creatinine=2.2, lactate=1.2)
    low.vitals(0, 5, 3).vitals(5, 8, map=57).vitals(8, 18, 4).vitals(18, 22, map=58).vitals(22, HOURS, 3, map=43)
    undosed = admitted("undosed").vitals(0, HOURS, 4).culture(2).order("cefepime", 2.5).measure(3, platelets=60)
    child = admitted("child", 6).vitals(0, 9, 4, sbp=100, dbp=55, map=70).vitals(9, HOURS, 4, sbp=76, dbp=45, map=55)
    return [shock, low, undosed, child]


def test_a_replay_gives_the_same_alerts_as_the_poller():
    stories = cohort()
    service = timely_service(stories)
    for hour in range(HOURS + 1):
        for alert in service.poll(hour).alerts():
            if alert["status"] == "open":
                service.request("POST", f"/v1/alerts/{alert['id']}/acknowledge")

    polled = [
        (alert["patient_id"], alert["raised_at"], alert["topic"], alert["indicator"], alert["closed_as"] or "left")
        for alert in service.alerts(closed=True)
        if alert["patient_id"]
    ]
    found = replay([story.chart() for story in stories], service.site.config)
    assert sorted(polled) == sorted(
        (alert.patient_id, iso(alert.time), alert.topic, alert.indicator, alert.closed_as) for alert in found.alerts
    )
    assert {alert.topic for alert in found.alerts} >= {
        "possiblesepsis",
        "sepsis",
        "hypoperfusion",
        "septicshock",
        "worsening",
    }
    assert any(alert.returns for alert in found.alerts)


def test_each_hour_is_judged_on_what_a_live_assessment_would_have_known():
    config = shipped_config()
    for history in histories([admission for story in cohort() for admission in admissions_of(story.chart())], config):
        for situation in history.situations[::5]:
            assert situation == situation_of(assess(history.admission.hospital_stay.chart, situation.time, config))


def through_the_hospital():
    story = admitted("=p").vitals(0, HOURS, 2).measure(1, lactate=5).measure(30, lactate=6).measure(2, lactate=1)
    part_of = {"partOf": {"reference": f"Encounter/{story.resources[1]['id']}"}, "status": "finished"}
    story.add("Encounter", period=period(0, 3), **part_of, **{"class": {"code": "EMER"}})
    return story.add(
        "Encounter", period=period(6, 20), **part_of, **{"class": {"code": "ACUTE"}}, type=[{"text": "ICU"}]
    )


def test_emergency_and_ward_hours_are_replayed_and_counted_apart():
    found = replay([through_the_hospital().chart()], shipped_config())
    assert [(alert.time, alert.setting) for alert in found.alerts] == [(seconds(1), "emergency"), (seconds(30), "ward")]
    assert [(stay.hours, stay.icu_hours, stay.alerts, stay.icu_alerts) for stay in found.stays] == [
        (HOURS + 1, 15, 2, 0)
    ]


def test_limits_can_be_changed_for_a_run_or_for_a_unit():
    charts, lenient = [through_the_hospital().chart()], Policy(DEFAULT_LIMITS.changed({"lactate_high": 5.5}))
    for scenario in (Scenario(lenient), Scenario(units={"": lenient})):
        assert [alert.time for alert in replay(charts, shipped_config(), scenario).alerts] == [seconds(30)]


def test_the_command_writes_both_tables_and_a_summary(tmp_path):
    source = tmp_path / "stays.json"
    source.write_text(json.dumps(bundle([*cohort()[0].resources, *through_the_hospital().resources])))
    result = run("replay", source, "--out", tmp_path / "new" / "out")
    assert (result.status, "Alerts a patient-day" in result.out) == (0, True), result.err
    alerts, stays = (
        list(csv.DictReader((tmp_path / "new/out" / name).read_text().splitlines()))
        for name in ("alerts.csv", "stays.csv")
    )
    assert list(alerts[0])[:6] == ["patient_id", "encounter_id", "time", "topic", "indicator", "reason"]
    (untreated,) = (alert for alert in alerts if alert["reason"] == "untreated")
    assert (untreated["time"], untreated["hours_to_antibiotics"]) == (iso(seconds(3)), "2")
    assert {stay["patient_id"] for stay in stays} == {"shock", "'=p"}
    assert sum(int(stay["alerts"]) for stay in stays) == len(alerts)


def test_a_source_with_no_stay_leaves_the_last_files_as_they_were(tmp_path):
    (tmp_path / "nobody.json").write_text(json.dumps(bundle(Story(None).resources)))
    (tmp_path / "alerts.csv").write_text("kept")
    result = run("replay", tmp_path / "nobody.json", "--out", tmp_path)
    assert (result.status, "no stay" in result.err, (tmp_path / "alerts.csv").read_text()) == (1, True, "kept")
