"""One admission's chart as an abstractor reads it: in full, in hindsight, and by the hospital's calendar."""

from datetime import datetime, tzinfo
from functools import cached_property

from app.chart.arrays import Floats
from app.chart.chart import Diagnosis, Encounter, Treatment
from app.chart.time import DAY, FOREVER, YEAR
from app.clinical.admission import blood_cultures, care_begins
from app.clinical.diagnoses import belongs, codes_of_admission
from app.replay.admissions import Admission
from app.terminology.catalog import MEASUREMENTS
from app.terminology.dispositions import Disposition


class HospitalRecord:
    """What was drawn, given and coded from arrival to discharge. Times are when things happened."""

    def __init__(self, admission: Admission, zone: tzinfo) -> None:
        self.stay, self.chart, self.zone = admission.hospital_stay, admission.hospital_stay.chart, zone
        self.encounters = admission.encounters()
        self.arrived, self.left = self.stay.admitted, self.stay.end
        self.since = care_begins(self.stay)  # anything earlier is not this admission's care

    def day(self, time: float) -> int:
        """Return the number of the calendar day that a time falls in."""
        return datetime.fromtimestamp(time, self.zone).toordinal()

    def month(self, time: float) -> str:
        """Return the month that a time falls in, as 2027-01."""
        return datetime.fromtimestamp(time, self.zone).strftime("%Y-%m")

    @cached_property
    def admitted(self) -> float | None:
        """Return when the patient was admitted; None for an emergency visit that led to no bed."""
        starts = [encounter.start for encounter in self.encounters if encounter.kind != "emergency"]
        return min(starts, default=None) if self.encounters else self.arrived

    @property
    def encounter_id(self) -> str | None:
        """Return the id of the encounter that stands for the admission itself."""
        return self.encounters[0].admission if self.encounters else None

    @property
    def age_years(self) -> float:
        """Return the age on arrival; NaN if unknown."""
        return round((self.arrived - self.chart.patient.born) / YEAR, 6)

    @cached_property
    def dispositions(self) -> set[Disposition]:
        """Return what the source says of how the admission ended."""
        ending = (encounter for encounter in self.encounters if encounter.end >= self.left)
        return {encounter.disposition for encounter in ending} - {""}

    @property
    def died(self) -> bool:
        """Return True for a death in hospital. A date of death with no hour is read as that day's end."""
        died = self.chart.patient.died
        if self.dispositions and died > self.left:
            return "died" in self.dispositions
        return died < self.left + DAY and (died <= self.left or self.day(died - 1) == self.day(self.left))

    @property
    def is_over(self) -> bool:
        """Return True if the patient has left or died."""
        return self.died or all(place.end < FOREVER for place in self.encounters if place.kind != "emergency")

    def place_at(self, time: float) -> Encounter | None:
        """Return where the patient was, or for a time before arrival, where they arrived."""
        time = min(max(time, self.arrived), self.left)
        return next((place for place in reversed(self.encounters) if place.start <= time <= place.end), None)

    def readings(self, concept: str) -> tuple[Floats, Floats]:
        """Return the times and values of a measurement, in order."""
        charted, index = self.chart.measurements, MEASUREMENTS[concept].index
        rows = slice(*charted.concept.searchsorted([index, index + 1]))
        times, values = charted.time[rows], charted.value[rows]
        during = (times >= self.since) & (times <= self.left)
        return times[during], values[during]

    def treatments(self, *concepts: str) -> list[Treatment]:
        """Return these treatments in order, each ending at discharge at the latest."""
        return sorted(
            (
                treatment._replace(end=min(treatment.end, self.left))
                for treatment in self.chart.treatments
                if treatment.concept in concepts and treatment.start <= self.left and treatment.end >= self.since
            ),
            key=lambda treatment: treatment.start,
        )

    @cached_property
    def blood_cultures(self) -> list[float]:
        """Return when each blood culture was drawn. An order alone is not a culture."""
        drawn = {culture.time for culture in blood_cultures(self.stay) if culture.collected}
        return sorted(time for time in drawn if time <= self.left)

    @cached_property
    def codes(self) -> list[Diagnosis]:
        """Return the admission's ICD codes."""
        return codes_of_admission(self.stay)

    @property
    def coded_sepsis(self) -> bool | None:
        """Return True for a code of sepsis or septic shock; None if the admission has no ICD code at all."""
        return any(belongs(code, "sepsis") for code in self.codes) if self.codes else None
