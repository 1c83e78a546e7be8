"""The CLIF tables and columns that we read. Every other column is skipped unparsed."""

import math
from typing import Any, NamedTuple, NewType

# An empty cell is "" in a text column and NaN in the others.
Time = NewType("Time", float)  # seconds since 1970
Day = NewType("Day", float)  # a time that may be given as a date alone
HashedId = NewType("HashedId", float)  # an id that is only ever compared, so a hash is enough. Empty is 0
UNREADABLE = -math.inf  # a cell that holds something, but not the number or the time that it should


class Demographics(NamedTuple):
    """A row of patient."""

    sex_category: str
    sex_name: str
    race_category: str
    race_name: str
    birth_date: Day
    death_dttm: Day


class HospitalStay(NamedTuple):
    """A row of hospitalization: one admission."""

    hospitalization_id: str
    admission_dttm: Time
    discharge_dttm: Time
    age_at_admission: float
    discharge_category: str


class Transfer(NamedTuple):
    """A row of adt (admission, discharge and transfer): time in one location."""

    in_dttm: Time
    out_dttm: Time
    hospitalization_id: str
    location_category: str
    location_name: str


class Vital(NamedTuple):
    """A row of vitals."""

    recorded_dttm: Time
    vital_category: str
    vital_name: str
    vital_value: float


class Lab(NamedTuple):
    """A row of labs."""

    lab_collect_dttm: Time
    lab_result_dttm: Time
    lab_category: str
    lab_name: str
    lab_loinc_code: str
    lab_value: str
    lab_value_numeric: float
    reference_unit: str
    lab_specimen_category: str
    lab_specimen_name: str


class BedsideAssessment(NamedTuple):
    """A row of patient_assessments, such as a GCS."""

    recorded_dttm: Time
    assessment_category: str
    assessment_name: str
    numerical_value: float
    categorical_value: str
    text_value: str


class Hemodynamic(NamedTuple):
    """A row of invasive_hemodynamics, such as a central venous pressure."""

    recorded_dttm: Time
    measure_category: str
    measure_name: str
    measure_value: float


class FluidBalance(NamedTuple):
    """A row of intake_output, of which only urine is read."""

    intake_dttm: Time
    fluid_name: str
    amount: float
    in_out_flag: float


class RespiratorySettings(NamedTuple):
    """A row of respiratory_support: an oxygen device or a ventilator, with its settings."""

    recorded_dttm: Time
    device_category: str
    device_name: str
    mode_category: str
    fio2_set: float
    lpm_set: float
    peep_set: float
    tidal_volume_set: float
    resp_rate_set: float


class Administration(NamedTuple):
    """A row of medication_admin_continuous or medication_admin_intermittent."""

    admin_dttm: Time
    med_category: str
    med_name: str
    med_group: str
    med_route_category: str
    med_route_name: str
    med_dose: float
    med_dose_unit: str
    mar_action_category: str
    mar_action_name: str
    med_order_id: HashedId


class MedicationOrder(NamedTuple):
    """A row of medication_orders."""

    ordered_dttm: Time
    order_start_dttm: Time
    order_end_dttm: Time
    med_category: str
    med_name: str
    med_group: str
    med_route_name: str
    med_frequency: str
    med_order_status_category: str
    med_order_status_name: str


class Microbiology(NamedTuple):
    """A row of microbiology_culture."""

    collect_dttm: Time
    order_dttm: Time
    fluid_category: str
    fluid_name: str
    method_category: str
    method_name: str


class PathogenTest(NamedTuple):
    """A row of microbiology_nonculture, such as a PCR test."""

    collect_dttm: Time
    order_dttm: Time
    micro_order_name: str
    method_category: str
    organism_category: str


class RenalReplacement(NamedTuple):
    """A row of crrt_therapy. That there is a row shows that continuous dialysis was running."""

    recorded_dttm: Time


class CirculatorySupport(NamedTuple):
    """A row of ecmo_mcs: ECMO or another mechanical circulatory support."""

    recorded_dttm: Time
    mcs_group: str
    device_category: str
    device_name: str


class CodeStatus(NamedTuple):
    """A row of code_status."""

    start_dttm: Time
    code_status_category: str
    code_status_name: str


class DischargeDiagnosis(NamedTuple):
    """A row of hospital_diagnosis: a billing code, which has no time."""

    hospitalization_id: str
    diagnosis_code: str
    diagnosis_code_format: str


class DatedDiagnosis(NamedTuple):
    """A row of patient_diagnosis."""

    hospitalization_id: str
    diagnosis_code: str
    diagnosis_code_format: str
    start_dttm: Day


class BilledProcedure(NamedTuple):
    """A row of patient_procedures."""

    procedure_billed_dttm: Day
    procedure_code: str
    procedure_code_format: str


class TableSpec(NamedTuple):
    """How one CLIF table is read: its row class, the columns that it must have, and its key."""

    name: str
    row: Any  # the class whose fields are its columns
    required: str  # column names between spaces, with | between alternatives
    key: str = "hospitalization_id"


_DRUG = "med_category|med_name"
_TABLES = (
    TableSpec("hospitalization", HospitalStay, "hospitalization_id admission_dttm", "patient_id"),
    TableSpec("patient", Demographics, "", "patient_id"),
    TableSpec("adt", Transfer, "in_dttm out_dttm location_category|location_name"),
    TableSpec("vitals", Vital, "recorded_dttm vital_category|vital_name vital_value"),
    TableSpec(
        "labs", Lab, "lab_collect_dttm|lab_result_dttm lab_category|lab_name|lab_loinc_code lab_value_numeric|lab_value"
    ),
    TableSpec(
        "patient_assessments",
        BedsideAssessment,
        "recorded_dttm assessment_category|assessment_name numerical_value|categorical_value|text_value",
    ),
    TableSpec("invasive_hemodynamics", Hemodynamic, "recorded_dttm measure_category|measure_name measure_value"),
    TableSpec("intake_output", FluidBalance, "intake_dttm fluid_name amount"),
    TableSpec("respiratory_support", RespiratorySettings, "recorded_dttm"),
    TableSpec("medication_admin_continuous", Administration, f"admin_dttm {_DRUG}"),
    TableSpec("medication_admin_intermittent", Administration, f"admin_dttm {_DRUG}"),
    TableSpec("medication_orders", MedicationOrder, f"ordered_dttm|order_start_dttm {_DRUG}"),
    TableSpec("microbiology_culture", Microbiology, "collect_dttm|order_dttm"),
    TableSpec("microbiology_nonculture", PathogenTest, "collect_dttm|order_dttm"),
    TableSpec("crrt_therapy", RenalReplacement, "recorded_dttm"),
    TableSpec("ecmo_mcs", CirculatorySupport, "recorded_dttm mcs_group|device_category|device_name"),
    TableSpec("code_status", CodeStatus, "start_dttm code_status_category|code_status_name", "patient_id"),
    TableSpec("hospital_diagnosis", DischargeDiagnosis, "diagnosis_code diagnosis_code_format"),
    TableSpec("patient_diagnosis", DatedDiagnosis, "diagnosis_code diagnosis_code_format", "patient_id"),
    TableSpec("patient_procedures", BilledProcedure, "procedure_billed_dttm procedure_code procedure_code_format"),
)
TABLES = {table.name: table for table in _TABLES}

# CLIF's other tables, which hold nothing that an assessment uses.
UNUSED_TABLES = {
    "clinical_trial",
    "key_icu_orders",
    "microbiology_susceptibility",
    "place_based_index",
    "position",
    "provider",
    "therapy_details",
    "transfusion",
}
