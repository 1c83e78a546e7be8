"""One patient's events, in canonical units.

Every event has two times: when it happened, and when it became `known` (a result's `issued`).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from app.chart.arrays import Floats, Ints
from app.chart.time import FOREVER

Origin = Literal["site", "public", "simulated"]


class Patient(NamedTuple):
    id: str
    born: float = math.nan
    sex: str | None = None
    died: float = FOREVER
    origin: Origin = "site"
    race: str | None = None  # for subgroups only
    name: str | None = None  # these two for the pages only
    record_number: str | None = None


class Encounter(NamedTuple):
    """Time in hospital."""

    start: float
    end: float
    id: str
    admission: str  # the id of the encounter it is part of, or its own
    kind: Literal["emergency", "ward", "icu"]
    unit: str = ""


class Measurements(NamedTuple):
    """Columns, ordered by concept and then time."""

    concept: Ints  # Measurement.index
    time: Floats
    known: Floats
    value: Floats

    @classmethod
    def of(cls, concept: Ints, time: Floats, known: Floats, value: Floats) -> Self:
        """In an order that does not depend on the order given, with repeats of one reading dropped."""
        order = np.lexsort((time, concept))
        concept, time, known, value = concept[order], time[order], known[order], value[order]
        first = np.ones(len(order), dtype=bool)
        first[1:] = (concept[1:] != concept[:-1]) | (time[1:] != time[:-1])
        if not first.all():  # sorting by value is the slow part, and only the readings of one moment need it
            order = np.lexsort((known, value, first.cumsum()))
            known, value = known[order], value[order]
            first[1:] |= value[1:] != value[:-1]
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
    """An order or a dose."""

    time: float
    known: float
    until: float  # the patient is covered up to here
    drug: str
    given: bool
    route: Literal["parenteral", "enteral", "local"]  # parenteral unless the chart says otherwise
    reason: Literal["treatment", "prophylaxis", "unstated"]
    prescribed_from: float = FOREVER  # an order's planned start, where it has one


class Culture(NamedTuple):
    time: float
    known: float
    kind: str


class Beats(NamedTuple):
    """A run of consecutive beat-to-beat intervals."""

    time: float
    known: float
    intervals_ms: tuple[float, ...]


class Procedure(NamedTuple):
    """Any procedure, by its code: a site may date its infections from one."""

    time: float
    system: str
    code: str


class Diagnosis(NamedTuple):
    """Often a discharge code, and so for labels and subgroups only."""

    system: str
    code: str
    encounter: str


class Gap(NamedTuple):
    """Something that may be in the record and that we could not read."""

    text: str
    start: float = -FOREVER
    end: float = FOREVER


class SetAside(NamedTuple):
    reason: str
    time: float = math.nan  # NaN when that could not be read either


@dataclass(frozen=True, eq=False)
class Chart:
    patient: Patient
    encounters: list[Encounter] = field(default_factory=list)
    measurements: Measurements = NO_MEASUREMENTS
    treatments: list[Treatment] = field(default_factory=list)
    antibiotics: list[Antibiotic] = field(default_factory=list)
    cultures: list[Culture] = field(default_factory=list)
    lactate_orders: list[float] = field(default_factory=list)
    beats: list[Beats] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    # Research sets hold no drugs or cultures, so sepsis cannot be worked out; some come with their own label.
    has_care_data: bool = True
    labelled_onset: float | None = None  # FOREVER for "labelled as never septic"
    hour_zero: float | None = None  # where the set counts its hours from, when that is not the first row

    def in_hindsight(self) -> "Chart":
        """As if every result had been known from the moment it was drawn."""
        return replace(
            self,
            measurements=self.measurements._replace(known=self.measurements.time),
            antibiotics=[it._replace(known=min(it.time, it.prescribed_from)) for it in self.antibiotics],
            cultures=[it._replace(known=it.time) for it in self.cultures],
        )
