"""CDC's Adult Sepsis Event (Hospital Toolkit for Adult Sepsis Surveillance, 2018)."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from app.quality.antimicrobial_days import AntimicrobialDays, antimicrobial_days, drug_courses, qualifying_doses
from app.quality.hospital_record import HospitalRecord
from app.quality.organ_dysfunction import Criterion, OrganDysfunction
from app.quality.rules import EVENT


class SepsisEvent(NamedTuple):
    """A blood culture, with antimicrobials and organ dysfunction around it."""

    onset: float  # the earliest of the three
    culture: float
    antimicrobials: AntimicrobialDays
    dysfunction: dict[Criterion, float]
    community_onset: bool
    window: range  # of calendar days


class _TreatedCulture(NamedTuple):
    """A blood culture around which antimicrobials were begun."""

    time: float
    window: range  # of calendar days
    antimicrobials: AntimicrobialDays


def why_not_surveyed(record: HospitalRecord) -> str | None:
    """Return why an admission is outside the surveillance, or None if it is inside."""
    if not record.chart.has_care_data:
        return "the source has no drugs or cultures"
    if not record.age_years >= EVENT["adult_from_years"]:
        return "under 18" if record.age_years >= 0 else "age unknown"
    if record.admitted is None and not record.died:
        return "an emergency visit that led to no admission"
    return None


class Surveillance:
    """Searches one adult admission for Adult Sepsis Events."""

    def __init__(self, record: HospitalRecord) -> None:
        self._record = record
        self.doses = qualifying_doses(record)

    def events(self, *, with_lactate: bool = True) -> list[SepsisEvent]:
        """Return the events in order, without those that fall in the repeat infection timeframe of one before."""
        counted: list[SepsisEvent] = []
        day = self._record.day
        for event in self._candidates(with_lactate):
            repeat = counted and day(event.onset) - day(counted[-1].onset) < EVENT["repeat_infection_days"]
            if event.antimicrobials.qualifies and not repeat:
                counted.append(event)
        return counted

    def is_undecided(self) -> bool:
        """Return True if only the days of antimicrobials are lacking, and the record ends without saying why."""
        record = self._record
        if record.is_over and (record.dispositions or record.died):
            return False
        runs = (candidate.antimicrobials for candidate in self._candidates(with_lactate=True))
        return any(run.until_discharge and not run.qualifies for run in runs)

    def first_unmet_criterion(self) -> str:
        """Return, for an admission with no event, the first criterion that it does not meet."""
        if not self._record.blood_cultures:
            return "no blood culture"
        if not self._treated_cultures:
            return "no new parenteral antimicrobial within 2 days of a blood culture"
        if not any(culture.antimicrobials.qualifies for culture in self._treated_cultures):
            return "fewer than 4 qualifying antimicrobial days"
        return "no organ dysfunction within 2 days of a blood culture"

    @cached_property
    def _treated_cultures(self) -> list[_TreatedCulture]:
        """Return each day's first blood culture that antimicrobials began around, with its window."""
        record, margin = self._record, EVENT["window_days"]
        courses = drug_courses(record, self.doses) if record.blood_cultures else []
        first_of_day = {record.day(culture): culture for culture in reversed(record.blood_cultures)}
        windows = ((culture, range(day - margin, day + margin + 1)) for day, culture in first_of_day.items())
        return [
            _TreatedCulture(culture, window, run)
            for culture, window in windows
            if (run := antimicrobial_days(record, courses, window))
        ]

    @cached_property
    def _organs(self) -> OrganDysfunction:
        return OrganDysfunction(self._record)

    def _candidates(self, with_lactate: bool) -> list[SepsisEvent]:
        found = (event for culture in self._treated_cultures for event in self._event_around(culture, with_lactate))
        return sorted(found, key=lambda event: (event.onset, event.culture))

    def _event_around(self, treated: _TreatedCulture, with_lactate: bool) -> Iterator[SepsisEvent]:
        """Yield the culture's event, if any. Baselines go by the kind of onset, so each kind is tried with its own."""
        record, culture, window, run = self._record, treated.time, treated.window, treated.antimicrobials
        admission_day = record.day(record.arrived if record.admitted is None else record.admitted)
        for community_onset in (True, False):
            dysfunction = self._organs.within(window, community_onset=community_onset)
            if not with_lactate:
                dysfunction.pop("lactate", None)
            onset = min(culture, run.first_dose, *dysfunction.values())
            hospital_day = record.day(onset) - admission_day + 1
            if dysfunction and community_onset == (hospital_day <= EVENT["last_community_onset_day"]):
                yield SepsisEvent(onset, culture, run, dysfunction, community_onset, window)
                return
