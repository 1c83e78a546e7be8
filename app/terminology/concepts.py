"""What a concept is: a measurement, a drug or an item of care, as the TOML files describe it."""

import math
from typing import Literal

from msgspec import Struct

Vessel = Literal["any", "unless-venous", "must-be-arterial"]
DrugRole = Literal[
    "vasopressor",
    "inotrope",
    "sedative",
    "fluid",
    "antibiotic",
    "antifungal",
    "surgical_prophylaxis",
    "local_antibiotic",
]


class Code(Struct, frozen=True, forbid_unknown_fields=True):
    """A code whose values need more than a unit conversion."""

    code: str
    unit: str | None = None  # assumed when a value comes without one
    factor: float = 1
    vessel: Vessel = "any"


class Concept(Struct, kw_only=True, forbid_unknown_fields=True, eq=False):
    name: str = ""
    label: str = ""
    names: list[str] = []
    loinc: list[str] = []
    snomed: list[str] = []
    rxnorm: list[str] = []
    atc: list[str] = []
    codes: dict[str, list[str]] = {}


class Measurement(Concept, kw_only=True):
    unit: str
    range: tuple[float, float]
    decimals: int
    hold_hours: float
    laboratory: bool
    index: int
    units: dict[str, float | tuple[float, float]] = {}
    answers: dict[str, float] = {}  # "*" stands for any other text
    fraction_or_percent: bool = False
    beat_to_beat: bool = False
    daily_total: str | None = None
    as_vital_sign: str | None = None
    loinc_unsited: list[str] = []
    loinc_negated: list[str] = []
    loinc_doubled: list[str] = []


class Drug(Concept, kw_only=True):
    role: DrugRole
    rate_unit: Literal["ug/kg/min", "U/min"] = "ug/kg/min"
    max_rate: float = math.inf
    bolus: bool = False
    absorbed: bool = True  # from the gut
    joins_prophylaxis: bool = False  # is given with cefazolin around surgery

    @property
    def is_antimicrobial(self) -> bool:
        return self.role not in ("vasopressor", "inotrope", "sedative", "fluid")


class Care(Concept, kw_only=True):
    role: Literal["culture", "test", "support", "device", "goal", "place", "setting", "vessel", "marker", "route"]
    needs: list[str] = []
    unless: list[str] = []
