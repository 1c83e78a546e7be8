"""Reads one patient's resources into a Chart. Hooks, REST, files and training all come through here."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from app.chart.chart import Chart, Encounter, Measurements, Origin, Patient, Treatment
from app.chart.doubts import Doubt, Reason
from app.chart.periods import infusion_periods, support_periods
from app.chart.time import FOREVER, YEAR
from app.chart.untrusted import as_doubts, with_future_doubts
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.administrations import AdministrationReader
from app.sources.fhir.read.conditions import read_condition, read_reasons_for_admission
from app.sources.fhir.read.drug_use import with_order_purposes
from app.sources.fhir.read.elements import UnusableError, day_or_instant, latest_moment
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.medication_orders import MedicationOrderReader
from app.sources.fhir.read.names import name_of, record_number_of
from app.sources.fhir.read.observations import ObservationReader
from app.sources.fhir.read.orders import OrderReader
from app.sources.fhir.read.outcomes import doubt_for
from app.sources.fhir.read.products import Products
from app.sources.fhir.read.record import Filed, PatientRecord
from app.sources.fhir.read.statements import StatementReader
from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import Terminology

SIMULATED = ("urn:sepsis-cds:origin", "simulated")


def read_chart(record: PatientRecord, terminology: Terminology, read_at: float | None = None) -> Chart:
    """Return a patient's chart. Give `read_at` for a live patient: whatever is dated after it is then a doubt."""
    chart, _ = read_with_outcomes(record, terminology)
    return chart if read_at is None else with_future_doubts(chart, read_at)


def read_with_outcomes(record: PatientRecord, terminology: Terminology) -> tuple[Chart, Counter[ReadOutcome]]:
    """Return a patient's chart, and what became of each clinical resource and each component of an Observation."""
    findings = ChartFindings(record, terminology)
    visits = Visits(findings)
    measurements = ObservationReader(findings, visits).read()
    products = Products(record, terminology)
    MedicationOrderReader(findings, visits, products).read()
    AdministrationReader(findings, visits, products).read()
    StatementReader(findings, visits, products).read()
    OrderReader(findings, visits).read()
    findings.read_each(fhir.Condition, partial(read_condition, findings, visits))
    read_reasons_for_admission(findings, visits)
    findings.read_each(fhir.Unreadable, partial(_read_malformed, findings))
    _doubt_strays(findings)

    patient = _read_patient(record, terminology, measurements)
    if math.isnan(patient.born) and any(described.birth_date for described in record.all(fhir.Patient)):
        # An unknown age already leaves the state open, so this only counts the cause.
        findings.doubts.append(Doubt(Reason.UNREADABLE_TIME, (), detail="Birth date"))
    treatments = [treatment for entries in findings.infusions.values() for treatment in infusion_periods(entries)]
    treatments += support_periods(findings.support, measurements)
    chart = Chart(
        patient,
        visits.in_hospital,
        measurements,
        treatments=sorted({_comparable(treatment): treatment for treatment in treatments}.values(), key=_comparable),
        antibiotics=with_order_purposes(findings.antibiotics),
        cultures=sorted(set(findings.cultures)),
        lactate_orders=sorted(set(findings.lactate_orders)),
        beats=sorted(set(findings.beats)),
        procedures=sorted(set(findings.procedures)),
        diagnoses=sorted(set(findings.diagnoses)),
        doubts=sorted([*findings.doubts, *record.doubts, *map(doubt_for, record.gaps)]),
    )
    return chart, findings.outcomes


def read_encounters(record: PatientRecord, terminology: Terminology) -> tuple[list[Encounter], list[Doubt]]:
    """Return the patient's time in hospital alone, and the doubts about it."""
    findings = ChartFindings(record, terminology)
    return Visits(findings).in_hospital, findings.doubts


def _read_malformed(findings: ChartFindings, resource: fhir.Unreadable) -> ReadOutcome:
    """Doubt whatever the good fields of a malformed resource suggest; anything at all if it has none."""
    if resource.remains is None:
        findings.doubts.append(Doubt(Reason.MALFORMED, detail=resource.kind))
    else:
        doubts = as_doubts(_chart_of_only(findings, [resource.remains]), Reason.MALFORMED, resource.kind)
        findings.doubts += doubts or [Doubt(Reason.MALFORMED, (), detail=resource.kind)]
    return ReadOutcome.DOUBT


def _doubt_strays(findings: ChartFindings) -> None:
    """Doubt what came with this patient's resources and names no patient that we know of. It is never used."""
    record = findings.record
    malformed = [stray for stray in record.strays if isinstance(stray, fhir.Unreadable)]
    well_formed = [stray for stray in record.strays if not isinstance(stray, fhir.Unreadable)]
    doubts = as_doubts(_chart_of_only(findings, well_formed), Reason.OTHER_PATIENT) if well_formed else []
    if malformed:
        doubts += _chart_of_only(findings, malformed).doubts
    only_counted = [Doubt(Reason.OTHER_PATIENT, ()) for _ in range(record.foreign - len(doubts))]
    findings.doubts += doubts + only_counted


def _chart_of_only(findings: ChartFindings, resources: Iterable[fhir.Resource]) -> Chart:
    """Return the chart that these resources would make by themselves."""
    filed: Filed = defaultdict(dict)
    for number, resource in enumerate(resources):
        filed[type(resource)][str(resource.id or number)] = resource
    record = findings.record
    return read_chart(PatientRecord(record.id, filed, record.medications, record.aliases), findings.terminology)


def _comparable(treatment: Treatment) -> Treatment:
    """Return a key for sorting and comparing, since NaN neither sorts nor equals itself."""
    return treatment._replace(rate=-1) if math.isnan(treatment.rate) else treatment


def _read_patient(record: PatientRecord, terminology: Terminology, measurements: Measurements) -> Patient:
    patient = next(iter(record.all(fhir.Patient)), fhir.Patient())
    born = math.nan
    with suppress(UnusableError):
        # The date alone is kept if the whole time cannot be read.
        born = day_or_instant((patient.birth_date or "").partition("T")[0], terminology.timezone)
        born = day_or_instant(patient.birth_date, terminology.timezone)
    died = FOREVER
    if patient.deceased_boolean or patient.deceased_date_time:
        died = measurements.known.max(initial=-FOREVER) + 1  # with no usable time, just after the last measurement
    with suppress(UnusableError):
        died = latest_moment(patient.deceased_date_time, terminology.timezone)

    origin: Origin = "site"
    if patient.meta and any((tag.system, tag.code) == SIMULATED for tag in patient.meta.tag):
        origin = "simulated"
    elif any(identifier.system in terminology.public_systems for identifier in patient.identifier):
        origin = "public"
    return Patient(
        id=record.id,
        born=born,
        sex=patient.gender,
        died=died,
        origin=origin,
        race=_race(patient),
        name=name_of(patient),
        record_number=record_number_of(patient),
        gestation_weeks=_gestation(born, measurements),
    )


def _gestation(born: float, measurements: Measurements) -> float:
    """Return the weeks of gestation at birth. In anyone but an infant the same code is about a pregnancy."""
    own = (measurements.concept == MEASUREMENTS["gestational_age"].index) & (measurements.time < born + YEAR)
    return float(measurements.value[own].min()) if own.any() else math.nan


def _race(patient: fhir.Patient) -> str | None:
    races = (extension for extension in patient.extension if extension.url.endswith("/us-core-race"))
    parts = (part for race in races for part in race.extension)
    return next((part.value_coding.display for part in parts if part.url == "ombCategory" and part.value_coding), None)
