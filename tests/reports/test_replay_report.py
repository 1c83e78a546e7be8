import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.assessment.batch import AssessmentConfig
from app.chart.time import HOUR
from app.reports.document import markdown
from app.reports.replay.choices import CHOICES
from app.reports.replay.comparators import alert_hours, at_same_burden
from app.reports.replay.observations import Observations, ReplaySetup, observe_charts
from app.reports.replay.report import replay_report
from app.reports.replay.results import ReplayResults
from app.reports.replay.standards import TREATED
from app.reports.replay.write import write_replay_report
from app.settings import load_settings
from app.site import Site
from tests.reports.sources import Charts
from tests.support.page import Page
from tests.support.story import NORMAL_LABS, Story, period, seconds, shipped_config

SETUP = ReplaySetup(AssessmentConfig())
ODD_UNIT = "<script>east</script>"


def noticed_late():
    """Fever and kidney injury from 12 h ago, and antibiotics only from 5.5 h ago."""
    story = Story().vitals(end=-12).vitals(start=-12, temperature=39.2).measure(-20, **NORMAL_LABS)
    return story.measure(-12, creatinine=2.4).infection(-6).measure(-6, lactate=1.4)


def treated_at_once(admitted=-24, at=-4):
    story = Story(admitted).vitals(end=-3).culture(at - 0.6).doses(at - 1)
    return story.measure(at, creatinine=2.4, lactate=1.4)


@cache
def charts():
    """12 of each: septic and noticed late, septic and treated at once, and well. All are present together."""
    stories = {"late": noticed_late(), "prompt": treated_at_once(), "well": Story().well()}
    made = []
    for kind, story in stories.items():
        chart = story.chart()
        for number in range(12):
            race = "Rare race" if (kind, number) == ("well", 0) else "White"
            patient = chart.patient._replace(id=f"{kind}-{number}", race=race)
            patient = patient._replace(sex="male" if kind == "prompt" else "female")
            place = chart.encounters[0]._replace(
                kind="icu", unit=ODD_UNIT if kind == "late" else "MICU", end=seconds(0)
            )
            made.append(replace(chart, patient=patient, encounters=[place]))
    return made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replay")


@pytest.fixture(scope="module")
def written(folder):
    return write_replay_report(Charts(charts()), folder, SETUP)


def test_a_catch_is_timed_against_the_antibiotic_and_a_miss_is_explained():
    cases = ReplayResults(observe_charts(charts(), SETUP)[1]).cases("sepsis3")
    caught, missed = cases[cases["caught"]], cases[~cases["caught"]]
    assert (len(caught), set(caught["hours_before_antibiotic"])) == (12, {7})
    assert caught["before_action"].all()
    assert (len(missed), set(missed["explanation"])) == (12, {TREATED})


def test_an_alert_that_a_culture_set_off_is_before_the_antibiotic_but_no_news():
    story = Story().vitals().culture(-6).measure(-6, creatinine=2.4, lactate=1.4, temperature=39).doses(-3)
    cases = ReplayResults(observe_charts([story.chart()], SETUP)[1]).cases("sepsis3")
    assert cases[["before_antibiotic", "before_action"]].to_numpy().tolist() == [[True, False]]


def test_an_alert_long_after_onset_catches_nothing():
    story = treated_at_once(admitted=-60, at=-55).vitals(start=-3, map=45, sbp=70)
    replayed, observations = observe_charts([story.chart()], SETUP)
    assert replayed.alerts[0].time > seconds(-55) + 24 * HOUR
    assert list(ReplayResults(observations).cases("sepsis3")["caught"]) == [False]


def test_the_report_answers_in_order_with_the_figures_of_the_tables(written, folder):
    text = markdown(written.report)
    questions = (
        "In brief",
        "How many alerts",
        "Who was caught",
        "What would other",
        "Does it differ",
        "How much could",
    )
    assert [text.index(f"## {question}") for question in questions] == sorted(
        text.index(f"## {question}") for question in questions
    )
    alerts = list(csv.DictReader((folder / "alerts.csv").read_text("utf-8").splitlines()))
    assert f"Of {len(alerts)} alerts" in text
    assert "**50% (31% to 69%)** of cases caught (Sepsis-3)" in text
    assert "It missed 12 of 24 cases. Missed and still untreated 3 h after onset: 0." in text
    assert "By sex, it caught 0% (0% to 24%) in male, against 100% (76% to 100%) in female." in text
    assert written.patients["alerts.csv"] == {alert["patient_id"] for alert in alerts}


def test_only_the_private_files_name_anyone_and_outside_text_stays_text(written, folder):
    report, review = (Page((folder / name).read_text("utf-8")) for name in ("report.html", "review.html"))
    assert ODD_UNIT in report.text
    assert "script" not in report.tags
    assert not any(words in report.text for words in ("Rare race", "late-1", "prompt-1"))
    assert "This file holds patient data" in review.text
    assert all(patient in review.text for patient in written.patients["review.html"])
    assert (review.tags.count("blockquote"), review.tags.count("figure")) == (22, 22)
    assert all((folder / name).stat().st_mode & 0o077 == 0 for name in written.patients)


def test_the_report_and_its_sample_go_by_the_seed_and_not_by_how_the_patients_are_chunked():
    def observed(chunks, seed=0):
        observations = Observations()
        for chunk in chunks:
            observations.extend(observe_charts(chunk, replace(SETUP, seed=seed))[1])
        return observations

    whole, in_parts = observed([charts()]), observed([charts()[:7], [], charts()[7:]])
    assert markdown(replay_report(whole, SETUP)) == markdown(replay_report(in_parts, SETUP))
    assert whole.sample == in_parts.sample != observed([charts()], seed=1).sample


def test_a_score_rests_after_an_alert_and_is_held_to_our_burden():
    assert alert_hours(np.array([np.nan, *[3.0] * 60]), 3) == [1, 25, 49]
    alerts = np.sort(np.random.default_rng(0).poisson(2, (500, 4)), axis=1) * [0, 1, 1, 1]
    for burden in (0, 100, 900, int(alerts[:, 2].sum())):
        assert 0 <= alerts[np.arange(500), at_same_burden(alerts, burden)].sum() - burden <= alerts.max()


@pytest.mark.parametrize("choice", CHOICES[1:], ids=lambda choice: choice.name)
@pytest.mark.parametrize("heading", ["", "[units.MICU]\n"])
def test_the_printed_settings_give_the_policy_that_was_replayed(choice, heading, tmp_path):
    (tmp_path / "settings.toml").write_text(heading + choice.settings)
    assert Site(load_settings(tmp_path / "settings.toml")).policy_for("MICU") == choice.applied_to(
        SETUP.policy_for(None)
    )


def test_a_unit_is_replayed_with_its_own_topics_and_thresholds(tmp_path):
    settings = f'[units.micu]\nthresholds.sepsis = 0.0001\n[units."{ODD_UNIT}"]\ntopics = []'
    (tmp_path / "settings.toml").write_text(settings)
    site, late_and_well = Site(load_settings(tmp_path / "settings.toml")), [charts()[0], charts()[-1]]
    plain, own = ReplaySetup(site.config), ReplaySetup(site.config, site.policy_for, config_for=site.config_for)
    assert {alert.unit for alert in observe_charts(late_and_well, plain)[0].alerts} == {ODD_UNIT}
    assert {(alert.unit, alert.topic) for alert in observe_charts(late_and_well, own)[0].alerts} == {("MICU", "risk")}


def test_the_sites_own_ppv_is_offered_once_enough_stays_were_flagged():
    config = shipped_config()
    setup = ReplaySetup(replace(config, models={"sepsis": config.models["sepsis"].with_threshold(0.0001)}))
    once, observations = observe_charts(charts(), setup)[1], Observations()
    observations.extend(once)
    assert "adopt-ppv" not in markdown(replay_report(observations, setup))
    observations.extend(once)
    assert "sepsis-cds models adopt-ppv SOURCE" in markdown(replay_report(observations, setup))
    assert "| sepsis | 72 | 67% (55% to 76%) |" in markdown(replay_report(observations, setup))
    observations.source.origins.add("simulated")
    assert "adopt-ppv" not in markdown(replay_report(observations, setup))


def test_a_unit_is_named_by_its_location_and_not_by_a_bed():
    story = Story()
    story.last["location"] = [{"location": {"reference": "Location/bed"}}]
    bed = {"name": "Bed 4", "physicalType": {"coding": [{"code": "bd"}]}, "partOf": {"reference": "Location/ward"}}
    story.resources += [
        {"resourceType": "Location", "id": "bed", **bed},
        {"resourceType": "Location", "id": "ward", "name": "4 East"},
    ]
    assert story.chart().encounters[0].unit == "4 East"


def test_a_finished_admission_through_several_wards_is_not_the_first_ones():
    places = [{"location": {"display": name}} for name in ("Admissions lounge", "4 East")]
    story = Story(admitted=None).add("Encounter", status="finished", period=period(-24, 0), location=places)
    assert story.chart().encounters[0].unit == ""
