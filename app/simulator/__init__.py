"""Synthetic ICU patients as FHIR R4, with known infection times. See docs/simulator.md."""

from app.simulator.export import write_ndjson
from app.simulator.fhir.admission import shared_resources
from app.simulator.patient import SimulatedPatient, simulate_cohort, simulate_patient
from app.simulator.story import SCENARIOS

__all__ = ["SCENARIOS", "SimulatedPatient", "shared_resources", "simulate_cohort", "simulate_patient", "write_ndjson"]
