"""The assessment of one patient at one moment. This is the JSON of the REST API and of `assess --json`."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from app.assessment.signs import Signs
from app.chart.doubts import Reason
from app.clinical.bundle import Note, Status, StepName
from app.clinical.infection import Basis
from app.predictors.card import Grade
from app.predictors.onset.card import Basis as OnsetBasis
from app.predictors.ppv import PpvBasis

StateName = Literal["no-sepsis", "suspected-infection", "sepsis", "septic-shock", "cannot-assess"]


class Value(Struct, frozen=True, kw_only=True):
    """One measurement or treatment that the assessment rests on."""

    concept: str
    label: str
    value: float | None  # null for organ support, and for a drug running at an unknown dose
    unit: str
    comparator: Literal["", "<", ">"] = ""
    time: datetime
    age_hours: float
    note: str = ""


class OrganPoints(Struct, frozen=True):
    """One organ's points, and the values that earned them."""

    organ: str
    points: int | None
    evidence: list[Value]


class Sofa(Struct, frozen=True):
    """SOFA's total and each organ's points. Each is null when unmeasured, and all are null for a child."""

    total: int | None = None
    respiration: int | None = None
    coagulation: int | None = None
    liver: int | None = None
    cardiovascular: int | None = None
    cns: int | None = None
    renal: int | None = None


class Score(Struct, frozen=True):
    """The score that decides the state: SOFA, or under 18 Phoenix."""

    name: str
    total: int | None
    rise: int  # over its lowest of the last 6 h
    organs: list[OrganPoints]
    baseline: int = 0  # how many of the points are chronic, and do not count towards sepsis


class Infection(Struct, frozen=True, kw_only=True):
    """A suspected infection: when suspicion began, when the chart first showed it, and on what basis."""

    suspected_at: datetime
    knowable_at: datetime
    hours: float
    basis: Basis = "culture"
    named: str | None = None  # the infection, perhaps in the chart's own words
    culture: str | None  # this and `culture_at` are null unless the basis is "culture"
    culture_at: datetime | None
    antibiotic: str | None  # this and `antibiotic_at` are null if the basis is "diagnosis" or "clinician"
    antibiotic_at: datetime | None
    last_dose_at: datetime | None


class Event(Struct, frozen=True, kw_only=True):
    """The onset of sepsis or of shock."""

    onset_at: datetime
    knowable_at: datetime
    evidence: list[Value]


class BundleStep(Struct, frozen=True):
    """One step of the sepsis care bundle, and whether it has been done."""

    name: StepName
    status: Status
    at: datetime | None  # when it was done, or is or was due
    value: float | None  # the lactate, the MAP, or the mL recorded
    note: Note = ""


class CareBundle(Struct, frozen=True):
    """The sepsis care bundle: when its clock began, and each step."""

    began_at: datetime
    steps: list[BundleStep]


class Risk(Struct, frozen=True, kw_only=True):
    """One model's estimate for this patient, or its reason for giving none."""

    title: str
    outcome: str
    horizon_hours: float
    grade: Grade
    version: str
    probability: float | None = None
    abstained: str | None = None
    failed: bool = False  # it abstained because it crashed
    relative_risk: float | None = None  # to the training patients' average
    threshold: float
    alert: bool = False
    alerting_hours: float | None = None
    ppv: float | None = None
    ppv_interval: tuple[float, float] | None = None
    ppv_population: str
    # Whose PPV it is: this hospital's, a range that spans other hospitals', or the training patients'.
    ppv_basis: PpvBasis | None = None
    ppv_outcome: str | None = None  # what those alerts were judged against
    ppv_alerts: int | None = None  # how many it rests on
    overall_ppv: float | None = None  # of all this model's alerts
    overall_ppv_interval: tuple[float, float] | None = None
    reasons: list[Value] = []
    other_reasons: list[str] = []


class FirstSigns(Struct, frozen=True, kw_only=True):
    """When the signs that led up to suspicion first left this patient's baseline. A fact from the chart."""

    at: datetime
    hours: float
    signs: list[str]  # the earliest first
    on_arrival: bool  # the patient was already ill when first measured


class Onset(Struct, frozen=True, kw_only=True):
    """Hours since the infection began. It is not a risk, and is never less than the time since it was suspected."""

    hours: float | None = None
    interval: tuple[float, float] | None = None
    at: datetime | None = None  # the moment itself, which moves only on new evidence
    kind: Literal["estimate", "at-least", "no-close-match", "not-estimated"] = "not-estimated"
    basis: OnsetBasis | None = None
    first_signs: FirstSigns | None = None
    grade: Grade | None = None
    version: str | None = None
    failed: bool = False  # there is no estimate because the model crashed


class DoubtCount(Struct, frozen=True, kw_only=True):
    """Entries of one kind that could not be used."""

    reason: Reason
    concepts: list[str]  # what they might be
    time: datetime | None  # of the latest; null if that is unknown too
    count: int
    matters: bool = False  # it could change the state or hide an alert, so `cannot_assess` has its text
    text: str = ""


class Assessment(Struct, frozen=True, kw_only=True):
    """One patient's state, scores, risks and evidence at one moment."""

    patient_id: str
    encounter_id: str | None = None
    admitted_at: datetime | None = None
    time: datetime
    state: StateName
    definition: str
    cannot_assess: list[str] = []  # why the state is `cannot-assess`, or else why it may be worse than shown
    read_failed: bool = False  # part of the chart exists and could not be read
    deceased: bool = False
    comfort_care: bool = False
    child: bool = False
    out_of_scope: str | None = None  # why the definition was not made for this patient

    sofa: Sofa = field(default_factory=Sofa)
    score: Score | None = None
    scores: dict[str, int | float | None] = {}  # the bedside scores; for a child also phoenix and psofa
    infection: Infection | None = None
    sepsis: Event | None = None
    shock: Event | None = None
    bundle: CareBundle | None = None
    lactate_ordered: bool = False  # and not yet back
    hypoperfusion: bool = False
    vasoactives: list[Value] = []  # running now
    on_vasopressor: bool = False
    signs: Signs | None = None  # what the alert policy goes by

    risks: dict[str, Risk] = {}
    onset: Onset = field(default_factory=Onset)
    # Of versions that await promotion: for the record, and never for a card or an alert.
    shadow: dict[str, Risk] = {}
    shadow_onset: Onset | None = None

    values: dict[str, Value] = {}  # the latest of each measurement, until it expires
    vitals_age_hours: float | None = None
    chronic: list[Value] = []  # abnormal even at their best before this admission; see `score.baseline`
    missing: list[str] = []  # the measurements that would complete it
    set_aside: dict[str, int] = {}  # how many entries could not be used, by what they are and why
    doubts: list[DoubtCount] = []
