"""A patient's chart as FHIR, written in a few lines. Times are hours from NOW, so the past is negative."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from app.alerts.policy import Policy
from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.cards.card import card_for
from app.chart.grid import Grid
from app.chart.stays import stay_at
from app.clinical.course import Course
from app.clinical.definitions import DEFINITIONS
from app.settings import Settings
from app.site import Site
from app.sources.fhir.read.decoding import decode
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Records
from app.terminology.catalog import MEASUREMENTS
from app.terminology.lookup import LOINC, RXNORM, SNOMED, Terminology
from tests.support.privacy import NAME

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
TERMINOLOGY = Terminology()
WELL = {"heart_rate": 72, "respiratory_rate": 14, "temperature": 36.8, "spo2": 98, "sbp": 122, "dbp": 70, "map": 87}
NORMAL_LABS = {"platelets": 240, "bilirubin": 0.6, "creatinine": 0.8, "wbc": 7, "gcs": 15}


@cache
def site():
    """Return a site with the shipped models, whatever has been promoted on this machine."""
    return Site(Settings.model_construct(home=Path(os.devnull)))


def shipped_models():
    return site().config.models


def shipped_config(definition="default"):
    return replace(site().config, definition=DEFINITIONS[definition])


def when(hours):
    """Return the FHIR time so many hours from NOW."""
    return (NOW + timedelta(hours=hours)).isoformat()


def seconds(hours):
    """Return the Unix time so many hours from NOW."""
    return NOW.timestamp() + hours * 3600


def coded(code, system=LOINC):
    return {"coding": [{"system": system, "code": code}]}


def quantity(value, unit):
    return {"value": value, "unit": unit, "code": unit}


def period(start, end=None):
    return {"start": when(start)} | ({} if end is None else {"end": when(end)})


def bundle(resources, **more):
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": it} for it in resources], **more}


def chart_of(resources, patient="p", terminology=TERMINOLOGY):
    records = Records()
    records.add(decode(json.dumps(bundle(resources)).encode()))
    return read_chart(records.of(patient), terminology)


class Story:
    """Builds one patient's FHIR resources. Each method that adds some returns the story, so that calls chain."""

    def __init__(self, admitted=-24, years=60, id="p"):
        self.id, self.admitted = id, admitted
        born = (NOW - timedelta(days=years * 365.25)).date().isoformat()
        self.resources = [{"resourceType": "Patient", "id": id, "birthDate": born, "gender": "female"}]
        self.last["name"] = [{"family": NAME}]
        if admitted is not None:
            self.add("Encounter", status="in-progress", period=period(admitted), **{"class": {"code": "IMP"}})

    @property
    def last(self):
        return self.resources[-1]

    def add(self, kind, **fields):
        subject = {"reference": f"Patient/{self.id}"}
        self.resources.append(
            {"resourceType": kind, "id": f"{self.id}-{len(self.resources)}", "subject": subject, **fields}
        )
        return self

    def observe(self, code, value, unit, at=-0.5, issued=None, **fields):
        known = {} if issued is None else {"issued": when(issued)}
        base = {"status": "final", "code": coded(code), "effectiveDateTime": when(at), **known}
        return self.add("Observation", **base | {"valueQuantity": quantity(value, unit)} | fields)

    def measure(self, at=-0.5, issued=None, **values):
        for concept, value in values.items():
            self.observe(MEASUREMENTS[concept].loinc[0], value, MEASUREMENTS[concept].unit or "1", at, issued)
        return self

    def vitals(self, start=None, end=0, every=1, **changed):
        at = self.admitted if start is None else start
        while at < end:
            self.measure(at, **WELL | changed)
            at += every
        return self

    def well(self):
        return self.vitals().measure(-5, **NORMAL_LABS)

    def culture(self, at, name="Blood culture", status="completed"):
        """Add a culture, which has been collected unless the status is "active"."""
        return self.add("ServiceRequest", status=status, intent="order", code={"text": name}, authoredOn=when(at))

    def give(self, drug, at, **fields):
        base = {"status": "completed", "medicationCodeableConcept": {"text": drug}, "effectiveDateTime": when(at)}
        return self.add("MedicationAdministration", **base | fields)

    def order(self, drug, at, **fields):
        base = {
            "status": "active",
            "intent": "order",
            "medicationCodeableConcept": {"text": drug},
            "authoredOn": when(at),
        }
        return self.add("MedicationRequest", **base | fields)

    def infection(self, at, until=0):
        """Add a blood culture, and a course of meropenem after it."""
        return self.culture(at).doses(at, until)

    def doses(self, at, until=0):
        for hour in range(int(at) + 1, int(until) + 1, 8):
            self.give("Meropenem", hour - 0.5)
        return self

    def infuse(self, drug="norepinephrine", rate=0.2, unit="ug/kg/min", start=-2, end=None, **fields):
        medication = coded("7512", RXNORM) if drug == "norepinephrine" else {"text": drug}
        base = {
            "status": "in-progress" if end is None else "completed",
            "medicationCodeableConcept": medication,
            "effectivePeriod": period(start, end),
            "dosage": {"rateQuantity": quantity(rate, unit)},
        }
        return self.add("MedicationAdministration", **{k: v for k, v in (base | fields).items() if v is not None})

    def ventilate(self, start=-20, end=None):
        status = "in-progress" if end is None else "completed"
        return self.add(
            "Procedure", status=status, code=coded("1258985005", SNOMED), performedPeriod=period(start, end)
        )

    def procedure(self, name, start=-20, end=None):
        status = "in-progress" if end is None else "completed"
        return self.add("Procedure", status=status, code={"text": name}, performedPeriod=period(start, end))

    def septic(self, at=-4):
        """Add treated sepsis with one step undone: urine was cultured, and blood was not."""
        self.vitals().culture(at, "Urine culture")
        return self.doses(at).measure(at, creatinine=2.4, lactate=1.4)

    def on_track(self, at=-4):
        """Add treated sepsis with every step of the bundle done."""
        return self.vitals().infection(at).measure(at, creatinine=2.4, lactate=1.4)

    def in_shock(self):
        return self.on_track().measure(-2, lactate=4.6).infuse()

    def chart(self):
        return chart_of(self.resources, self.id)

    def course(self, at=0, definition="default"):
        return Course(Grid([stay_at(self.chart(), seconds(at))]), DEFINITIONS[definition])

    def assess(self, at=0, definition="default", models=None):
        return assess(self.chart(), seconds(at), AssessmentConfig(models or {}, DEFINITIONS[definition]))

    def card(self, at=0, models=None, demo=False):
        return card_for(self.assess(at, models=models), policy=Policy(demo=demo))

    def value(self, concept, at=0):
        held = self.assess(at).values.get(concept)
        return held and held.value
