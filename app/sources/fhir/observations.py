"""Observations to measurements in canonical units."""

import math
import re
from functools import cached_property

import numpy as np

from app.chart.chart import Beats, Culture, Measurements, SetAside
from app.chart.time import HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.devices import is_device
from app.sources.fhir.elements import UnusableError, care, instant, meanings, names, number, start_and_end, status_of
from app.sources.fhir.record import PatientRecord
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Care, Code, Measurement
from app.terminology.lookup import Meaning, Terminology
from app.terminology.units import COMPARATORS, LIMITS, Scale, canonical

_WITHDRAWN = {"entered-in-error", "cancelled"}
_NUMBER = re.compile(r"\s*([<>]=?)?\s*(-?\d+(?:\.\d+)?|-?\.\d+)(?![\d,]|\.\d)\s*(.*)", re.DOTALL)
_DAY_LONG = 20 * HOUR  # a volume collected over this long is a day's total


class ObservationReader:
    def __init__(self, record: PatientRecord, terminology: Terminology) -> None:
        self._record, self._terminology = record, terminology
        self._meanings: dict[fhir.CodeableConcept | None, Meaning | None] = {}
        self._rows: list[tuple[int, float, float, float]] = []
        self._sampled: list[np.ndarray] = []
        self.cultures: list[Culture] = []
        self.beats: list[Beats] = []
        self.devices: list[fhir.Observation] = []
        self.set_aside: list[SetAside] = []

    def read(self) -> Measurements:
        for observation in self._record.all(fhir.Observation):
            own = self._meaning(observation.code)
            if not (own and isinstance(own.concept, Measurement)) and is_device(observation):
                self.devices += [observation] if status_of(observation) not in _WITHDRAWN else []
            elif (own or observation.component) and status_of(observation) not in _WITHDRAWN:
                parts: list[fhir.Observation | fhir.Component] = [observation, *observation.component]
                for part in parts:
                    if meaning := self._meaning(part.code):
                        self._read(observation, part, meaning)
        concept, time, known, value = np.concatenate([np.array(self._rows).reshape(-1, 4), *self._sampled]).T
        return Measurements.of(concept.astype(np.int64), time, known, value)

    def _meaning(self, code: fhir.CodeableConcept | None) -> Meaning | None:
        try:
            return self._meanings[code]
        except KeyError:
            found = meanings(code, self._terminology)
            first = min(found, key=lambda it: getattr(it.concept, "index", math.inf), default=None)
            return self._meanings.setdefault(code, first)

    def _read(self, observation: fhir.Observation, part: fhir.Observation | fhir.Component, meaning: Meaning) -> None:
        concept, code = meaning
        time = known = math.nan
        try:
            time, end, known = _times(observation)
            if isinstance(concept, Measurement):
                if code.vessel != "any":
                    vessel, vessel_known = self._vessel(observation, time)
                    if vessel == "venous" or (code.vessel == "must-be-arterial" and vessel != "arterial"):
                        return
                    known = max(known, vessel_known)
                if concept.as_vital_sign and b'"vital-signs"' in bytes(observation.category):
                    concept = MEASUREMENTS[concept.as_vital_sign]
                if concept.daily_total:
                    concept, time = self._volume(concept, part, time, end)
                if part.value_sampled_data:
                    self._read_samples(part.value_sampled_data, concept, code, time, known)
                elif (value := self._value(part, concept, code)) is not None:
                    self._rows.append((concept.index, time, known, value))
            elif isinstance(concept, Care) and concept.role == "culture":
                self.cultures.append(Culture(time, max(time, known), concept.name))
        except UnusableError as error:
            self.set_aside.append(SetAside(f"{concept.label or 'Observation'}: {error}", max(time, known)))

    def _volume(
        self, concept: Measurement, part: fhir.Observation | fhir.Component, time: float, end: float | None
    ) -> tuple[Measurement, float]:
        """A volume belongs to the end of its collection, and a day's total is a concept of its own."""
        per_day = part.value_quantity and not self._scale(concept, part.value_quantity, None)
        is_total = per_day or (end is not None and end - time >= _DAY_LONG)
        return MEASUREMENTS[str(concept.daily_total)] if is_total else concept, end or time

    def _value(self, part: fhir.Observation | fhir.Component, concept: Measurement, code: Code) -> float | None:
        quantity = part.value_quantity
        if quantity is None:
            if part.value_integer is not None:
                quantity = fhir.Quantity(value=part.value_integer)
            elif texts := [part.value_string] if part.value_string else names(part.value_codeable_concept):
                if (answer := _answer(texts, concept)) is not None:
                    return answer
                quantity = typed_quantity(texts[0], code)
            else:
                return None
        if quantity.value is None:
            return None
        if quantity.comparator not in COMPARATORS:
            raise UnusableError("unknown comparator")
        scale = self._scale(concept, quantity, code.unit)
        if scale is None:
            raise UnusableError("unknown unit" if quantity.code or quantity.unit else "no unit")
        value = canonical(LIMITS[concept.index], number(quantity) * abs(code.factor), scale)
        if math.isnan(value):
            raise UnusableError("implausible value")
        return (value + COMPARATORS[quantity.comparator]) * math.copysign(1, code.factor)

    def _scale(self, concept: Measurement, quantity: fhir.Quantity, assumed: str | None) -> Scale | None:
        scale = self._terminology.scale
        coded = scale(concept, quantity.code or quantity.unit or assumed or "")
        return coded or (scale(concept, quantity.unit) if quantity.unit else None)

    def _read_samples(
        self, samples: fhir.SampledData, concept: Measurement, code: Code, start: float, known: float
    ) -> None:
        scale = self._scale(concept, samples.origin, code.unit)
        if scale is None:
            raise UnusableError("unknown unit")
        if samples.dimensions != 1 or not (concept.beat_to_beat or 0 < samples.period <= 1000 * HOUR):
            raise UnusableError("unreadable samples")
        try:
            raw = np.array(re.sub(r"\b[ELU]\b", "nan", samples.data).split(), dtype=float)
        except ValueError:
            raise UnusableError("unreadable samples") from None
        with np.errstate(all="ignore"):
            values = number(samples.origin) + samples.factor * raw
            values = canonical(LIMITS[concept.index], values, scale)
        good = ~np.isnan(values)
        if concept.beat_to_beat:
            end = start + values[good].sum() / 1000
            self.beats.append(Beats(start, max(known, end), tuple(values[good].tolist())))
        else:
            time = start + np.arange(len(values)) * samples.period / 1000
            self._sampled.append(np.column_stack(np.broadcast_arrays(concept.index, time, known, values))[good])

    def _vessel(self, observation: fhir.Observation, time: float) -> tuple[str | None, float]:
        """Where a blood gas was drawn, and when the chart said so."""
        if sibling := self._gas_sites.get(self._record.id_of(observation.specimen) or time):
            return sibling
        places = [observation.body_site]
        if observation.specimen and observation.specimen.display:
            places.append(fhir.CodeableConcept(text=observation.specimen.display))
        if specimen := self._record.follow(observation.specimen, fhir.Specimen):
            places += [specimen.type, specimen.collection.body_site if specimen.collection else None]
        return next(filter(None, (care(place, "vessel", self._terminology) for place in places)), None), time

    @cached_property
    def _gas_sites(self) -> dict[str | float, tuple[str | None, float]]:
        """Sibling Observations that name a gas's vessel, by specimen or else by time."""
        sites: dict[str | float, tuple[str | None, float]] = {}
        for it in self._record.all(fhir.Observation):
            meaning = self._meaning(it.code)
            if meaning and meaning.concept.name == "gas_site" and status_of(it) not in _WITHDRAWN:
                try:
                    time, _, known = _times(it)
                except UnusableError:
                    continue
                vessel = care(it.value_codeable_concept, "vessel", self._terminology, it.value_string or "")
                sites[self._record.id_of(it.specimen) or time] = vessel, known
        return sites


def _times(observation: fhir.Observation) -> tuple[float, float | None, float]:
    time, end = start_and_end(
        observation.effective_date_time or observation.effective_instant, observation.effective_period
    )
    return time, end, instant(observation.issued) if observation.issued else time


def _answer(texts: list[str], concept: Measurement) -> float | None:
    found = (concept.answers.get(text.strip().lower()) for text in texts)
    return next((it for it in found if it is not None), concept.answers.get("*"))


def typed_quantity(text: str, code: Code) -> fhir.Quantity:
    """A result sent as text: "<0.2", "4.1 mmol/L". Where the site states the unit, what follows is a comment."""
    found = _NUMBER.fullmatch(text)
    if not found:
        raise UnusableError("not a number")
    comparator, digits, rest = found.groups()
    comment = code.unit and rest[:1] in (".", "*")
    return fhir.Quantity(value=digits, comparator=comparator, unit=None if comment else rest.strip())
