"""What gets recorded, before it is written as FHIR. Times are minutes since the patient reached the hospital."""

from dataclasses import dataclass, field

from app.simulator.constants import Floats, Minutes

VENTILATION = "Invasive mechanical ventilation"
ARTERIAL_LINE = "Arterial line"
ECMO = "Extracorporeal membrane oxygenation"
SURGERY = "Major surgery"


@dataclass(frozen=True)
class Dose:
    drug: str
    at: int
    amount: float
    unit: str


@dataclass(frozen=True)
class Infusion:
    """A stretch at one rate: each titration starts another."""

    drug: str
    start: int
    end: int
    rate: float
    unit: str = "ug/kg/min"


@dataclass(frozen=True)
class Prescription:
    drug: str
    ordered: int
    first_dose: int
    stopped: int
    mg: float
    every_hours: int
    prophylaxis: bool = False


@dataclass(frozen=True)
class Culture:
    test: str
    ordered: int
    collected: int
    reported: int
    result: str


@dataclass(frozen=True)
class Procedure:
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Diagnosis:
    name: str
    recorded: int


@dataclass
class Care:
    """Everything that clinicians did."""

    cultures: list[Culture] = field(default_factory=list)
    prescriptions: list[Prescription] = field(default_factory=list)
    doses: list[Dose] = field(default_factory=list)
    infusions: list[Infusion] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)


@dataclass(frozen=True)
class Series:
    """One measure as charted. NaN is a part of a panel that could not be taken; bedside values have no `issued`."""

    taken: Minutes
    values: Floats
    issued: Minutes | None = None


@dataclass(frozen=True)
class Strip:
    """Consecutive beat-to-beat intervals."""

    start: int
    end: int
    intervals_ms: Floats
