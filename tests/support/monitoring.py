"""Stored assessments whose truth is known, and what monitoring finds in them."""

import msgspec
from sqlalchemy import insert

from app.assessment.assessment import Assessment, Event, Risk
from app.chart.time import to_datetime
from app.monitoring.findings import FIGURES, Monitoring
from app.store import monitoring, patients, tables
from tests.support.service import EHR
from tests.support.story import seconds


def risk(version, alert, outcome="sepsis", probability=0.1):
    about = {"title": "Risk", "horizon_hours": 6, "grade": "public", "threshold": 0.5, "ppv_population": "ICU"}
    return Risk(outcome=outcome, version=version, probability=probability, alert=alert, **about)


def onset(hour):
    return Event(onset_at=to_datetime(seconds(hour)), knowable_at=to_datetime(seconds(hour + 1)), evidence=[])


def store_stay(service, id, by_hour):
    """Store the assessments of one stay, as the poller would have left them."""
    with service.site.database.transaction() as connection:
        key = patients.register(connection, EHR, id, seconds(0)).key
        for hour, fields in by_hour.items():
            times = {"time": to_datetime(seconds(hour)), "admitted_at": to_datetime(seconds(0))}
            assessment = Assessment(patient_id=id, state="no-sepsis", definition="default", **times, **fields)
            row = {"patient": key, "time": seconds(hour), "body": msgspec.json.encode(assessment).decode()}
            connection.execute(insert(tables.assessments), row)


def findings_at(service, hour):
    """Run monitoring at a quarter past that hour, and return `GET /v1/monitoring`."""
    service.now = seconds(hour + 0.25)
    service.scheduler.update_monitoring()
    return service.get("/v1/monitoring")


def store_findings(service, **figures):
    """Store findings as if monitoring had just made them."""
    findings = Monitoring(as_of=to_datetime(service.now), **figures)
    with service.site.database.transaction() as connection:
        monitoring.save_finding(connection, FIGURES, msgspec.json.encode(findings).decode())
