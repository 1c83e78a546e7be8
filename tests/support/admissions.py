"""An adult's admission, told by hospital day. Day 1 is the day of admission, and a time is (day, hour) in UTC."""

from datetime import UTC, datetime

import numpy as np

from app.chart.chart import Antibiotic, Chart, Culture, Diagnosis, Encounter, Measurements, Patient, Treatment
from app.chart.time import DAY, FOREVER, HOUR, YEAR
from app.quality.cases import survey
from app.terminology.catalog import MEASUREMENTS

DAY_1 = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
ICD_10 = "http://hl7.org/fhir/sid/icd-10-cm"


def at(day, hour=12):
    return DAY_1 + (day - 1) * DAY + hour * HOUR


class Admitted:
    def __init__(self, days=30, years=60, sex=None, disposition="other", died=FOREVER, id="p", unit="MICU"):
        self.patient = Patient(id, DAY_1 - years * YEAR, sex, died)
        end = FOREVER if days is None else at(days, 20)
        self.encounters = [Encounter(at(1, 1), end, f"{id}-e", f"{id}-e", "icu", unit, disposition)]
        self.readings, self.treatments, self.antibiotics, self.cultures, self.diagnoses = [], [], [], [], []
        self.records_doses = True

    def culture(self, day, hour=10, kind="blood_culture", collected=True):
        self.cultures.append(Culture(at(day, hour), at(day, hour), kind, collected))
        return self

    def give(self, drug, *days, route="parenteral", hour=12):
        for time in (at(day, hour) for day in days):
            self.antibiotics.append(Antibiotic(time, time, time + DAY, drug, True, route, "unstated"))
        return self

    def order(self, drug, day, until):
        self.antibiotics.append(Antibiotic(at(day), at(day), at(until), drug, False, "parenteral", "unstated"))
        return self

    def infection(self, day):
        return self.culture(day).give("cefepime", *range(day, day + 4))

    def measure(self, day, hour=11, **values):
        self.readings += [(MEASUREMENTS[concept].index, at(day, hour), value) for concept, value in values.items()]
        return self

    def treat(self, concept, start, end, **more):
        self.treatments.append(Treatment(start, end, concept, **more))
        return self

    def code(self, code):
        self.diagnoses.append(Diagnosis(ICD_10, code, self.encounters[0].id))
        return self

    def chart(self):
        concept, time, value = np.array(self.readings, dtype=float).reshape(-1, 3).T
        return Chart(
            self.patient,
            self.encounters,
            Measurements.of(concept.astype(np.int64), time, time, value),
            self.treatments,
            self.antibiotics,
            self.cultures,
            diagnoses=self.diagnoses,
            records_doses=self.records_doses,
        )

    def survey(self, zone=UTC):
        return survey([self.chart()], zone)

    def cases(self, zone=UTC):
        return self.survey(zone).cases
