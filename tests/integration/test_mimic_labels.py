"""Labels and cards on 140 real ICU stays."""

import pytest

from benchmarks.mimic_labels import against_discharge_codes, against_mimic_code, replay
from tests.story import site


@pytest.fixture(scope="module")
def charts(shared_data):
    source = site().open(str(shared_data / "mimic-iv-fhir"))
    return [source.chart(id) for id in source.patient_ids()]


def test_the_mimic_code_variant_agrees_with_mimic_code(charts, shared_data):
    agreement = {name: it.value for name, it in against_mimic_code(charts, shared_data / "mimic-iv-key").items()}
    assert min(agreement[it] for it in ("respiration", "coagulation", "liver", "cardiovascular")) >= 0.98
    assert min(agreement[it] for it in ("cns", "renal", "sepsis")) >= 0.95


def test_the_default_catches_coded_sepsis_spares_surgery_and_seldom_interrupts(charts, shared_data):
    hours = replay(charts, shared_data / "mimic-iv-key", site().method)
    found = {name: figures[:2] for name, figures in against_discharge_codes(hours).items()}
    assert found["coded sepsis caught"] in {(19, 20), (20, 20)}
    assert found["coded shock with a shock or vasopressor card"] in {(10, 12), (11, 12), (12, 12)}
    assert found["cardiac surgery called sepsis"] in {(0, 18), (1, 18), (2, 18), (3, 18)}
    assert (hours.indicator == "warning").mean() < 0.2
