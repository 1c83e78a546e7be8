"""Who is in each bed of the simulated ICU, for as long as its clock runs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from app.simulator import SimulatedPatient, simulate_patient
from app.simulator.shifting import shifted

SEED = 1
HISTORY = timedelta(hours=12)  # polled before the demo opens
TURNOVER = timedelta(hours=2)  # a bed stays empty this long
SEPTIC_SHARE = 0.5  # of later admissions, on top of the usual mix: far more than in a real unit


class Opening(NamedTuple):
    """A bed as the demo opens, which is `hours` after a moment in its patient's scenario. No model picks it."""

    bed: str
    scenario: str
    moment: Literal["admitted", "suspected_at", "shock_at"]
    hours: float
    child: bool = False
    monitored: bool = False  # with vital signs every minute


OPENINGS = (
    Opening("ICU 1", "post-surgery", "admitted", 16),
    Opening("ICU 2", "septic-shock", "shock_at", -5),
    Opening("ICU 3", "sepsis", "suspected_at", 40),
    Opening("ICU 4", "septic-shock", "shock_at", 3),
    Opening("ICU 5", "well", "admitted", 30),
    Opening("ICU 6", "sepsis", "suspected_at", -3, monitored=True),
    Opening("ICU 7", "bleeding", "admitted", 2),
    Opening("ICU 8", "infection", "suspected_at", 10),
    Opening("ICU 9", "respiratory-failure", "admitted", 20),
    Opening("PICU 1", "septic-shock", "shock_at", -2, child=True, monitored=True),
    Opening("PICU 2", "sepsis", "suspected_at", -8, child=True),
    Opening("PICU 3", "well", "admitted", 14, child=True),
)


@dataclass
class SimulatedBed:
    """A bed of the simulated ICU."""

    name: str
    child: bool
    monitored: bool
    patient: SimulatedPatient  # who is in it, has just left it, or is on the way to it


class Icu:
    """The simulated beds, and the time."""

    def __init__(self, opens: datetime) -> None:
        self.now = opens - HISTORY
        self._numbers, self._random = count(1), np.random.default_rng(SEED)
        self.beds = [
            SimulatedBed(opening.bed, opening.child, opening.monitored, self._first_patient(opening, opens))
            for opening in OPENINGS
        ]

    def advance(self, by: timedelta) -> None:
        """Move the time on, and admit someone to each bed that has been empty for long enough."""
        self.now += by
        for bed in self.beds:
            if bed.patient.discharged + TURNOVER <= self.now:
                septic = self._random.random() < SEPTIC_SHARE
                scenario = str(self._random.choice(["sepsis", "septic-shock"])) if septic else None
                bed.patient = self._patient(bed, scenario, self.now)

    def occupied(self) -> list[SimulatedBed]:
        """Return the beds that have a patient in them now."""
        return [bed for bed in self.beds if bed.patient.admitted <= self.now < bed.patient.discharged]

    def _first_patient(self, opening: Opening, opens: datetime) -> SimulatedPatient:
        """Simulate patients until one has, at the opening, been in the unit a while and is not about to leave."""
        hours = timedelta(hours=opening.hours)
        earliest = min(HISTORY, hours) if opening.moment == "admitted" else HISTORY
        while True:
            patient = self._patient(opening, opening.scenario, opens)
            moment = getattr(patient, opening.moment)
            if moment and patient.admitted + earliest <= moment + hours <= patient.discharged - timedelta(hours=4):
                return shifted(patient, moment + hours, opens)

    def _patient(self, bed: SimulatedBed | Opening, scenario: str | None, admitted: datetime) -> SimulatedPatient:
        number = next(self._numbers)
        return simulate_patient(
            SEED, number, admitted=admitted, scenario=scenario, child=bed.child, minute_vitals=bed.monitored
        )
