"""Turns charts into the records of the quality report: one for each admission, and one for each Adult Sepsis Event."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from app.chart.chart import Chart
from app.chart.time import HOUR
from app.quality.care_given import CareGiven, care_given
from app.quality.hospital_record import HospitalRecord
from app.quality.organ_dysfunction import CRITERIA, Criterion
from app.quality.sepsis_events import SepsisEvent, Surveillance, why_not_surveyed
from app.replay.admissions import admissions_of
from app.reports.groups import unit_name
from app.reports.source_tally import SourceTally


class Case(CareGiven, kw_only=True):
    """An Adult Sepsis Event, and the care that was given for it."""

    patient_id: str
    encounter_id: str | None
    month: str  # of admission, so that each month's events are among that month's admissions
    unit: str  # at onset
    arrived_at: float
    onset_at: float
    onset: Literal["community", "hospital"]
    onset_in_emergency: bool
    antibiotic_in_emergency: bool
    event: int  # counts from 1 in each admission
    blood_culture_at: float
    antimicrobial_days: int
    organ_dysfunction: tuple[Criterion, ...]
    died: bool | None  # in hospital; None while the admission is open
    coded_sepsis: bool | None  # None if the admission has no ICD code
    hours_arrival_to_antibiotic: float | None  # for community onset


class SurveyedAdmission(NamedTuple):
    """An adult's admission, with or without an event."""

    month: str
    has_event: bool
    has_event_without_lactate: bool
    undecided: bool  # the record ends too soon to tell
    unmet_criterion: str  # the first, if there is no event
    coded_sepsis: bool | None
    died: bool | None


@dataclass
class QualityRecords:
    """What was found in some patients' charts."""

    cases: list[Case] = field(default_factory=list)
    admissions: list[SurveyedAdmission] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    source: SourceTally = field(default_factory=SourceTally)

    def extend(self, other: "QualityRecords") -> None:
        """Append the records of more patients."""
        self.cases += other.cases
        self.admissions += other.admissions
        self.left_out += other.left_out
        self.source.add(other.source)


def survey(charts: Iterable[Chart], zone: tzinfo) -> QualityRecords:
    """Search every admission for Adult Sepsis Events, by the calendar of this time zone."""
    found = QualityRecords()
    for chart in found.source.counting(charts):
        for admission in admissions_of(chart):
            record = HospitalRecord(admission, zone)
            if reason := why_not_surveyed(record):
                found.left_out[reason] += 1
                continue
            surveillance = Surveillance(record)
            events = surveillance.events()
            found.admissions.append(_admission(record, surveillance, bool(events)))
            found.cases += [_case(record, surveillance, event, number) for number, event in enumerate(events, 1)]
    return found


def _in_emergency(record: HospitalRecord, time: float) -> bool:
    place = record.place_at(time)
    return place is not None and place.kind == "emergency"


def _admission(record: HospitalRecord, surveillance: Surveillance, has_event: bool) -> SurveyedAdmission:
    return SurveyedAdmission(
        month=record.month(record.admitted or record.arrived),
        has_event=has_event,
        has_event_without_lactate=has_event and bool(surveillance.events(with_lactate=False)),
        undecided=not has_event and surveillance.is_undecided(),
        unmet_criterion="" if has_event else surveillance.first_unmet_criterion(),
        coded_sepsis=record.coded_sepsis,
        died=record.died if record.is_over else None,
    )


def _case(record: HospitalRecord, surveillance: Surveillance, event: SepsisEvent, number: int) -> Case:
    care = care_given(record, event, surveillance.doses)
    from_arrival = round(max(care.antibiotic_at - record.arrived, 0) / HOUR, 2)
    return Case(
        patient_id=record.chart.patient.id,
        encounter_id=record.encounter_id,
        month=record.month(record.admitted or record.arrived),
        unit=unit_name(record.place_at(event.onset)),
        arrived_at=record.arrived,
        onset_at=event.onset,
        onset="community" if event.community_onset else "hospital",
        onset_in_emergency=_in_emergency(record, event.onset),
        antibiotic_in_emergency=_in_emergency(record, care.antibiotic_at),
        event=number,
        blood_culture_at=event.culture,
        antimicrobial_days=event.antimicrobials.days,
        organ_dysfunction=tuple(criterion for criterion in CRITERIA if criterion in event.dysfunction),
        died=record.died if record.is_over else None,
        coded_sepsis=record.coded_sepsis,
        hours_arrival_to_antibiotic=from_arrival if event.community_onset else None,
        **asdict(care),
    )
