"""CLIF tables give the chart that the same facts give as FHIR, and account for what they cannot."""

import gzip
import json
import random
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from app.chart.doubts import Reason
from app.errors import InputError
from app.simulator import simulate_patient
from app.sources.clif import table_file
from app.sources.clif.source import ClifSource
from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import Terminology
from tests.sources.clif.tables import from_simulated, has_a_place_in_clif, in_shock
from tests.support.command import run, timeline
from tests.support.feeds import contents
from tests.support.story import TERMINOLOGY, bundle, seconds, when


@pytest.fixture
def chart_of(tmp_path):
    def read(tables, terminology=TERMINOLOGY):
        return ClifSource(tables.write(tmp_path / "tables"), terminology).chart("p")

    return read


def values(chart, concept):
    return chart.measurements.value[chart.measurements.concept == MEASUREMENTS[concept].index].tolist()


def periods(chart, concept):
    own = (treatment for treatment in chart.treatments if treatment.concept == concept)
    return [((treatment.start - seconds(0)) / 3600, (treatment.end - seconds(0)) / 3600) for treatment in own]


def test_a_simulated_patient_gives_the_same_timeline_as_fhir_and_as_clif(tmp_path):
    patient = simulate_patient(1, 0, admitted=datetime(2020, 1, 1, tzinfo=UTC), scenario="septic-shock")
    resources = list(filter(has_a_place_in_clif, patient.resources()))
    (tmp_path / "fhir.json").write_text(json.dumps(bundle(resources)))
    tables = from_simulated(resources).write(tmp_path / "tables", "parquet")
    as_fhir, as_clif = (timeline(source, tmp_path) for source in (tmp_path / "fhir.json", tables))
    assert as_clif == [row | {"patient_id": "p", "encounter_id": "h"} for row in as_fhir]
    assert "septic-shock" in {row["state"] for row in as_clif}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_commands_take_a_folder_of_tables_and_say_what_is_absent(tmp_path, suffix):
    folder = in_shock().write(tmp_path / "in", suffix)
    found = json.loads(run("assess", folder, "--at", when(0), "--json").out)
    assert (found["state"], found["encounter_id"], found["cannot_assess"]) == ("septic-shock", "h", [])
    said = run("check", folder, "--out", tmp_path / "draft.toml").err
    assert re.search(r"Absent CLIF tables: .*patient_assessments.*\nAbsent columns: .*labs \(lab_name", said)


@pytest.mark.parametrize("table", ["labs", "microbiology_culture", "medication_admin_intermittent"])
def test_an_absent_table_that_a_state_needs_is_a_doubt(tmp_path, table):
    tables = in_shock()
    del tables[table]
    found = json.loads(run("assess", tables.write(tmp_path / "in"), "--at", when(0), "--json").out)
    assert "there is no clif_" in " ".join(found["cannot_assess"])


def test_orders_stand_for_doses_only_where_no_table_has_doses(chart_of, tmp_path):
    order = {"ordered_dttm": -4, "med_name": "ROCEPHIN"}
    tables = in_shock().add("medication_orders", **order, med_order_status_name="ordered")
    tables.add("medication_orders", ordered_dttm=-4, med_name="meropenem", med_order_status_name="Cancelled")
    chart = chart_of(tables)
    assert (chart.records_doses, [use.drug for use in chart.antibiotics if not use.given]) == (True, ["ceftriaxone"])
    (tmp_path / "tables" / "clif_medication_admin_intermittent.csv").unlink()
    assert not ClifSource(tmp_path / "tables", TERMINOLOGY).chart("p").records_doses


@pytest.mark.parametrize(
    ("row", "concept", "expected"),
    [
        ({"lab_name": "Lactic Acid", "reference_unit": "mg/dL", "lab_value_numeric": 18}, "lactate", [4.5, 2]),
        ({"lab_loinc_code": "777-3", "reference_unit": "10*9/L", "lab_value": "40"}, "platelets", [40]),
        ({"lab_category": "Platelet_Count", "lab_value": "<5", "lab_value_numeric": 5}, "platelets", [5 - 1e-6]),
        ({"lab_category": "neutrophils_percent", "lab_value_numeric": 12}, "neutrophils_percent", [12]),
        ({"lab_name": "Neutrophils", "reference_unit": "%", "lab_value_numeric": 12}, "neutrophils_percent", [12]),
        ({"lab_name": "Neutrophils", "reference_unit": "K/uL", "lab_value_numeric": 2}, "neutrophils", [2]),
        ({"lab_category": "troponin_i", "lab_value_numeric": 40}, "troponin_i", [0.04]),
        ({"lab_category": "creatinine", "lab_value_numeric": 9, "lab_specimen_name": "Urine"}, "creatinine", [2.4]),
        ({"lab_category": "ph_venous", "lab_value_numeric": 7.2}, "ph", []),
        ({"lab_name": "Vitamin D", "lab_value": "low"}, "lactate", [4.5]),
    ],
)
def test_a_result_is_read_by_category_code_or_name(chart_of, row, concept, expected):
    chart = chart_of(in_shock().add("labs", lab_collect_dttm=-1, **row))
    assert (values(chart, concept), chart.doubts) == (expected, [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"reference_unit": "furlongs"}, Reason.UNKNOWN_UNIT),
        ({"lab_value_numeric": 4000}, Reason.IMPLAUSIBLE_VALUE),
        ({"lab_value_numeric": "4,5"}, Reason.NOT_A_NUMBER),
        ({"lab_collect_dttm": "01/02/2027 11:00"}, Reason.UNREADABLE_TIME),
        ({"lab_collect_dttm": "2027-01-02 11:00:00"}, Reason.UNREADABLE_TIME),
        ({"lab_value_numeric": None}, Reason.NO_VALUE),
        ({"lab_collect_dttm": None}, Reason.NO_TIME),
        ({"lab_category": None, "lab_name": "Lactate GEM", "reference_unit": "mmol/L"}, Reason.UNKNOWN_CODE),
    ],
)
def test_a_result_that_cannot_be_used_is_a_doubt(chart_of, row, reason):
    lactate = {"lab_collect_dttm": -1, "lab_category": "lactate", "lab_value_numeric": 6}
    chart = chart_of(in_shock().add("labs", **lactate | row))
    assert (values(chart, "lactate"), [(doubt.reason, doubt.concepts) for doubt in chart.doubts]) == (
        [4.5],
        [(reason, ("lactate",))],
    )


def test_an_overlay_maps_a_name_as_typed(chart_of, tmp_path):
    (tmp_path / "ours.toml").write_text('[codes."urn:clif:labs"]\nlactate = ["LX7"]')
    tables = in_shock().add("labs", lab_collect_dttm=-1, lab_name="LX7", lab_value_numeric=6, reference_unit="mmol/L")
    assert values(chart_of(tables, Terminology([str(tmp_path / "ours.toml")])), "lactate") == [4.5, 6]


def test_answers_devices_and_urine(chart_of):
    tables = in_shock()
    tables.add("patient_assessments", recorded_dttm=-1, assessment_category="AVPU", categorical_value="Pain")
    verbal = {"assessment_category": "gcs_verbal", "numerical_value": 1, "categorical_value": "No Response-ETT"}
    tables.add("patient_assessments", recorded_dttm=-1, **verbal)
    tables.add("patient_assessments", recorded_dttm=-1, assessment_category="braden_total", numerical_value=9)
    tables.add("respiratory_support", recorded_dttm=-1, device_category="Face Mask", device_name="Non-rebreather")
    for name, flag in (("Foley", 0), ("Chest tube", 0), ("Urine occurrence", 0), ("Urinary irrigant", 1)):
        tables.add("intake_output", intake_dttm=-1, fluid_name=name, amount=40, in_out_flag=flag)
    chart = chart_of(tables)
    assert [values(chart, concept) for concept in ("avpu", "gcs_verbal", "oxygen_device", "urine")] == [
        [3],
        [0],
        [3],
        [40],
    ]
    assert chart.doubts == []


def test_an_infusion_runs_until_it_is_stopped_and_a_dose_not_given_is_none(chart_of):
    tables, table = in_shock(), "medication_admin_continuous"
    tables.add(table, admin_dttm=30, med_category="norepinephrine", med_dose=0.2, mar_action_category="stop")
    for time in (-3, -2.5):
        tables.add(table, admin_dttm=time, med_name="LR (ml/hr)", med_dose=120, med_dose_unit="ml/hr")
    tables.add(
        "medication_admin_intermittent", admin_dttm=-1, med_category="meropenem", mar_action_category="not_given"
    )
    tables.add("medication_admin_intermittent", admin_dttm=-1, med_category="cefepime", mar_action_name="Held")
    chart = chart_of(tables)
    assert periods(chart, "norepinephrine") == [(-3, 30)]
    assert periods(chart, "crystalloid") == [(-3, -2.5), (-2.5, -1.5)]
    assert [use.drug for use in chart.antibiotics] == ["piperacillin-tazobactam"]


def test_organ_support_and_code_status(chart_of):
    tables = in_shock()
    for time, device in ((-5, "NIPPV"), (-4, "IMV"), (10, "IMV"), (12, "Nasal Cannula")):
        tables.add("respiratory_support", recorded_dttm=time, device_category=device)
    tables.add("crrt_therapy", recorded_dttm=-2).add("crrt_therapy", recorded_dttm=1)
    tables.add("ecmo_mcs", recorded_dttm=-1, mcs_group="ECMO").add("ecmo_mcs", recorded_dttm=0, mcs_group="IABP")
    for time, category, name in ((-5, "AND", "DNR"), (2, "AND", "Comfort measures only"), (4, "Full", "Full code")):
        tables.add("code_status", start_dttm=time, code_status_category=category, code_status_name=name)
    chart = chart_of(tables)
    expected = {
        "noninvasive_ventilation": [(-5, -4)],
        "invasive_ventilation": [(-4, 12)],
        "dialysis": [(-2, 13)],
        "ecmo": [(-1, 11)],
        "mechanical_circulatory_support": [(0, 12)],
        "comfort_care": [(2, 4)],
    }
    assert {concept: periods(chart, concept) for concept in expected} == expected


def test_moves_between_icu_beds_are_one_stay_and_only_a_dated_diagnosis_is_known(chart_of):
    tables = in_shock()
    tables["adt"].clear()
    for start, end, category, name in (
        (-8, -6, "ed", ""),
        (-6, -4, "ICU", "MICU"),
        (-4, -1, "", "SICU 2"),
        (-1, 3, "ward", ""),
    ):
        tables.add("adt", in_dttm=start, out_dttm=end, location_category=category, location_name=name)
    tables.add("hospital_diagnosis", diagnosis_code="A419", diagnosis_code_format="ICD10CM")
    tables.add("patient_diagnosis", diagnosis_code="N18.6", diagnosis_code_format="icd-10-cm", start_dttm=-900)
    chart = chart_of(tables)
    icu = [
        (encounter.id, encounter.unit, encounter.end - encounter.start)
        for encounter in chart.encounters
        if encounter.kind == "icu"
    ]
    assert (icu, len(chart.encounters)) == ([("h", "MICU", 5 * 3600)], 3)
    assert [(diagnosis.known, "sepsis" in diagnosis.groups) for diagnosis in chart.diagnoses] == [
        (np.inf, True),
        (seconds(-900), False),
    ]


@pytest.mark.parametrize(("written", "sex"), [("F", "female"), ("MALE", "male"), ("Missing", None), ("Unknown", None)])
def test_sex_is_read_by_the_whole_word(chart_of, written, sex):
    tables = in_shock()
    tables["patient"][0]["sex_category"] = written
    assert chart_of(tables).patient.sex == sex


def full_width(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in text)


def rewritten(folder, change):
    for file in folder.iterdir():
        file.write_bytes(change(file.read_text()).encode())
    return folder


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
        lambda text: text.replace(",", "\t").replace("\n", "\r"),
        lambda text: "\ufeffExported on Monday\r\n\r\n" + text.replace("\n", "\r\n\r\n") + ",,\n",
        lambda text: text.partition("\n")[0].upper().replace("_", " ") + "\n" + text.partition("\n")[2],
        lambda text: re.sub(r"T(\d\d:\d\d:\d\d)(Z|\+00:00)", r" \1.000 UTC", text),
        lambda text: re.sub(r"T(\d\d:\d\d:\d\d)(Z|\+00:00)", r" \1", text),
        lambda text: text.replace(",", " , ").replace(",  ,", ", NULL ,"),
        lambda text: re.sub(
            r"Male|icu|lactate|sex_category|4\.5(?=$)|2027", lambda found: full_width(found[0]), text, flags=re.M
        ),
    ],
    ids=["semicolons", "tabs", "a title", "headings", "UTC", "no zones", "spaces", "full width"],
)
def test_tables_as_people_save_them(chart_of, tmp_path, saved):
    expected = contents(chart_of(in_shock()))
    assert contents(ClifSource(rewritten(tmp_path / "tables", saved), TERMINOLOGY).chart("p")) == expected


def test_a_number_whose_point_may_separate_thousands_is_a_doubt(tmp_path):
    folder = in_shock().write(tmp_path / "in")
    rows = [f"h;{when(-1)};urine;{amount}" for amount in ("1.200", "30,5")]
    (folder / "clif_intake_output.csv").write_text(
        "\n".join(["hospitalization_id;intake_dttm;fluid_name;amount", *rows])
    )
    chart = ClifSource(folder, TERMINOLOGY).chart("p")
    assert (values(chart, "urine"), [doubt.concepts for doubt in chart.doubts]) == ([30.5], [("urine",)])


def test_times_without_a_zone_are_in_the_sites(tmp_path):
    folder = rewritten(in_shock().write(tmp_path / "in"), lambda text: re.sub(r"(:\d\d)(Z|\+00:00)", r"\1", text))
    chart = ClifSource(folder, Terminology(timezone=ZoneInfo("America/Chicago"))).chart("p")
    assert chart.cultures[0].time == seconds(-5 + 6)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("clif_labs.csv", lambda data: data[:-20], "more or fewer values"),
        ("clif_labs.csv", lambda data: data.replace(b"lab_value_numeric", b"x"), "no column lab_value_numeric or"),
        ("clif_labs.csv", lambda data: data.replace(b",h,", b",H1,"), "No hospitalization_id of"),
        ("clif_labs.csv", lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        ("clif_labs.csv", lambda data: data.replace(b"lactate", b"\xb5"), "not UTF-8"),
        ("clif_labs.csv.gz", gzip.compress, "the same table"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, name, change, cause):
    folder = in_shock().write(tmp_path / "in")
    (folder / name).write_bytes(change((folder / "clif_labs.csv").read_bytes()))
    with pytest.raises(InputError, match=cause):
        ClifSource(folder, TERMINOLOGY).patient_ids()


def test_neither_the_order_of_rows_nor_the_memory_allowed_changes_a_chart(tmp_path, monkeypatch):
    tables = in_shock()
    for rows in tables.values():
        rows[:] = [
            row | {"patient_id": number, "hospitalization_id": 100 + number} for number in range(9) for row in rows
        ]
    for row in tables["vitals"]:
        row["vital_value"] += row["patient_id"] / 10
    whole = ClifSource(tables.write(tmp_path / "a", "parquet"), TERMINOLOGY)
    expected = [contents(whole.chart(patient)) for patient in whole.patient_ids()]
    for rows in tables.values():
        random.Random(0).shuffle(rows)
    labs = tables.write(tmp_path / "b", "parquet") / "clif_labs.parquet"
    pd.read_parquet(labs).astype({"hospitalization_id": float, "lab_category": "category"}).to_parquet(labs)
    monkeypatch.setattr(table_file, "ROWS_IN_A_BATCH", 7)
    spilled = ClifSource(tmp_path / "b", TERMINOLOGY, memory_bytes=500)
    assert [contents(spilled.chart(patient)) for patient in spilled.patient_ids()] == expected
    assert len(set(expected)) == 9
