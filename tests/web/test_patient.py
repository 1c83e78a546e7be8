import re

import numpy as np
import pytest

from app.assessment.batch import Batch
from app.chart.stays import stay_at
from app.web.lanes import CourseTimeline
from app.web.plot import COLUMNS, line
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story, seconds, shipped_config
from tests.support.unit import read, rows, watching, words


def timeline(story, hours=None):
    course = CourseTimeline(Batch([stay_at(story.chart(), seconds(0))], shipped_config()), hours)
    return course, {lane.label: lane for lanes in course.groups().values() for lane in lanes}


def test_the_page_gives_the_state_the_evidence_and_the_course():
    page = read(watching().poll(0), "/patients/shock")
    expected = (
        "Bed 3 Testpatient shock 60 years, female",
        "Septic shock Repeat lactate. Lactate 4.6 mmol/L",
        "Sepsis with lactate 4.6 mmol/L and norepinephrine",
        "Blood culture and meropenem",
        "Repeat lactate due in 4 h",
        "Liver ? Unmeasured",
        "Norepinephrine 0.2 µg/kg/min, running",
        "Shock onset 02 Jan 10:00 UTC",
    )
    assert [it for it in expected if it not in page] == []


def test_everything_lies_on_one_time_axis():
    course, lanes = timeline(Story().in_shock(), hours=10)  # an hour is 10 wide
    assert {onset.text: onset.x for onset in course.onsets()} == {
        "Infection suspected": 60,
        "Sepsis onset": 60,
        "Shock onset": 80,
    }
    assert [point.x for point in lanes["Lactate"].points] == [60, 80]
    assert [point.x for point in lanes["Meropenem"].points + lanes["Blood culture"].points] == [65, 60]
    assert [(block.x, block.width) for block in lanes["Norepinephrine"].blocks] == [(80, 20)]
    states = [(block.x, block.text) for block in lanes["State"].blocks]
    assert states == [(0, "Sepsis criteria not met"), (70, "Sepsis"), (80, "Septic shock")]
    assert [(block.x, block.text) for block in lanes["Renal"].blocks] == [(0, "unmeasured"), (60, "2")]
    assert lanes["Sepsis risk"].guide.text.startswith("alert level")


def test_nothing_is_drawn_that_was_not_yet_known():
    story = Story().well().measure(-1, issued=1, lactate=9).give("Meropenem", 2).infuse(start=1).culture(1)
    _, lanes = timeline(story)
    assert (lanes["Lactate"].points, lanes.keys() & {"Meropenem", "Norepinephrine", "Blood culture"}) == ([], set())


def test_what_began_this_minute_and_a_drug_of_unknown_dose_still_show():
    _, lanes = timeline(Story().septic().measure(0, lactate=4.6).infuse(start=0, dosage=None))
    newest, drug = lanes["State"].blocks[-1], lanes["Norepinephrine"]
    assert (newest.text, newest.width > 1) == ("Septic shock", True)
    assert (drug.latest, drug.unit, drug.blocks[0].width > 0) == ("Running", "dose unknown", True)


def test_a_thinned_line_keeps_its_spikes_and_its_gaps():
    x, y = np.linspace(0, 100, 40_000), 50 + np.sin(np.arange(40_000.0))
    y[12_345], y[23_456], y[30_000:31_000] = 3, 97, np.nan
    path = line(x, y)
    heights = [float(it) for it in re.findall(r" ([\d.]+)", path)]
    assert (min(heights), max(heights), path.count("M"), len(heights) < 3 * COLUMNS) == (3, 97, 2, True)


def test_a_child_gets_phoenix_and_an_unvalidated_model_is_called_so():
    page = read(watching({"Cot": Story(years=4).well()}).poll(0), "/patients/p")
    assert ("Phoenix by organ" in page, "SOFA by organ" in page) == (True, False)
    assert re.search(r"Pediatric sepsis risk unvalidated .* simulated patients, unvalidated. It raises no alert", page)


def test_a_raised_risk_is_explained_and_an_unvalidated_one_raises_nothing():
    beds = {"Bed 1": Story().vitals(heart_rate=125, temperature=39), "Cot": Story(years=4, id="child").well()}
    service = watching(beds, threshold=0.0).poll(0)
    assert re.search(r"Raised risk .* over its alert level of 0%. (Why:|No single value)", read(service, "/patients/p"))
    board = rows(service)
    assert re.search(r"Raised risk .* raised .* Acknowledge", board["Bed 1"])
    assert re.fullmatch(r"Testpatient Sepsis criteria not met .* unvalidated .* Read just now", board["Cot"])


@pytest.mark.parametrize("poller_lives", [True, False])
def test_a_stale_chart_never_reads_as_well(poller_lives):
    service = watching().poll(0)
    service.ehr.down = True
    service.now += 3600
    if poller_lives:
        service.poll()
    well, ill = read(service, "/patients/well"), read(service, "/patients/shock")
    expected = ("This chart is stale", "Sepsis is not ruled out", "no reassurance", "none in what could be read")
    assert ([it for it in expected if it not in well], "criteria not met" in well) == ([], False)
    assert ("May be worse than shown" in ill, "on norepinephrine" in ill) == (True, True)


def test_without_a_chart_the_last_assessment_is_shown_as_old():
    service = watching().poll(0)
    service.request("PUT", "/v1/census", json={"patients": []})
    service.ehr.down = True
    service.now += 7200
    well, ill = read(service, "/patients/well"), read(service, "/patients/shock")
    assert all("last stored assessment, made 2 h ago" in it and "not watched" in it for it in (well, ill))
    assert ("Septic shock Last known" in ill, "Cannot assess" in well, "not met" in well) == (True, True, False)


def test_another_source_s_patient_of_that_id_is_not_this_one():
    refusal = watching().poll(0).request("GET", "/patients/shock", params={"source": "https://other.example/fhir/"})
    assert (refusal.status_code, "Sepsis is not ruled out" in words(refusal.text)) == (404, True)


def test_comfort_care_silences_the_page_as_it_does_the_card():
    service = watching({"Bed 1": Story().in_shock()}).poll(0)
    service.request("POST", f"/alerts/{service.alerts()[0]['id']}", data={"answer": "comfort-care"})
    assert re.search(r"Sepsis alerts are silenced .* Silent until reopened", read(service, "/patients/p"))


def test_a_patient_who_has_died_or_was_never_admitted_or_has_no_data():
    dead = Story(id="dead").septic()
    dead.resources[0]["deceasedBoolean"] = True
    for story, expected in (
        (dead, " Died "),
        (Story(None, id="home"), "No current admission"),
        (Story(0, id="new"), "no heart rate or blood pressure"),
    ):
        assert expected in read(Service(FaultyEhr(story.resources)), f"/patients/{story.id}?hours=all")


def test_a_demo_shows_no_real_patient():
    assert Service(FaultyEhr(Story().septic().resources), demo=True).request("GET", "/patients/p").status_code == 404
