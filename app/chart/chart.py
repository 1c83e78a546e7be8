"""One patient's events, in canonical units.

Every event has two times: when it happened, and when it became `known` (a result's `issued`).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from app.chart.arrays import Floats, Ints
from app.chart.doubts import Doubt
from app.chart.time import FOREVER
from app.terminology.catalog import MEASUREMENTS
from app.terminology.dispositions import Disposition

Origin = Literal["site", "public", "simulated"]
Route = Literal["parenteral", "enteral", "local"]
Purpose = Literal["treatment", "prophylaxis", "unstated"]

_IS_A_VOLUME = np.array([concept.daily_total is not None for concept in MEASUREMENTS.values()])


class Patient(NamedTuple):
    """Who the chart is about. Times are seconds since 1970."""

    id: str
    born: float = math.nan
    sex: str | None = None
    died: float = FOREVER
    origin: Origin = "site"
    race: str | None = None  # for subgroups only
    name: str | None = None  # the name and the record number are for the pages only
    record_number: str | None = None
    gestation_weeks: float = math.nan  # at birth


class Encounter(NamedTuple):
    """A period in hospital: an emergency visit, an admission, or an ICU stay within one."""

    start: float
    end: float
    id: str
    admission: str  # the id of the encounter it is part of, or its own
    kind: Literal["emergency", "ward", "icu"]
    unit: str = ""
    disposition: Disposition = ""  # how it ended. This is hindsight, for quality figures only


class Measurements(NamedTuple):
    """A patient's vital signs and results as parallel arrays, ordered by concept and then time."""

    concept: Ints  # Measurement.index
    time: Floats
    known: Floats
    value: Floats

    @classmethod
    def of(cls, concept: Ints, time: Floats, known: Floats, value: Floats, *, volumes_add_up: bool = False) -> Self:
        """Return the readings sorted, with duplicates dropped. The order that they are given in makes no difference.

        With `volumes_add_up`, equal volumes at one moment are all kept: they are from different drains.
        """
        order = np.lexsort((time, concept))
        concept, time, known, value = concept[order], time[order], known[order], value[order]
        first = np.ones(len(order), dtype=bool)
        first[1:] = (concept[1:] != concept[:-1]) | (time[1:] != time[:-1])
        if not first.all():  # sorting by value is the slow part, and only the readings of one moment need it
            order = np.lexsort((known, value, first.cumsum()))
            known, value = known[order], value[order]
            first[1:] |= value[1:] != value[:-1]
            if volumes_add_up:
                first |= _IS_A_VOLUME[concept]
        return cls(concept[first], time[first], np.maximum(known, time)[first], value[first])


NO_MEASUREMENTS = Measurements(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0))


class Treatment(NamedTuple):
    """An infusion, a fluid bolus, organ support or comfort care. It is known from its start."""

    start: float
    end: float
    concept: str
    rate: float = math.nan  # ug/min, U/min or mL/min; NaN when the chart gives none
    per_kg: bool = False
    bolus_ml: float = 0.0


class Antibiotic(NamedTuple):
    """An order or a dose in hospital. Home medicines and a clinic's prescriptions are left off the chart."""

    time: float
    known: float
    until: float  # the patient is covered up to here
    drug: str
    given: bool  # False for an order
    route: Route  # parenteral unless the chart says otherwise
    reason: Purpose  # "treatment" is for a named infection; "prophylaxis" is any other use, as a prokinetic too
    prescribed_from: float = FOREVER  # an order's planned start, where it has one
    stopped: bool = False  # an order that has been stopped or put on hold
    indication: str = ""  # the infection that it treats, as the chart names it


class Culture(NamedTuple):
    """A culture or other test for infection, with its time and when the chart first showed it."""

    time: float
    known: float
    kind: str
    collected: bool = True  # False if it has only been ordered


class Beats(NamedTuple):
    """A sequence of consecutive beat-to-beat intervals."""

    time: float
    known: float
    intervals_ms: tuple[float, ...]


class CodedProcedure(NamedTuple):
    """Any procedure, by its code: a site may date its infections from one."""

    time: float
    system: str
    code: str


class Diagnosis(NamedTuple):
    """One coding of a diagnosis, or its name alone. One that is never `known` is for labels and subgroups only."""

    system: str
    code: str
    encounter: str
    known: float = FOREVER  # when it was recorded; a discharge code has no such time
    groups: tuple[str, ...] = ()  # the dictionary's groups that it belongs to, by code or by name
    ended: float = FOREVER  # when it resolved


class Judgement(NamedTuple):
    """What a clinician said in answer to an alert."""

    time: float
    kind: Literal["infection", "not-sepsis", "comfort-care"]


@dataclass(frozen=True, eq=False)
class Chart:
    """Everything that the service has read about one patient, whatever the source's format."""

    patient: Patient
    encounters: list[Encounter] = field(default_factory=list)
    measurements: Measurements = NO_MEASUREMENTS
    treatments: list[Treatment] = field(default_factory=list)
    antibiotics: list[Antibiotic] = field(default_factory=list)
    cultures: list[Culture] = field(default_factory=list)
    lactate_orders: list[float] = field(default_factory=list)
    beats: list[Beats] = field(default_factory=list)
    procedures: list[CodedProcedure] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    records_doses: bool = True  # False if the source has orders alone, so that an order counts as its doses
    # Research sets hold no drugs or cultures, so sepsis cannot be worked out; some come with their own label.
    has_care_data: bool = True
    labelled_onset: float | None = None  # FOREVER for "labelled as never septic"
    hour_zero: float | None = None  # where the set counts its hours from, when that is not the first row

    @property
    def gaps(self) -> list[Doubt]:
        """Return the doubts about data that never arrived."""
        return [doubt for doubt in self.doubts if doubt.never_arrived]

    def in_hindsight(self) -> "Chart":
        """Return the chart as if every result had been known from the moment it was drawn."""
        return replace(
            self,
            measurements=self.measurements._replace(known=self.measurements.time),
            antibiotics=[use._replace(known=min(use.time, use.prescribed_from)) for use in self.antibiotics],
            cultures=[culture._replace(known=culture.time) for culture in self.cultures],
        )
