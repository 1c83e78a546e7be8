"""CLIF's rows on the patient, the admission, cultures and organ support, restated as FHIR resources."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from app.chart.time import DAY, FOREVER, HOUR, YEAR, iso
from app.sources.clif import schema
from app.sources.clif.categories import CATEGORIES, category_key, concept_coding, fhir_time, has_word
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import care
from app.sources.fhir.read.places import SAME_ICU_STAY
from app.terminology.lookup import Terminology

# CLIF charts support as a row from time to time. It goes on for this long after one, unless a later row ends it.
VENTILATION_HOLDS = DAY
MACHINE_HOLDS = 12 * HOUR
_RACE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"
_ICU = "ACUTE"


class _SupportPeriod(NamedTuple):
    start: float
    end: float
    concept: str


def patient(rows: list[schema.Demographics], admissions: list[schema.HospitalStay]) -> fhir.Patient:
    """Return the patient. With no date of birth, the age at the first admission gives one."""
    row = rows[0] if rows else schema.Demographics("", "", "", "", schema.Day(math.nan), schema.Day(math.nan))
    births = [row.birth_date, *(stay.admission_dttm - _mid_year(stay.age_at_admission) * YEAR for stay in admissions)]
    race = row.race_category or row.race_name
    category = fhir.Extension(url="ombCategory", value_coding=fhir.Coding(display=race))
    died = fhir_time(row.death_dttm)
    return fhir.Patient(
        gender=CATEGORIES["sexes"].get(category_key(row.sex_category or row.sex_name)),
        birth_date=fhir_time(next(filter(math.isfinite, births), math.nan)),
        deceased_date_time=died and died.removesuffix("T00:00:00Z"),  # midnight stands for a date with no hour
        extension=(fhir.Extension(url=_RACE, extension=(category,)),) if race else (),
    )


def _mid_year(age: float) -> float:
    """Add half a year to a whole age, since someone recorded as 17 is between 17 and 18."""
    return age + 0.5 if age.is_integer() else age


def encounters(
    admissions: list[schema.HospitalStay], transfers: list[schema.Transfer], terminology: Terminology
) -> Iterator[fhir.Encounter]:
    """Yield each hospitalization, and as parts of it the time in emergency and intensive care."""
    for admission in admissions:
        name, discharged = admission.hospitalization_id, admission.discharge_dttm
        yield fhir.Encounter(
            id=name,
            class_=fhir.Coding(code="IMP"),
            period=_period(admission.admission_dttm, discharged),
            hospitalization=fhir.Hospitalization(discharge_disposition={"text": admission.discharge_category}),
        )
        own = sorted(row for row in transfers if row.hospitalization_id == name)
        for setting, row in _joined((_setting(row, terminology), row) for row in own):
            yield fhir.Encounter(
                class_=fhir.Coding(code=setting),
                type=(fhir.CodeableConcept(coding=(concept_coding("intensive_care"),)),) if setting == _ICU else (),
                period=_period(row.in_dttm, discharged if math.isnan(row.out_dttm) else row.out_dttm),
                part_of=fhir.Reference(reference=f"Encounter/{name}"),
                location=(fhir.EncounterLocation(location=fhir.Reference(display=row.location_name or None)),),
            )


def _setting(row: schema.Transfer, terminology: Terminology) -> str | None:
    """Return the Encounter class of an ICU or an emergency department, and None for any other location."""
    if row.location_category:
        return CATEGORIES["locations"].get(category_key(row.location_category))
    if care(None, "place", terminology, row.location_name):
        return _ICU
    return CATEGORIES["locations"].get(category_key(row.location_name))


def _joined(transfers: Iterable[tuple[str | None, schema.Transfer]]) -> list[tuple[str, schema.Transfer]]:
    """Join consecutive rows of one setting, as after a move between beds, and drop those that have no setting."""
    joined: list[tuple[str, schema.Transfer]] = []
    for setting, row in transfers:
        last_setting, last = joined[-1] if joined else (None, row)
        if setting and setting == last_setting and row.in_dttm - last.out_dttm <= SAME_ICU_STAY:
            joined[-1] = setting, last._replace(out_dttm=max(row.out_dttm, last.out_dttm))
        elif setting:
            joined.append((setting, row))
    return joined


def cultures(rows: list[schema.Microbiology]) -> Iterator[fhir.Procedure | fhir.ServiceRequest]:
    """Yield each culture that was collected, or only ordered. A Gram stain or a smear is none."""
    for row in rows:
        method = row.method_category or row.method_name
        if has_word("not_a_culture", method) and not has_word("culture", method):
            continue
        key = category_key(row.fluid_category)
        fluid = CATEGORIES["cultures"].get(key, key.replace("_", " "))
        code = fhir.CodeableConcept(text=f"{row.fluid_name} {fluid} {row.method_name} culture")
        yield from _order_and_collection(row, code)


def pathogen_tests(rows: list[schema.PathogenTest]) -> Iterator[fhir.Procedure | fhir.ServiceRequest]:
    """Yield the tests that are not cultures, such as PCR, under their names."""
    for row in rows:
        called = f"{row.micro_order_name or row.organism_category.replace('_', ' ')} {row.method_category}"
        yield from _order_and_collection(row, fhir.CodeableConcept(text=called if called.strip() else "PCR"))


def _order_and_collection(
    row: schema.Microbiology | schema.PathogenTest, code: fhir.CodeableConcept
) -> Iterator[fhir.Procedure | fhir.ServiceRequest]:
    """Yield a test's order if that came first or alone, and its collection if it has one."""
    if math.isnan(row.collect_dttm) or row.order_dttm < row.collect_dttm:
        yield fhir.ServiceRequest(status="active", code=code, authored_on=fhir_time(row.order_dttm))
    if not math.isnan(row.collect_dttm):
        yield fhir.Procedure(status="completed", code=code, performed_date_time=fhir_time(row.collect_dttm))


def ventilation(rows: list[schema.RespiratorySettings], terminology: Terminology) -> Iterator[fhir.Procedure]:
    """Yield the periods that the device column shows on a ventilator. The reader infers others from the settings."""
    charted = ((row.recorded_dttm, _respiratory_support(row, terminology)) for row in rows)
    return _support([(time, support) for time, support in charted if support is not None], VENTILATION_HOLDS)


def _respiratory_support(row: schema.RespiratorySettings, terminology: Terminology) -> str | None:
    """Return the support that a row shows: "" if it shows that there is none, and None if it does not say."""
    for called in (row.device_category, row.device_name):
        if (support := CATEGORIES["respiratory_devices"].get(category_key(called))) is not None:
            return support
    if row.device_name and (support := care(None, "support", terminology, row.device_name)):
        return support
    return "" if row.lpm_set > 0 and not (row.peep_set > 0 or row.tidal_volume_set > 0) else None


def dialysis(rows: list[schema.RenalReplacement]) -> Iterator[fhir.Procedure]:
    """Yield the periods on continuous renal replacement."""
    return _support([(row.recorded_dttm, "dialysis") for row in rows], MACHINE_HOLDS)


def circulatory_support(rows: list[schema.CirculatorySupport]) -> Iterator[fhir.Procedure]:
    """Yield the periods on ECMO, and on the other pumps, which may run beside it."""
    on_ecmo = ["ecmo" in f"{row.mcs_group} {row.device_category} {row.device_name}".lower() for row in rows]
    for concept, is_ecmo in (("ecmo", True), ("mechanical_circulatory_support", False)):
        times = [row.recorded_dttm for row, ecmo in zip(rows, on_ecmo, strict=True) if ecmo == is_ecmo]
        yield from _support([(time, concept) for time in times], MACHINE_HOLDS)


def _support(charted: list[tuple[float, str]], holds: float) -> Iterator[fhir.Procedure]:
    """Yield a Procedure for each unbroken period of one kind of support. A row with no usable time is one too."""
    periods = [_SupportPeriod(time, math.nan, concept) for time, concept in charted if not math.isfinite(time)]
    dated = sorted((time, concept) for time, concept in charted if math.isfinite(time))
    for (time, concept), (next_time, _) in pairwise([*dated, (FOREVER, "")]):
        continues = periods and (periods[-1].end, periods[-1].concept) == (time, concept)
        start = periods.pop().start if continues else time
        periods.append(_SupportPeriod(start, min(time + holds, next_time), concept))
    for start, end, concept in periods:
        if concept:
            code = fhir.CodeableConcept(coding=(concept_coding(concept),))
            yield fhir.Procedure(status="completed", code=code, performed_period=_period(start, end))


def code_statuses(
    rows: list[schema.CodeStatus], admissions: list[schema.HospitalStay]
) -> Iterator[fhir.ServiceRequest]:
    """Yield each code status, which lasts until the next or until discharge.

    Only its name can show comfort care: CLIF's nearest category, "allow natural death", often means no more than DNR.
    """
    endings = [*(row.start_dttm for row in rows), *(admission.discharge_dttm for admission in admissions)]
    for row in rows:
        end = min((time for time in endings if time > row.start_dttm), default=math.nan)
        yield fhir.ServiceRequest(
            status="active",
            intent="order",
            code=fhir.CodeableConcept(text=f"Code status: {row.code_status_name or row.code_status_category}"),
            occurrence_period=_period(row.start_dttm, end),
        )


def diagnoses(rows: Iterable[schema.DischargeDiagnosis | schema.DatedDiagnosis]) -> Iterator[fhir.Condition]:
    """Yield the diagnoses. A discharge code has no time, and so is only ever hindsight."""
    for row in rows:
        encounter = fhir.Reference(reference=f"Encounter/{row.hospitalization_id}") if row.hospitalization_id else None
        recorded = fhir_time(row.start_dttm) if isinstance(row, schema.DatedDiagnosis) else None
        code = _coded(row.diagnosis_code_format, row.diagnosis_code)
        yield fhir.Condition(code=code, encounter=encounter, recorded_date=recorded)


def procedures(rows: list[schema.BilledProcedure]) -> Iterator[fhir.Procedure]:
    """Yield the billed procedures."""
    for row in rows:
        if math.isfinite(row.procedure_billed_dttm):
            code = _coded(row.procedure_code_format, row.procedure_code)
            yield fhir.Procedure(status="completed", code=code, performed_date_time=iso(row.procedure_billed_dttm))


def _coded(code_format: str, code: str) -> fhir.CodeableConcept:
    system = CATEGORIES["code_systems"].get(category_key(code_format).replace("_", ""), code_format)
    return fhir.CodeableConcept(coding=(fhir.Coding(system=system, code=code),))


def _period(start: float, end: float) -> fhir.Period:
    return fhir.Period(start=fhir_time(start), end=fhir_time(end))
