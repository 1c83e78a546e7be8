"""SAPS II, and the groups of diagnosis codes that it uses."""

import numpy as np
import pytest

from app.chart.chart import Diagnosis
from app.clinical.diagnoses import belongs
from app.clinical.saps2 import saps2, saps2_items
from tests.support.story import Story, coded, period

ICD9 = "http://hl7.org/fhir/sid/icd-9-cm"
ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
MIMIC9 = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-diagnosis-icd9"


def items_of(story):
    return {item: points[-1] for item, points in saps2_items(story.course()).items()}


def test_a_well_young_adult_scores_nothing_and_what_was_not_measured_is_unmeasured():
    story = Story(years=30).well()
    assert saps2(story.course())[-1] == 0
    assert np.isnan(items_of(story)["sodium"])


def test_an_old_ventilated_patient_in_multiple_organ_failure():
    story = Story(years=77).vitals(heart_rate=125, sbp=85, temperature=39.2).ventilate()
    story.measure(-3, fio2=60, pao2=80, bun=90, wbc=22, potassium=5.4, sodium=148, bicarbonate=14, bilirubin=4.5)
    story.measure(-22, gcs=9).add("Condition", code=coded("C78.7", ICD10))
    assert items_of(story) == pytest.approx(
        {
            **{"heart_rate": 4, "sbp": 5, "temperature": 3, "bun": 10, "wbc": 3, "potassium": 3, "sodium": 1},
            **{"bicarbonate": 6, "bilirubin": 4, "age": 16, "oxygenation": 9, "gcs": 7, "chronic_disease": 9},
            "urine": np.nan,
        },
        nan_ok=True,
    )
    assert saps2(story.course())[-1] == 80


def test_the_worse_extreme_of_the_last_day_counts():
    story = Story(admitted=-40).vitals().measure(-5.5, heart_rate=165).measure(-3.5, heart_rate=35)
    items = items_of(story.measure(-30.5, sbp=60))
    assert (items["heart_rate"], items["sbp"]) == (11, 0)


def test_poor_oxygenation_scores_only_on_a_ventilator():
    assert items_of(Story().vitals().measure(-3, fio2=60, pao2=55))["oxygenation"] == 0


def test_only_the_highest_chronic_disease_of_this_admission_counts():
    story = Story().well().add("Condition", code=coded("C78.7", ICD10)).add("Condition", code=coded("204.00", ICD9))
    story.add("Encounter", status="finished", period=period(-900, -800), **{"class": {"code": "IMP"}})
    story.add("Condition", code=coded("B20", ICD10), encounter={"reference": f"Encounter/{story.last['id']}"})
    assert items_of(story)["chronic_disease"] == 10


@pytest.mark.parametrize(
    ("system", "code", "group", "expected"),
    [
        (ICD9, "303.91", "alcohol_use_disorder", True),
        (MIMIC9, "30500", "alcohol_use_disorder", True),
        (MIMIC9, "3051", "alcohol_use_disorder", False),  # tobacco
        (ICD10, "F10.239", "alcohol_use_disorder", True),
        ("http://snomed.info/sct", "303001", "alcohol_use_disorder", False),
        (MIMIC9, "0389", "infection", True),
        (MIMIC9, "0420", "infection", False),
        (ICD10, "T84.50XA", "infection", True),
        (ICD10, "T84.0", "infection", False),
    ],
)
def test_diagnosis_groups(system, code, group, expected):
    assert belongs(Diagnosis(system, code, ""), group) == expected
