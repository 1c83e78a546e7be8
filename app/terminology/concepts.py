"""What a concept is: a measurement, a drug or an item of care, as the TOML files describe it."""

import math
from typing import Literal

from msgspec import Struct

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
ATC = "http://www.whocc.no/atc"
CONCEPT_SYSTEM = "urn:sepsis-cds:concept"  # whose codes are the concepts' own names
# Other identifiers by which the standard systems are sent.
SYSTEM_ALIASES: dict[str | None, str] = {
    "urn:oid:2.16.840.1.113883.6.1": LOINC,
    "urn:oid:2.16.840.1.113883.6.96": SNOMED,
    "urn:oid:2.16.840.1.113883.6.88": RXNORM,
    "urn:oid:2.16.840.1.113883.6.73": ATC,
    "http://fhir.de/CodeSystem/bfarm/atc": ATC,
    "http://fhir.de/CodeSystem/dimdi/atc": ATC,
    # As HL7 v2 names them, which converters pass on.
    **{"LN": LOINC, "LOINC": LOINC, "SCT": SNOMED, "RXNORM": RXNORM, "RXN": RXNORM, "WC": ATC, "ATC": ATC},
    **{
        system.replace("http:", scheme) + ending: system
        for system in (LOINC, SNOMED, RXNORM, ATC)
        for scheme, ending in (("https:", ""), ("https:", "/"), ("http:", "/"))
    },
}

SystemCode = tuple[str | None, str | None]
Vessel = Literal["any", "unless-venous", "must-be-arterial"]
DrugRole = Literal[
    "vasopressor",
    "inotrope",
    "sedative",
    "fluid",
    "antibiotic",
    "antifungal",
    "azole",
    "antiviral",
    "antiparasitic",
    "antimycobacterial",
    "surgical_prophylaxis",
    "local_antibiotic",
]
CareRole = Literal[
    "culture", "test", "support", "device", "goal", "place", "setting", "vessel", "specimen", "marker", "route"
]


class Code(Struct, frozen=True, forbid_unknown_fields=True):
    """A code whose values need more than a unit conversion."""

    code: str
    unit: str | None = None  # assumed when a value comes without one
    factor: float = 1
    vessel: Vessel = "any"


PLAIN_CODE = Code("")  # for a value that needs nothing but a unit conversion


class Wording(Struct, frozen=True, forbid_unknown_fields=True):
    """How hospitals word a concept, in the plain words of data/words.toml. It serves guesses, and `check`."""

    names: list[str]
    also: str = ""
    unless: str = ""


class Concept(Struct, kw_only=True, forbid_unknown_fields=True, eq=False):
    """Anything that the service looks for in a chart. The data files describe each field."""

    name: str = ""
    label: str = ""
    names: list[str] = []
    loinc: list[str] = []
    snomed: list[str] = []
    rxnorm: list[str] = []
    atc: list[str] = []
    codes: dict[str, list[str]] = {}
    general: list[str] = []
    lookalikes: list[str] = []
    wording: Wording | None = None


class Measurement(Concept, kw_only=True):
    """Something with a value: an entry of bedside.toml or labs.toml."""

    unit: str
    range: tuple[float, float]
    decimals: int
    hold_hours: float
    laboratory: bool
    index: int
    units: dict[str, float | tuple[float, float]] = {}
    typical: tuple[float, float] | None = None
    varies: bool = False
    answers: dict[str, float] = {}  # "*" stands for any other text
    answer_codes: dict[str, float] = {}
    lower_is_worse: bool = False
    companion: str | None = None  # another concept that the same answer gives
    fraction_or_percent: bool = False
    beat_to_beat: bool = False
    ventilator_setting: bool = False
    daily_total: str | None = None
    as_vital_sign: str | None = None
    loinc_unsited: list[str] = []
    loinc_scaled: dict[str, float] = {}


class Drug(Concept, kw_only=True):
    """A drug or a fluid: an entry of drugs.toml or antimicrobials.toml."""

    role: DrugRole
    spellings: list[str] = []
    ambiguous_names: list[str] = []
    generic: bool = False
    base: str | None = None
    partner: list[str] = []
    rate_unit: Literal["ug/kg/min", "U/min"] = "ug/kg/min"
    max_rate: float = math.inf
    bolus: bool = False
    acts_hours: float = 0
    absorbed: bool = True  # from the gut
    oral_only: bool = False
    treats_sepsis: bool = True
    often_prophylaxis: bool = False
    perioperative: bool = False
    joins_prophylaxis: bool = False  # is given with cefazolin around surgery

    @property
    def is_antimicrobial(self) -> bool:
        """Return True for antibiotics, and for drugs against fungi, viruses and parasites."""
        return self.role not in ("vasopressor", "inotrope", "sedative", "fluid")

    @property
    def is_vasoactive(self) -> bool:
        """Return True for vasopressors and inotropes."""
        return self.role in ("vasopressor", "inotrope")


class Care(Concept, kw_only=True):
    """An order, procedure, specimen, route or place: an entry of care.toml or routes.toml."""

    role: CareRole
    exact_names: list[str] = []
    endings: list[str] = []
    weak_names: list[str] = []
    overruled_by: list[str] = []
    needs: list[str] = []
    unless: list[str] = []
