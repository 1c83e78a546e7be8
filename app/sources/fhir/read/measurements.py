"""Reads the Observations of known vital signs and results as measurements, in each concept's own unit."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.chart import Beats, Measurements
from app.chart.doubts import Reason
from app.chart.stays import LEAD_IN
from app.chart.time import HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import values
from app.sources.fhir.read.elements import UnusableError
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.observation_times import ObservationTimes, doubt_observation, times_of
from app.sources.fhir.read.plain_readings import Part, PlainReadings
from app.sources.fhir.read.specimens import Specimens
from app.sources.fhir.read.values import Reading
from app.terminology.catalog import CHRONIC_LABS, MEASUREMENTS
from app.terminology.concepts import Code, Measurement
from app.terminology.roles import ARTERIAL_ONLY

_DAY_LONG = 20 * HOUR  # a volume collected over this long is a day's total
_CHANCE_REPEATS = 0.2  # as a share of the readings: a pulse that equals the heart rate is a repeat in any feed

_Row = tuple[int, float, float, float]  # a reading in the order of the fields of `Measurements`


class MeasurementReader:
    """Collects one patient's measurements. Plain numbers are converted as arrays, and the rest one by one."""

    def __init__(self, findings: ChartFindings, visits: Visits, specimens: Specimens) -> None:
        self._findings, self._visits, self._specimens = findings, visits, specimens
        self._terminology = findings.terminology
        self._plain = PlainReadings(self._terminology, specimens)
        self._rows: list[_Row] = []
        self._arrays: list[Floats] = [] if findings.record.readings is None else [findings.record.readings]
        self._volumes_seen: set[object] = set()  # each with all that could tell it from another
        self._repeated_volumes: list[_Row] = []

    def read_all(self, parts: list[Part], concept: Measurement, code: Code) -> None:
        """Read the values under one code, and count their outcomes."""
        if rest := self._plain.take(parts, concept, code):
            self._findings.outcomes.update(self.read_one(*part, concept, code) for part in rest)

    def finish(self) -> Measurements:
        """Return everything that has been read."""
        readings, implausible = self._plain.convert()
        self._arrays.append(readings)
        outcomes = self._findings.outcomes
        outcomes.update(self.read_one(*part, group.concept, group.code) for part, group in implausible)
        if used := readings.shape[1]:
            outcomes[ReadOutcome.USED] += used

        # Volumes that differ only in their ids are from two drains, unless this feed repeats its other readings too.
        measurements, repeats = self._combined(self._rows)
        if self._repeated_volumes and repeats <= _CHANCE_REPEATS * len(measurements.time):
            measurements, _ = self._combined(self._rows + self._repeated_volumes)
        return measurements

    def _combined(self, rows: list[_Row]) -> tuple[Measurements, int]:
        """Return the arrays and these rows together, and how many readings were repeats."""
        concept, time, known, value = np.concatenate([np.array(rows).reshape(-1, 4).T, *self._arrays], axis=1)
        measurements = Measurements.of(concept.astype(np.int64), time, known, value, volumes_add_up=True)
        return measurements, len(time) - len(measurements.time)

    def read_one(
        self, observation: fhir.Observation, part: values.Valued, concept: Measurement, code: Code
    ) -> ReadOutcome:
        """Read one value, in any shape. If it cannot be used, record a doubt."""
        if concept.as_vital_sign and b'"vital-signs"' in bytes(observation.category):
            concept = MEASUREMENTS[concept.as_vital_sign]
        if not values.has_value(part) and values.may_lack_a_value(observation, part):
            return ReadOutcome.IRRELEVANT
        if concept.laboratory and self._specimens.of(observation) == "not_blood":
            return ReadOutcome.IRRELEVANT
        try:
            time, end, known = self._times_of_result(observation, concept)
            if code.vessel != "any" or concept.name in ARTERIAL_ONLY:
                vessel, vessel_known = self._specimens.of_gas(observation, time)
                if vessel == "venous":
                    return ReadOutcome.IRRELEVANT
                if code.vessel == "must-be-arterial" and vessel != "arterial":
                    raise UnusableError(Reason.UNKNOWN_SPECIMEN)
                known = max(known, vessel_known)
            if concept.daily_total:
                concept, time = self._volume(concept, code, part, time, end)
            if part.value_sampled_data:
                self._read_samples(part.value_sampled_data, concept, code, time, known)
            elif found := values.values_of(part, concept, code, self._terminology):
                is_repeat = concept.daily_total and self._is_repeated_volume(observation, part, time, found)
                rows = self._repeated_volumes if is_repeat else self._rows
                rows += [(measured.index, time, known, value) for measured, value in found]
            elif values.may_lack_a_value(observation, part):
                return ReadOutcome.IRRELEVANT
            else:
                raise UnusableError(Reason.NO_VALUE)
        except UnusableError as error:
            normal = values.is_unremarkable(part, [concept.name], code, self._terminology)
            return doubt_observation(self._findings, observation, error.reason, [concept.name], unremarkable=normal)
        return ReadOutcome.USED

    def _is_repeated_volume(
        self, observation: fhir.Observation, part: values.Valued, time: float, found: list[Reading]
    ) -> bool:
        """Return True if the same volume has been read before, and nothing but an id says that it is another."""
        drain = part.code, observation.body_site, observation.device, bytes(observation.identifier)
        volume = drain, time, *found
        is_repeat = volume in self._volumes_seen
        self._volumes_seen.add(volume)
        return is_repeat

    def _volume(
        self, concept: Measurement, code: Code, part: values.Valued, time: float, end: float | None
    ) -> tuple[Measurement, float]:
        """Return a volume's concept, which differs for a day's total, and its time, which is when collection ended."""
        daily, quantity = MEASUREMENTS[str(concept.daily_total)], part.value_quantity
        per_day = quantity and not values.scale_of(concept, quantity, code.unit, self._terminology)
        is_total = per_day or (end is not None and end - time >= _DAY_LONG)
        return daily if is_total else concept, end or time

    def _read_samples(
        self, samples: fhir.SampledData, concept: Measurement, code: Code, start: float, known: float
    ) -> None:
        """Read a monitor's samples, whose period and beat-to-beat intervals are in milliseconds."""
        readings = values.sampled(samples, concept, code, self._terminology)
        if concept.beat_to_beat:
            intervals = readings[~np.isnan(readings)]
            self._findings.beats.append(
                Beats(start, max(known, start + intervals.sum() / 1000), tuple(intervals.tolist()))
            )
        else:
            times = start + np.arange(len(readings)) * samples.period / 1000
            rows = np.array(np.broadcast_arrays(concept.index, times, known, readings))
            self._arrays.append(rows[:, ~np.isnan(readings)])

    def _times_of_result(self, observation: fhir.Observation, concept: Measurement) -> ObservationTimes:
        """Return a result's times. For one that can only be a later admission's baseline, the day is enough."""
        try:
            return times_of(observation, self._findings, self._specimens)
        except UnusableError:
            first, last = self._findings.span(observation.effective_date_time, observation.issued)
            later = [visit.start for visit in self._visits.in_hospital if visit.end >= first]
            if concept.name in CHRONIC_LABS and later and last < min(later) - LEAD_IN:
                return ObservationTimes(last, None, last)
            raise
