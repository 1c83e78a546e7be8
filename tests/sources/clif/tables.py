"""CLIF tables for tests: written row by row, or as a warehouse would hold a simulated patient."""

from collections import defaultdict

import pandas as pd

from app.simulator.constants import CODES
from tests.support.story import when

NAMES = {entry["loinc"]: name for name, entry in CODES["observations"].items()}
VITALS = {name: name for name in ("heart_rate", "respiratory_rate", "spo2", "sbp", "dbp", "map")}
VITALS |= {"temperature": "temp_c", "weight": "weight_kg"}
LABS = {name: name for name in ("sodium", "potassium", "chloride", "bicarbonate", "bun", "creatinine", "wbc")}
LABS |= {"hemoglobin": "hemoglobin", "inr": "inr", "lactate": "lactate", "glucose": "glucose_serum", "aptt": "ptt"}
LABS |= {"calcium": "calcium_total", "bilirubin": "bilirubin_total", "platelets": "platelet_count"}
LABS |= {"ph": "ph_arterial", "pao2": "po2_arterial", "paco2": "pco2_arterial"}


class Tables(defaultdict):
    """Rows by table. A time may be given as the story's hour."""

    def __init__(self):
        super().__init__(list)

    def add(self, table, **row):
        times = {
            name: when(cell) for name, cell in row.items() if name.endswith("dttm") and isinstance(cell, int | float)
        }
        self[table].append({"patient_id": "p", "hospitalization_id": "h"} | row | times)
        return self

    def write(self, folder, suffix="csv"):
        folder.mkdir(exist_ok=True)
        for table, rows in self.items():
            frame = pd.DataFrame(rows)
            if suffix == "csv":
                frame.to_csv(folder / f"clif_{table}.csv", index=False)
                continue
            for column in frame.filter(like="dttm"):
                frame[column] = pd.to_datetime(frame[column], format="ISO8601", utc=True)
            frame.to_parquet(folder / f"clif_{table}.parquet")
        return folder


def in_shock():
    """An adult in the ICU for six hours, cultured, treated, and on norepinephrine with a lactate of 4.5."""
    tables = Tables().add("hospitalization", admission_dttm=-8, age_at_admission=60).add("patient", sex_category="Male")
    tables.add("adt", in_dttm=-6, out_dttm=None, location_category="icu", location_name="MICU")
    for category, value in (("heart_rate", 118), ("map", 61), ("temp_c", 38.6), ("weight_kg", 80)):
        tables.add("vitals", recorded_dttm=-2, vital_category=category, vital_value=value)
    for category, value in (("lactate", 4.5), ("creatinine", 2.4)):
        tables.add("labs", lab_collect_dttm=-3, lab_result_dttm=-2.5, lab_category=category, lab_value_numeric=value)
    tables.add("microbiology_culture", collect_dttm=-5, fluid_category="blood_buffy", method_category="culture")
    tables.add("medication_admin_intermittent", admin_dttm=-4, med_name="ZOSYN 4.5 G", mar_action_category="given")
    rate = {"med_dose": 0.2, "med_dose_unit": "mcg/kg/min", "mar_action_category": "start"}
    return tables.add("medication_admin_continuous", admin_dttm=-3, med_category="norepinephrine", **rate)


def has_a_place_in_clif(resource):
    """CLIF has no table for waveforms or for arterial lines."""
    is_a_line = resource.get("code", {}).get("text") == "Arterial line"
    return not (is_a_line or "valueSampledData" in resource)


def from_simulated(resources):
    """Return the tables that hold the same facts as a simulated patient's resources."""
    tables = Tables()
    by_reference = {f"{resource['resourceType']}/{resource['id']}": resource for resource in resources}
    for resource in resources:
        name = (resource.get("code") or resource.get("medicationCodeableConcept") or {}).get("text")
        match resource["resourceType"]:
            case "Patient":
                died = resource.get("deceasedDateTime")
                tables.add(
                    "patient",
                    sex_category=resource["gender"].title(),
                    birth_date=resource["birthDate"],
                    death_dttm=died,
                )
            case "Encounter":
                start, end = resource["period"]["start"], resource["period"]["end"]
                if place := {"ACUTE": "icu", "EMER": "ed"}.get(resource["class"]["code"]):
                    tables.add("adt", in_dttm=start, out_dttm=end, location_category=place)
                else:
                    tables.add("hospitalization", admission_dttm=start, discharge_dttm=end)
            case "Observation":
                for part in (resource, *resource.get("component", ())):
                    if "valueQuantity" in part:
                        _add_measurement(tables, resource, part)
            case "Specimen":
                ordered = by_reference[resource["request"][0]["reference"]]["authoredOn"]
                times = {"order_dttm": ordered, "collect_dttm": resource["collection"]["collectedDateTime"]}
                tables.add(
                    "microbiology_culture", fluid_name=resource["type"]["text"].removesuffix(" culture"), **times
                )
            case "MedicationRequest":
                period = resource["dispenseRequest"]["validityPeriod"]
                times = {"order_start_dttm": period["start"], "order_end_dttm": period["end"]}
                tables.add("medication_orders", ordered_dttm=resource["authoredOn"], med_name=name, **times)
            case "MedicationAdministration":
                _add_administration(tables, resource, name)
            case "Procedure" if name == "Invasive mechanical ventilation":
                start, end = map(pd.Timestamp, resource["performedPeriod"].values())
                for time in pd.date_range(start, end, freq="4h", inclusive="left"):
                    tables.add("respiratory_support", recorded_dttm=time.isoformat(), device_category="IMV")
                tables.add("respiratory_support", recorded_dttm=end.isoformat(), device_category="Nasal Cannula")
            case "Condition":
                code = {"diagnosis_code": resource["code"]["coding"][0]["code"], "diagnosis_code_format": "ICD10CM"}
                tables.add("patient_diagnosis", start_dttm=resource["recordedDate"], **code)
    return tables


def _add_measurement(tables, observation, part):
    name, time = NAMES[part["code"]["coding"][0]["code"]], observation["effectiveDateTime"]
    value, unit = part["valueQuantity"]["value"], part["valueQuantity"]["code"]
    if name in VITALS:
        tables.add("vitals", recorded_dttm=time, vital_category=VITALS[name], vital_value=value)
    elif name.startswith("gcs"):
        category = "gcs_total" if name == "gcs" else name
        tables.add("patient_assessments", recorded_dttm=time, assessment_category=category, numerical_value=value)
    elif name in ("fio2", "oxygen_flow"):
        setting = {"fio2_set": value / 100} if name == "fio2" else {"lpm_set": value}
        tables.add("respiratory_support", recorded_dttm=time, **setting)
    elif name == "urine":
        tables.add("intake_output", intake_dttm=time, fluid_name="Foley", amount=value, in_out_flag=0)
    else:
        called = {"lab_category": LABS.get(name), "lab_name": part["code"]["text"], "reference_unit": unit}
        called["lab_loinc_code"] = None if name in LABS else part["code"]["coding"][0]["code"]
        times = {"lab_collect_dttm": time, "lab_result_dttm": observation["issued"]}
        tables.add("labs", lab_value_numeric=value, **called, **times)


def _add_administration(tables, given, name):
    if rate := given["dosage"].get("rateQuantity"):
        running = {"med_name": name, "med_dose_unit": rate["code"]}
        for edge, dose, action in (("start", rate["value"], "start"), ("end", 0, "stop")):
            row = {"admin_dttm": given["effectivePeriod"][edge], "med_dose": dose, "mar_action_category": action}
            tables.add("medication_admin_continuous", **running, **row)
    else:
        dose = {"med_dose": given["dosage"]["dose"]["value"], "med_dose_unit": given["dosage"]["dose"]["code"]}
        tables.add("medication_admin_intermittent", admin_dttm=given["effectiveDateTime"], med_name=name, **dose)
