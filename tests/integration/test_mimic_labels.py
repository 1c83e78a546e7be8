"""Labels and bundles on 140 real ICU stays."""

import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.chart.time import parse_moment
from benchmarks.mimic_labels import against_discharge_codes, against_mimic_code, hourly_states
from tests.support.story import site


@pytest.fixture(scope="module")
def charts(shared_data):
    source = site().open(str(shared_data / "mimic-iv-fhir"))
    return [source.chart(id) for id in source.patient_ids()]


def test_the_mimic_code_variant_agrees_with_mimic_code(charts, shared_data):
    agreement = {name: it.value for name, it in against_mimic_code(charts, shared_data / "mimic-iv-key").items()}
    assert min(agreement[it] for it in ("respiration", "coagulation", "liver", "cardiovascular")) >= 0.98
    assert min(agreement[it] for it in ("cns", "renal", "sepsis")) >= 0.95


def test_the_default_finds_coded_sepsis_and_spares_surgery(charts, shared_data):
    hours = hourly_states(charts, shared_data / "mimic-iv-key")
    found = {name: figures[:2] for name, figures in against_discharge_codes(hours).items()}
    assert found["coded sepsis found"] in {(19, 20), (20, 20)}
    assert found["coded shock found in shock or on a vasopressor"] in {(10, 12), (11, 12), (12, 12)}
    assert found["cardiac surgery called sepsis"] in {(0, 18), (1, 18), (2, 18), (3, 18)}


def assessed(charts, patient, moment):
    return assess(
        next(chart for chart in charts if chart.patient.id == patient), parse_moment(moment), AssessmentConfig()
    )


def step(assessment, name):
    return next(step for step in assessment.bundle.steps if step.name == name)


def test_a_mean_pressure_in_the_forties_is_a_step_undone(charts):
    assessment = assessed(charts, "e5408569-9931-5afe-b62d-4175e6b44784", "2153-02-14T23:00Z")
    assert (assessment.state, step(assessment, "map").status) == ("sepsis", "overdue")


def test_new_shock_is_not_treated_by_last_weeks_dose(charts):
    assessment = assessed(charts, "e1de99bc-3bc5-565e-9ee6-69675b9cc267", "2156-04-20T01:00Z")
    antibiotics = step(assessment, "antibiotics")
    assert (assessment.state, antibiotics.status, antibiotics.note) == ("septic-shock", "due", "ordered")


def test_antibiotics_are_not_overdue_for_days_in_an_afebrile_patient(charts):
    assessment = assessed(charts, "76202c51-1b9d-5cc2-a7bc-3dfb2ac3ab32", "2118-11-19T20:00Z")
    steps = assessment.bundle.steps if assessment.bundle else []
    assert [step.name for step in steps if step.status in ("due", "overdue")] == []
