"""Observations: units, times, panels, gases, and entries that are malformed or another patient's."""

import json

import pytest

from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from tests.support.story import TERMINOLOGY, Story, bundle, chart_of, coded, period, quantity, when

MIMIC_LABS = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-d-labitems"


@pytest.mark.parametrize(
    ("code", "value", "unit", "concept", "expected"),
    [
        ("8310-5", 100.4, "[degF]", "temperature", 38),
        ("8331-1", 98.6, "°F", "temperature", 37),
        ("14682-9", 106, "umol/L", "creatinine", 1.2),
        ("14631-6", 34.2, "µmol/L", "bilirubin", 2),
        ("14118-4", 36, "mg/dL", "lactate", 4),
        ("2703-7", 8, "kPa", "pao2", 60),
        ("777-3", 90, "K/uL", "platelets", 90),
        ("777-3", 90, "x10^9/L", "platelets", 90),
        ("777-3", 90_000, "/mm3", "platelets", 90),
        ("22664-7", 10, "mmol/L", "bun", 28),
        ("718-7", 120, "g/L", "hemoglobin", 12),
        ("4544-3", 0.36, "L/L", "hematocrit", 36),
        ("1922-4", 6, "mEq/L", "base_excess", -6),
        ("48066-5", 0.5, "mg/L", "d_dimer", 1000),
        ("29463-7", 154, "[lb_av]", "weight", 69.85),
        ("8867-4", 88, "{beats}/min", "heart_rate", 88),
        ("3150-0", 0.4, "1", "fio2", 40),
        ("3150-0", 40, "%", "fio2", 40),
        ("2524-7", "3.1", "mmol/L", "lactate", 3.1),
    ],
)
def test_units(code, value, unit, concept, expected):
    assert Story().observe(code, value, unit).value(concept) == expected


@pytest.mark.parametrize(
    ("code", "value", "unit", "reason"),
    [
        ("3150-0", 4, "%", "FiO2: implausible value"),
        ("8310-5", 98.9, "Cel", "Temperature: implausible value"),
        ("2524-7", 9, "", "Lactate: no unit"),
        ("2524-7", 9, "furlongs", "Lactate: unknown unit"),
        ("2524-7", "high", "mmol/L", "Lactate: not a number"),
        ("2524-7", "nan", "mmol/L", "Lactate: implausible value"),
        ("2524-7", 1e308, "mmol/L", "Lactate: implausible value"),
    ],
)
def test_an_unusable_value_is_set_aside_and_counted(code, value, unit, reason):
    assessment = Story().observe(code, value, unit).assess()
    assert (assessment.values, assessment.set_aside) == ({}, {reason: 1})


@pytest.mark.parametrize("code", ["2705-2", "2711-0", "2021-4", "8414-5", "96607-7", "2520-5", "27941-4", "2532-0"])
def test_look_alikes_are_not_read(code):
    assert Story().observe(code, 40, "mm[Hg]").observe(code, 9, "mmol/L").assess().values == {}


def test_a_loinc_number_under_another_system_is_not_loinc():
    story = Story().measure(heart_rate=150)
    story.last["code"] = coded("8867-4", "urn:oid:1.2.3")
    assert story.value("heart_rate") is None


def test_a_lactate_reported_as_over_2_is_over_2():
    story = Story().septic().infuse().measure(-1, lactate=2)
    assert story.assess().state == "sepsis"
    story.last["valueQuantity"]["comparator"] = ">"
    assert story.assess().state == "septic-shock"
    assert "Lactate >2 mmol/L" in story.card().summary
    story.last["valueQuantity"]["comparator"] = "<>"
    assert (story.assess().state, story.assess().set_aside) == ("sepsis", {"Lactate: unknown comparator": 1})


@pytest.mark.parametrize(
    ("text", "expected"), [("4.5 mmol/L", 4.5), (">15 mmol/L", 15), ("4,5 mmol/L", None), ("4.5", None)]
)
def test_a_result_sent_as_text(text, expected):
    story = Story().observe("2524-7", 0, "", valueQuantity=None, valueString=text)
    assert story.value("lactate") == expected


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("versioned", [True, False])
def test_a_retraction_wins_whichever_version_comes_first(order, versioned):
    story = Story().measure(lactate=9)
    retracted = {**story.last, "status": "entered-in-error", "valueQuantity": None}
    if versioned:
        story.last["meta"], retracted["meta"] = {"versionId": "9"}, {"versionId": "10"}
    story.resources = [*story.resources, retracted][::order]
    assert story.value("lactate") is None


@pytest.mark.parametrize("time", [{"effectivePeriod": period(-4)}, {"effectiveInstant": when(-4)}])
def test_a_result_is_ordered_by_when_it_was_drawn_and_known_from_when_it_was_issued(time):
    story = Story().measure(-3, lactate=1).observe("2524-7", 5, "mmol/L", issued=-1, effectiveDateTime=None, **time)
    assert story.value("lactate") == 1
    assert Story().measure(-4, issued=-1, lactate=5).value("lactate", at=-2) is None
    assert Story().measure(-4, issued=-1, lactate=5).assess().values["lactate"].age_hours == 4


@pytest.mark.parametrize("time", ["2027-01-02", "2027-01-02T11:00:00", "yesterday"])
def test_a_time_is_never_guessed(time):
    assessment = Story().observe("2524-7", 9, "mmol/L", effectiveDateTime=time).assess()
    assert assessment.values == {}
    assert sum(assessment.set_aside.values()) == 1


@pytest.mark.parametrize("panel", ["85354-9", "55284-4", None])
def test_blood_pressure_as_a_panel_or_apart(panel):
    parts = [
        {"code": coded(code), "valueQuantity": quantity(value, "mm[Hg]")}
        for code, value in (("8480-6", 80), ("8462-4", 41))
    ]
    story = (
        Story().observe(panel, 0, "", valueQuantity=None, component=parts) if panel else Story().measure(sbp=80, dbp=41)
    )
    assert [story.value(concept) for concept in ("sbp", "dbp", "map")] == [80, 41, 54]


def test_a_charted_map_beats_an_estimate():
    assert Story().measure(sbp=80, dbp=41, map=71).assess().sofa.cardiovascular == 0


def test_2708_6_is_the_oximeter_only_among_vital_signs():
    vital_signs = [coded("vital-signs", "http://terminology.hl7.org/CodeSystem/observation-category")]
    assert set(Story().observe("2708-6", 91, "%").assess().values) == {"sao2"}
    assert set(Story().observe("2708-6", 91, "%", category=vital_signs).assess().values) == {"spo2"}


def test_a_gas_that_names_no_vessel_counts_unless_it_is_venous():
    story = Story().observe("11556-8", 40, "mm[Hg]")
    assert story.value("pao2") == 40
    story.last["specimen"] = {"reference": "Specimen/s"}
    assert story.add("Specimen", id="s", type={"text": "Venous blood"}).value("pao2") is None


@pytest.mark.parametrize(("site", "expected"), [("ART.", 60), ("VEN.", None), ("CENTRAL VENOUS.", None)])
def test_a_mimic_gas_needs_its_sibling_to_say_arterial(site, expected):
    story = Story().observe("", 60, "mm Hg", specimen={"reference": "Specimen/s"})
    story.last["code"] = coded("50821", MIMIC_LABS)
    assert (story.value("pao2"), story.assess().set_aside) == (None, {"PaO2: unknown specimen": 1})
    story.resources.append({**story.last, "id": "site", "code": coded("52033", MIMIC_LABS), "valueString": site})
    assert story.value("pao2") == expected


def test_a_days_urine_is_never_added_to_its_parts():
    story = Story(-30).observe("9187-6", 360, "mL/(24.h)")
    story.observe("9187-6", 360, "mL", effectiveDateTime=None, effectivePeriod=period(-25, -1))
    for hour in range(-26, 0):
        story.measure(hour, urine=15)
    assert story.assess().sofa.renal == 3


def test_sampled_data_becomes_one_reading_a_sample():
    samples = {"origin": quantity(60, "/min"), "period": 60000, "factor": 2, "dimensions": 1, "data": "10 E 20 900 30"}
    story = Story().observe("8867-4", 0, "", at=-1, valueQuantity=None, valueSampledData=samples)
    assert story.chart().measurements.value.tolist() == [80, 100, 120]
    assert story.value("heart_rate", at=-1 + 2.5 / 60) == 100


@pytest.mark.parametrize(
    "bad",
    [{"valueQuantity": [1]}, {"code": "lactate"}, {"component": 7}, {"issued": 5}, {"resourceType": "observation"}],
)
def test_one_bad_resource_never_fails_the_rest(bad):
    story = Story().in_shock().measure(heart_rate=80)
    story.last.update(bad)
    assessment = story.assess()
    assert (assessment.state, assessment.set_aside) == ("septic-shock", {"Observation: malformed": 1})


def test_entries_that_are_not_resources_are_counted_too():
    document = bundle(Story().measure(heart_rate=80).resources)
    document["entry"] += [None, 7, {"resource": "x"}, {"resource": {"resourceType": "Device"}}, {}]
    records = Records()
    records.add(decode(json.dumps(document).encode()))
    chart = read_chart(records.of("p"), TERMINOLOGY)
    assert chart.measurements.value.tolist() == [80]
    assert chart.doubts


@pytest.mark.parametrize(
    ("reference", "counts"),
    [
        ("https://ehr.example.org/fhir/Patient/p", True),
        ("Patient/p/_history/3", True),
        ("Patient/pp", False),
        ("Group/p", False),
        (None, False),
    ],
)
def test_only_this_patients_resources_count(reference, counts):
    story = Story().observe("2524-7", 9, "mmol/L", subject={"reference": reference})
    assert (story.value("lactate") == 9) is counts
    assert story.assess().set_aside == ({} if counts else {"not this patient's": 1})


def test_references_by_urn_and_ids_over_64_characters():
    story = Story(id="e" * 88).measure(lactate=3)
    story.last["subject"] = {"reference": "urn:uuid:1"}
    document = bundle(story.resources)
    document["entry"][0]["fullUrl"] = "urn:uuid:1"
    records = Records()
    records.add(decode(json.dumps(document).encode()))
    assert read_chart(records.of("e" * 88), TERMINOLOGY).measurements.value.tolist() == [3]


def test_data_withheld_inside_a_200_is_not_no_data():
    def outcome(number):
        return {
            "resourceType": "OperationOutcome",
            "issue": [{"severity": "warning", "details": coded(number, "urn:epic")}],
        }

    assert chart_of([*Story().resources, outcome("59204")]).gaps
    assert not chart_of([*Story().resources, outcome("4101")]).gaps


def test_the_us_core_examples(shared_data):
    resources = [json.loads(file.read_text()) for file in sorted((shared_data / "hl7-examples").glob("uscore-*.json"))]
    chart = chart_of([resource | {"effectiveDateTime": when(-1)} for resource in resources], "example")
    assert set(chart.measurements.value) >= {95, 6, 36.6, 109, 44}
    assert not chart.doubts
