"""What holds for the whole chart: whose it is, its times, and an outcome for every resource."""

from zoneinfo import ZoneInfo

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.findings import ReadOutcome
from app.sources.fhir.read.reader import read_chart, read_with_outcomes
from app.terminology.lookup import Terminology
from tests.support.feeds import add_result, hours_from_now, infected, monitored, on_a_vasopressor, records_of
from tests.support.story import TERMINOLOGY, Story, chart_of, coded, seconds, when


@pytest.mark.parametrize("link", ["replaces", "replaced-by", "seealso"])
def test_a_merged_record_is_the_same_patients(link):
    new, old = monitored().measure(-3, platelets=40), Story(None, id="old").culture(-5).give("Ceftriaxone", -4)
    linking, other = (old, "p") if link == "replaced-by" else (new, "old")
    linking.resources[0]["link"] = [{"type": link, "other": {"reference": f"Patient/{other}"}}]
    records = records_of([*old.resources, *new.resources])
    found = (
        records.described_patient_ids(),
        assess(read_chart(records.of("p"), TERMINOLOGY), seconds(0), AssessmentConfig()).state,
    )
    assert found == ((["old", "p"], "no-sepsis") if link == "seealso" else (["p"], "sepsis"))


def test_times_with_no_zone_are_the_sites_or_else_a_doubt():
    story = monitored().give("Ceftriaxone", -4).infuse(start=-3).culture(0)
    story.last["authoredOn"] = "2027-01-02T02:00:00"
    story.observe("2524-7", 6, "mmol/L", effectiveDateTime="2027-01-02T04:00:00")
    chart = chart_of(story.resources, terminology=Terminology(timezone=ZoneInfo("America/New_York")))
    assert (assess(chart, seconds(0), AssessmentConfig()).state, hours_from_now(chart.cultures[0].time)) == (
        "septic-shock",
        -5,
    )
    assessment = story.assess()
    assert assessment.state == "cannot-assess"
    assert [(doubt.reason, doubt.concepts) for doubt in assessment.doubts if doubt.matters] == [
        ("no-time-zone", ["culture"]),
        ("no-time-zone", ["lactate"]),
    ]


@pytest.mark.parametrize(("ahead", "state"), [(2, "cannot-assess"), (9, "cannot-assess"), (0.1, "no-sepsis")])
def test_an_ehr_whose_clock_is_ahead(ahead, state):
    record = records_of(Story().vitals(end=ahead + 0.5).resources).of("p")
    assessment = assess(read_chart(record, TERMINOLOGY, read_at=seconds(0)), seconds(0), AssessmentConfig())
    assert (assessment.state, [doubt.reason for doubt in assessment.doubts]) == (state, ["future-time"] * (ahead > 1))


@pytest.mark.parametrize(("years", "weeks"), [(0.01, 29), (30, float("nan"))])
def test_gestational_age_is_an_infants_own(years, weeks):
    found = Story(years=years).measure(-3, gestational_age=29).chart().patient.gestation_weeks
    assert found == pytest.approx(weeks, nan_ok=True)


def test_every_resource_and_component_has_an_outcome():
    story = infected().infuse().ventilate().order("Aspirin", -3).observe("2524-7", 9, "furlongs")
    story.observe(
        "85354-9", 0, "", valueQuantity=None, component=[{"code": coded("8480-6")}, {"code": {"text": "Cuff"}}]
    )
    story.measure(lactate=3).last["status"] = "entered-in-error"
    story.add("Specimen").add("Condition").add("DiagnosticReport").add("MedicationDispense").add("Procedure", code=7)
    record = records_of(story.vitals(every=0.5).resources).of("p")
    chart, outcomes = read_with_outcomes(record, TERMINOLOGY)
    clinical = sum(len(filed) for kind, filed in record.resources.items() if kind is not fhir.Patient)
    assert outcomes.total() == clinical + 2
    assert outcomes[ReadOutcome.DOUBT] == 5 <= len(chart.doubts)


@pytest.mark.parametrize("never_set", ["1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z", "1900-01-01T00:00:00-05:00"])
def test_a_time_that_was_never_set_is_a_doubt(never_set):
    story = add_result(on_a_vasopressor(), coded("2524-7"), 5, "mmol/L", effectiveDateTime=never_set)
    assert story.assess().cannot_assess == ["1 lactate result could not be used (no time)"]


def test_a_baseline_needs_no_hour():
    story = infected().measure(-2, creatinine=2.6)
    assert story.assess().state == "sepsis"
    add_result(story, coded("2160-0"), 2.5, "mg/dL", effectiveDateTime=when(-1000)[:10])
    assert story.assess().state == "suspected-infection"


@pytest.mark.parametrize(
    ("mistyped", "shown"),
    [({"lactate": 5}, ["1 lactate result could not be used (dated in the future)"]), ({"map": 50}, [])],
)
def test_a_date_far_in_the_future_is_a_doubt_about_that_entry_which_a_good_value_supersedes(mistyped, shown):
    record = records_of(Story().vitals().measure(24 * 365, **mistyped).resources).of("p")
    assessment = assess(read_chart(record, TERMINOLOGY, read_at=seconds(0)), seconds(0), AssessmentConfig())
    assert (assessment.cannot_assess, [doubt.reason for doubt in assessment.doubts]) == (shown, ["future-time"])
