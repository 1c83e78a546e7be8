"""The events of a stay, before they are written as FHIR. Times are minutes since the patient reached the hospital."""

from dataclasses import dataclass, field

from app.chart.arrays import Floats
from app.simulator.constants import Minutes

VENTILATION = "Invasive mechanical ventilation"
ARTERIAL_LINE = "Arterial line"
ECMO = "Extracorporeal membrane oxygenation"
SURGERY = "Major surgery"


@dataclass(frozen=True)
class DoseEvent:
    """One dose of a drug, or one bolus of fluid."""

    drug: str
    at: int
    amount: float
    unit: str


@dataclass(frozen=True)
class Infusion:
    """An infusion at one rate. Each titration starts a new one."""

    drug: str
    start: int
    end: int
    rate: float
    unit: str = "ug/kg/min"


@dataclass(frozen=True)
class Prescription:
    """An antibiotic order, given at regular intervals from `first_dose` until `stopped`."""

    drug: str
    ordered: int
    first_dose: int
    stopped: int
    mg: float
    every_hours: int
    prophylaxis: bool = False


@dataclass(frozen=True)
class CultureEvent:
    """A culture or a screening swab, from its order to its result."""

    test: str
    ordered: int
    collected: int
    reported: int
    result: str


@dataclass(frozen=True)
class ProcedureEvent:
    """A procedure, or a period of organ support."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class DiagnosisEvent:
    """A diagnosis, and when it was entered in the chart."""

    name: str
    recorded: int


@dataclass
class CareLog:
    """Everything that clinicians did during the stay. Each stage of the simulation appends to it."""

    cultures: list[CultureEvent] = field(default_factory=list)
    prescriptions: list[Prescription] = field(default_factory=list)
    doses: list[DoseEvent] = field(default_factory=list)
    infusions: list[Infusion] = field(default_factory=list)
    procedures: list[ProcedureEvent] = field(default_factory=list)
    diagnoses: list[DiagnosisEvent] = field(default_factory=list)


@dataclass(frozen=True)
class ChartedSeries:
    """One measure as charted. NaN marks a component that could not be taken. Only labs have `issued`."""

    taken: Minutes
    values: Floats
    issued: Minutes | None = None


@dataclass(frozen=True)
class BeatStrip:
    """An ECG strip, as consecutive beat-to-beat intervals."""

    start: int
    end: int
    intervals_ms: Floats
