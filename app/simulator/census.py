"""Simulated patients caught in mid-stay."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from app.simulator.patient import SimulatedPatient


def shifted(patient: SimulatedPatient, moment: datetime, to: datetime) -> SimulatedPatient:
    """The same patient, moved in time so that this moment of the stay falls then."""
    return replace(patient, admitted=patient.admitted + (to - moment))


def in_icu_at(patients: Iterable[SimulatedPatient], now: datetime, seed: int) -> Iterator[SimulatedPatient]:
    random = np.random.default_rng(seed)
    for patient in patients:
        minutes = (patient.discharged - patient.admitted) // timedelta(minutes=1)
        yield shifted(patient, patient.admitted + timedelta(minutes=int(random.uniform(0.1, 0.9) * minutes)), now)
