"""The plain numbers that make up most of a chart, gathered code by code and converted all at once."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Floats
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import values
from app.sources.fhir.read.elements import UnusableError, instant
from app.sources.fhir.read.specimens import Specimens
from app.terminology.concepts import Code, Measurement
from app.terminology.lookup import Terminology
from app.terminology.roles import ARTERIAL_ONLY
from app.terminology.units import EACH_MEASUREMENT, Scale, canonical

Part = tuple[fhir.Observation, values.Valued]  # an Observation, with itself or one of its components

_NUMBERS_PER_READING = 3  # its time, when it was known, and the value as sent


class ReadingGroup(NamedTuple):
    """Readings that share a code and a unit."""

    parts: list[Part]
    concept: Measurement
    code: Code
    scale: Scale


class PlainReadings:
    """Collects the readings that are a bare number at an exact time. The caller reads the others one by one."""

    def __init__(self, terminology: Terminology, specimens: Specimens) -> None:
        self._terminology, self._specimens = terminology, specimens
        self._groups: list[ReadingGroup] = []
        self._numbers: list[float] = []  # one flat list, which is the quickest to turn into an array

    def take(self, parts: list[Part], concept: Measurement, code: Code) -> list[Part]:
        """Take the plain numbers that share the first one's unit, and return the rest."""
        first = next(filter(None, (part.value_quantity for _, part in parts)), None)
        if first is None or not needs_no_context(concept, code):
            return parts
        try:
            scale = values.checked_scale(concept, first, code.unit, self._terminology)
            plain, numbers, rest = self._partition(parts, first, needs_blood=concept.laboratory)
        except UnusableError:  # read one by one, only those at fault become doubts
            return parts
        if concept.daily_total and len(set(numbers[::_NUMBERS_PER_READING])) < len(parts):
            return parts  # volumes with the same time may be duplicates
        self._groups.append(ReadingGroup(plain, concept, code, scale))
        self._numbers += numbers
        return rest

    def _partition(
        self, parts: list[Part], example: fhir.Quantity, *, needs_blood: bool
    ) -> tuple[list[Part], list[float], list[Part]]:
        """Return the plain readings in this quantity's unit, their numbers, and the rest."""
        unit, unit_code, zone = example.unit, example.code, self._terminology.timezone
        plain, rest = [], []
        numbers: list[float] = []
        for pair in parts:
            observation, part = pair
            sent, time = part.value_quantity, observation.effective_date_time or observation.effective_instant
            if (
                sent is not None
                and time
                and sent.unit == unit
                and sent.code == unit_code
                and sent.comparator is None
                and type(value := sent.value) is float
                and part.value_sampled_data is None
                and not (needs_blood and self._specimens.of(observation) == "not_blood")
            ):
                taken, issued = instant(time, zone), observation.issued
                numbers += taken, taken if issued is None or issued == time else instant(issued, zone), value
                plain.append(pair)
            else:
                rest.append(pair)
        return plain, numbers, rest

    def convert(self) -> tuple[Floats, list[tuple[Part, ReadingGroup]]]:
        """Return the readings as four rows (concept index, time, time known, value), and the implausible ones."""
        lengths = [len(group.parts) for group in self._groups]
        by_group = np.array([(group.concept.index, group.code.factor, *group.scale) for group in self._groups]).reshape(
            -1, 4
        )
        concept, code_factor, *scale = by_group.T.repeat(lengths, axis=1)
        time, known, sent = np.fromiter(self._numbers, float, len(self._numbers)).reshape(-1, _NUMBERS_PER_READING).T
        with np.errstate(all="ignore"):
            value = canonical(EACH_MEASUREMENT.at(concept.astype(np.int64)), sent * code_factor, Scale(*scale))
        readings, implausible = np.array([concept, time, known, value]), np.isnan(value)
        if not implausible.any():
            return readings, []
        all_parts = [(part, group) for group in self._groups for part in group.parts]
        return readings[:, ~implausible], [all_parts[place] for place in np.flatnonzero(implausible)]


def needs_no_context(concept: Measurement, code: Code) -> bool:
    """Return True if a code's number is the reading itself, whatever an Observation's vessel or category."""
    return code.vessel == "any" and code.factor > 0 and not (concept.as_vital_sign or concept.name in ARTERIAL_ONLY)
