"""The demo's past month: discharged patients, kept as if they had been polled, for monitoring and the reports.

Polling them hour by hour would take minutes. They are scored as one batch and replayed, which gives the same scores
and alerts, and only what monitoring and the reports read is stored.
"""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection

from app.assessment.assessment import Risk
from app.assessment.batch import Batch
from app.assessment.evidence import held_values
from app.cache.packing import QUICKLY, Resources, as_records, packed, resources_in
from app.chart.chart import Chart
from app.chart.time import HOUR, to_datetime
from app.delivery.page_text import WORDING
from app.monitoring.stays import FIRST_DAY, SEPSIS, SHOCK, MonitoredAssessment, ObservedOnset, StaySummary
from app.predictors.model import Scored
from app.replay.admissions import admissions_of
from app.replay.records import ReplayedAlert
from app.replay.run import Scenario, histories, play
from app.simulator import simulate_patient
from app.simulator.shifting import shifted
from app.site import Site
from app.sources.fhir.read.reader import read_chart
from app.store import alerts, answers, charts, monitoring, patients
from app.store.answers import Answer

SEED = 2  # not that of the patients in the beds
PATIENTS = 56
BETWEEN_DISCHARGES = timedelta(hours=12)
SCENARIOS = (None, "sepsis", None, "septic-shock")  # in turn; None is the usual mix
OVERRIDDEN = {"already-treating": 0.1, "other-cause": 0.05}  # the share of alerts that the simulated staff override


class _PastPatient(NamedTuple):
    resources: Resources
    chart: Chart


def store_past_month(site: Site, unit: str, until: datetime) -> None:
    """Store the charts, alerts and summaries of a unit's simulated patients who had all left by that time."""
    past = [_simulated(site, number, until - (PATIENTS - number) * BETWEEN_DISCHARGES) for number in range(PATIENTS)]
    admissions = [next(admissions_of(patient.chart)) for patient in past]
    batch = Batch([admission.hospital_stay for admission in admissions], site.config)
    scenario, random = Scenario(site.policy_for(unit)), np.random.default_rng(SEED)
    replayed = [play(history, scenario) for history in histories(admissions, site.config)]
    with site.database.transaction() as connection:
        for number, (patient, replay) in enumerate(zip(past, replayed, strict=True)):
            key = _store_chart(connection, site, unit, patient, left_at=admissions[number].hospital_stay.end)
            stay = _summary(batch, number, key)
            monitoring.save_stays(connection, [((key, "past"), stay.last_at, msgspec.json.encode(stay).decode())])
            for alert in replay.alerts:
                _store_alert(connection, key, unit, alert, random)


def _simulated(site: Site, number: int, discharged: datetime) -> _PastPatient:
    patient = simulate_patient(SEED, number, admitted=discharged, scenario=SCENARIOS[number % len(SCENARIOS)])
    record = shifted(patient, patient.discharged, discharged).resources()
    bundle = {"resourceType": "Bundle", "entry": [{"resource": resource} for resource in record]}
    resources = resources_in(msgspec.json.encode(bundle))
    return _PastPatient(resources, read_chart(as_records(resources).of(patient.id), site.terminology))


def _store_chart(connection: Connection, site: Site, unit: str, patient: _PastPatient, left_at: float) -> int:
    patient_id = patient.chart.patient.id
    key = patients.register(connection, site.source, patient_id, left_at).key
    patients.change(connection, key, read_at=left_at, whole_read_at=left_at, last_unit=unit)
    head = charts.Head(key, patient_id, left_at, left_at, None, packed({}), None, "past", None, 0)
    charts.save(connection, head, charts.ChartBody(packed(patient.resources, QUICKLY), []))
    return key


def _summary(batch: Batch, number: int, key: int) -> StaySummary:
    """Return what monitoring would have kept of one stay, had it seen each of its hours in the ICU."""
    grid = batch.grid
    rows = np.flatnonzero((grid.stay == number) & grid.in_stay & (grid.time % HOUR == 0)).tolist()
    stay = StaySummary(key, float(grid.time[rows[0]]))
    for row in rows:
        now = float(grid.time[row])
        risks = {name: _risk(scored, row) for name, scored in batch.risks.items()}
        values = held_values(grid, row) if now < stay.first_at + FIRST_DAY else {}
        stay.update(MonitoredAssessment(to_datetime(now), risks=risks, values=values), at_fault=())
        for label, happened in _onsets(batch, row):
            stay.onsets.setdefault(label, ObservedOnset(happened, now))
    return stay


def _risk(scored: Scored, row: int) -> Risk:
    model, probability = scored.model, float(scored.probability[row])
    return Risk(
        title=model.title,
        outcome=model.card.outcome,
        horizon_hours=model.predictor.horizon,
        grade=model.card.grade,
        version=model.card.version,
        probability=None if math.isnan(probability) else probability,
        threshold=model.card.threshold,
        alert=bool(scored.alert[row]),
        ppv_population=model.card.population,
    )


def _onsets(batch: Batch, row: int) -> Iterator[tuple[str, float]]:
    if (episode := batch.course.episodes.at[row]) and episode.sepsis:
        yield SEPSIS, episode.sepsis.happened
        if episode.shock:
            yield SHOCK, episode.shock.moment.happened


def _store_alert(
    connection: Connection, key: int, unit: str, alert: ReplayedAlert, random: np.random.Generator
) -> None:
    reasons = [None, *OVERRIDDEN]
    reason = reasons[random.choice(len(reasons), p=[1 - sum(OVERRIDDEN.values()), *OVERRIDDEN.values()])]
    alert_id = alerts.open_in(
        connection,
        alerts.slot_of(key),
        alert.time,
        patient=key,
        unit=unit,
        topic=alert.topic.value,
        need=alert.reason.value,
        indicator=alert.indicator,
        summary=WORDING[alert.reason].finding,
        level=alert.level,
        status="overridden" if reason else "acknowledged",
        status_at=alert.time,
        reason=reason,
    )
    assert alert_id
    at = to_datetime(alert.time)
    answer = Answer(action="override" if reason else "acknowledge", by="Simulated nurse", at=at, reason=reason)
    answers.append(connection, alert_id, answer)
    alerts.close(connection, alert_id, alert.closed_as or "left", alert.closed_at or alert.time)
