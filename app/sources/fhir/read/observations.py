"""Observations to measurements in canonical units, and to the cultures and care that some of them stand for."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter

import numpy as np

from app.chart import doubts
from app.chart.arrays import Floats
from app.chart.chart import Beats, Culture, Measurements, Treatment
from app.chart.doubts import Reason
from app.chart.periods import TreatmentEntry
from app.chart.stays import LEAD_IN
from app.chart.time import FOREVER, HOUR
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import revisions, values
from app.sources.fhir.read.devices import is_device, read_device
from app.sources.fhir.read.elements import (
    UnusableError,
    care,
    code_status,
    codings,
    ends_of,
    instant,
    names,
    start_and_end,
    status_of,
)
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.reports import contained_results
from app.sources.fhir.read.runs import Part, Runs
from app.sources.fhir.read.specimens import Specimens
from app.sources.fhir.read.unknown_codes import as_group, fitting, guesses, names_a_blood_pressure, unit_of
from app.sources.fhir.read.values import Reading
from app.terminology.catalog import CARE, CHRONIC_LABS, MEASUREMENTS
from app.terminology.concepts import Care, Code, Concept, Measurement
from app.terminology.lookup import Meaning, Terminology, mentions
from app.terminology.roles import ARTERIAL_ONLY

_DAY_LONG = 20 * HOUR  # a volume collected over this long is a day's total
_CHANCE_REPEATS = 0.2  # for each reading: a pulse that equals the heart rate is a repeat in any feed
_PLAIN = Code("")
_AWAITED = {"registered", "preliminary"}

Row = tuple[int, float, float, float]  # concept, time, known, value
Group = tuple[fhir.CodeableConcept | None, Meaning | None, list[fhir.Observation]]


def might_be_used(code: fhir.CodeableConcept | None, unit: str | None, terminology: Terminology) -> bool:
    """Return False if a plain Observation with this code and unit is irrelevant whatever else it says."""
    if code is fhir.MALFORMED_CODE:
        return True
    if meaning := _meaning(code, terminology):
        return not meaning.irrelevant
    return guesses(code, terminology, unit) != [] or bool(care(code, "culture", terminology))


def _meaning(code: fhir.CodeableConcept | None, terminology: Terminology) -> Meaning | None:
    if meaning := terminology.meaning(codings(code), names(code)):
        return meaning
    return Meaning(CARE["code_status"], _PLAIN) if care(code, "marker", terminology) == "code_status" else None


class ObservationReader:
    """Reads one patient's Observations. Each of them, and each of their components, has an outcome."""

    def __init__(self, findings: ChartFindings, visits: Visits) -> None:
        self._findings, self._visits = findings, visits
        self._terminology, self._zone = findings.terminology, findings.zone
        self._specimens = Specimens(findings)
        self._rows: list[Row] = []
        self._volumes: set[object] = set()  # each with all that could tell it from another
        self._twins: list[Row] = []
        self._runs = Runs(self._terminology, self._specimens)
        self._arrays: list[Floats] = [] if findings.record.readings is None else [findings.record.readings]
        self._code_statuses: list[tuple[float, float, str]] = []

    def read(self) -> Measurements:
        """Return the measurements, and add all else to the findings."""
        components: dict[fhir.CodeableConcept | None, list[Part]] = defaultdict(list)
        for code, meaning, observations in self._standing():
            if not (meaning and isinstance(meaning.concept, Measurement)) and any(map(is_device, observations)):
                devices = filter(is_device, observations)
                self._findings.outcomes.update(read_device(self._findings, self._visits, it) for it in devices)
                observations = [observation for observation in observations if not is_device(observation)]
            self._read_all(list(zip(observations, observations, strict=True)), code, meaning)
            panels = list(filter(attrgetter("component"), observations))
            if panels and mentions("another_pressure", names(code)) and meaning and meaning.concept is CARE["panel"]:
                self._findings.outcomes[ReadOutcome.IRRELEVANT] += sum(len(panel.component) for panel in panels)
                continue
            for panel in panels:
                for component in panel.component:
                    components[component.code].append((panel, component))
        for code, parts in components.items():
            self._read_all(parts, code, _meaning(code, self._terminology))
        self._convert_runs()
        self._settle_code_statuses()
        # Volumes that differ only in their ids are from two drains, unless this feed repeats its other readings too.
        measurements, repeats = self._gathered(self._rows)
        repetitive = repeats > _CHANCE_REPEATS * len(measurements.time)
        return self._gathered(self._rows + self._twins)[0] if self._twins and not repetitive else measurements

    def _gathered(self, rows: list[Row]) -> tuple[Measurements, int]:
        """Return the arrays and these rows together, and how many readings were repeats."""
        concept, time, known, value = np.concatenate([np.array(rows).reshape(-1, 4).T, *self._arrays], axis=1)
        measurements = Measurements.of(concept.astype(np.int64), time, known, value, volumes_add_up=True)
        return measurements, len(time) - len(measurements.time)

    def _standing(self) -> Iterator[Group]:
        """Yield the Observations of each code, less any that are withdrawn or replaced.

        A chart has few codes, so what goes by the code is worked out once for each.
        """
        by_text, revised = defaultdict(list), set()
        record = self._findings.record
        for observation in chain(record.all(fhir.Observation), contained_results(record)):
            by_text[text := bytes(observation.code_json)].append(observation)
            if observation.status != "final":
                revised.add(text)
        by_concept: dict[Concept | bytes, list[Group]] = defaultdict(list)
        to_settle: set[Concept | bytes] = set()
        for text, observations in by_text.items():
            code = fhir.parsed_code(text)
            meaning = _meaning(code, self._terminology)
            key = meaning.concept if meaning and not meaning.irrelevant else text
            by_concept[key].append((code, meaning, observations))
            if text in revised or _adds_up(key):
                to_settle.add(key)
        # A gas needs the Observation that names its vessel to have been read.
        for key in sorted(by_concept, key=lambda key: key is not CARE["gas_site"]):
            if key not in to_settle:
                yield from by_concept[key]
                continue
            own = [observation for _, _, observations in by_concept[key] for observation in observations]
            stand = set(map(id, revisions.standing(own, self._zone, adds_up=_adds_up(key))))
            self._findings.outcomes[ReadOutcome.IRRELEVANT] += len(own) - len(stand)
            for code, meaning, observations in by_concept[key]:
                yield code, meaning, [observation for observation in observations if id(observation) in stand]

    def _read_all(self, parts: list[Part], code: fhir.CodeableConcept | None, meaning: Meaning | None) -> None:
        outcomes = self._findings.outcomes
        if meaning is None:
            outcomes.update(self._read_unknown(parts, code))
        elif isinstance(meaning.concept, Measurement):
            if rest := self._runs.take(parts, meaning.concept, meaning.code):
                outcomes.update(self._read_measurement(*part, meaning.concept, meaning.code) for part in rest)
        elif isinstance(meaning.concept, Care) and not meaning.irrelevant:
            outcomes.update(self._read_care(*part, meaning.concept) for part in parts)
        else:
            outcomes[ReadOutcome.IRRELEVANT] += len(parts)

    # Measurements

    def _convert_runs(self) -> None:
        readings, implausible = self._runs.convert()
        self._arrays.append(readings)
        outcomes = self._findings.outcomes
        outcomes.update(self._read_measurement(*part, run.concept, run.code) for part, run in implausible)
        if used := readings.shape[1]:
            outcomes[ReadOutcome.USED] += used

    def _read_measurement(
        self, observation: fhir.Observation, part: values.Valued, concept: Measurement, code: Code
    ) -> ReadOutcome:
        if concept.as_vital_sign and b'"vital-signs"' in bytes(observation.category):
            concept = MEASUREMENTS[concept.as_vital_sign]
        if not values.has_value(part) and _may_lack_a_value(observation, part):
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
                rows = (
                    self._twins if concept.daily_total and self._is_twin(observation, part, time, found) else self._rows
                )
                rows += [(measured.index, time, known, value) for measured, value in found]
            elif _may_lack_a_value(observation, part):
                return ReadOutcome.IRRELEVANT
            else:
                raise UnusableError(Reason.NO_VALUE)
        except UnusableError as error:
            normal = values.is_unremarkable(part, [concept.name], code, self._terminology)
            return self._doubt(error.reason, [concept.name], observation, unremarkable=normal)
        return ReadOutcome.USED

    def _is_twin(self, observation: fhir.Observation, part: values.Valued, time: float, found: list[Reading]) -> bool:
        """Return True if the same volume has been read before, and nothing but an id says that it is another."""
        drain = part.code, observation.body_site, observation.device, bytes(observation.identifier)
        before = len(self._volumes)
        self._volumes.add((drain, time, *found))
        return len(self._volumes) == before

    def _volume(
        self, concept: Measurement, code: Code, part: values.Valued, time: float, end: float | None
    ) -> tuple[Measurement, float]:
        """Return a volume's concept and time: it belongs to the end of its collection, and a day's total is apart."""
        daily, quantity = MEASUREMENTS[str(concept.daily_total)], part.value_quantity
        per_day = quantity and not values.scale_of(concept, quantity, code.unit, self._terminology)
        is_total = per_day or (end is not None and end - time >= _DAY_LONG)
        return daily if is_total else concept, end or time

    def _read_samples(
        self, samples: fhir.SampledData, concept: Measurement, code: Code, start: float, known: float
    ) -> None:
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

    # Everything else

    def _read_care(self, observation: fhir.Observation, part: values.Valued, concept: Care) -> ReadOutcome:
        if concept.name == "panel":
            if observation.component or observation.has_member or _may_lack_a_value(observation, part):
                return ReadOutcome.IRRELEVANT  # its parts have outcomes of their own
            typed = values.typed_blood_pressure(part)
            read = [self._read_measurement(observation, half, MEASUREMENTS[name], _PLAIN) for name, half in typed]
            if not read:
                return self._doubt(Reason.NO_VALUE, ["map"], observation)
            return ReadOutcome.DOUBT if ReadOutcome.DOUBT in read else ReadOutcome.USED
        if concept.role != "culture" and concept.name not in ("gas_site", "code_status"):
            return ReadOutcome.IRRELEVANT
        try:
            time, _, known = self._times(observation)
        except UnusableError as error:
            return self._doubt(error.reason, [as_group(concept.name)], observation)
        if concept.name == "gas_site":
            return self._specimens.note_gas_site(observation, time, known)
        if concept.name == "code_status":
            answer = part.value_codeable_concept or fhir.CodeableConcept(text=part.value_string)
            goal = code_status(answer, self._terminology)
            self._code_statuses.append((time, max(time, known), goal or ""))
        elif self._visits.is_history(fhir.parsed(observation.encounter, fhir.Reference), time):
            return ReadOutcome.IRRELEVANT
        else:
            self._findings.cultures.append(Culture(time, max(time, known), concept.name))
        return ReadOutcome.USED

    def _settle_code_statuses(self) -> None:
        """Add each goal of care, which holds until another code status is known or the admission ends."""
        for time, known, goal in self._code_statuses:
            if goal:
                changes = (known for later, known, other in self._code_statuses if later >= time and other != goal)
                end = min(self._visits.admission_end(time), min(changes, default=FOREVER))
                self._findings.support.append(TreatmentEntry(Treatment(known, end, goal)))

    def _read_unknown(self, parts: list[Part], code: fhir.CodeableConcept | None) -> Iterator[ReadOutcome]:
        """Account for the values under a code that we do not know."""
        culture = care(code, "culture", self._terminology)
        by_unit: dict[str | None, list[str] | None] = {}
        for observation, part in parts:
            if code is fhir.MALFORMED_CODE:
                concepts = fitting(part, self._terminology) if values.has_value(part) else [doubts.CULTURE]
                yield self._doubt(Reason.MALFORMED, concepts, observation, detail="Observation")
            elif culture and b'"laboratory"' in bytes(observation.category):
                yield self._read_care(observation, part, CARE[culture])
            elif not values.has_value(part):
                yield ReadOutcome.IRRELEVANT
            elif (typed := values.typed_blood_pressure(part)) and names_a_blood_pressure(code, self._terminology):
                normal = all(values.is_unremarkable(half, [name], _PLAIN, self._terminology) for name, half in typed)
                yield self._doubt(Reason.UNKNOWN_CODE, ["map"], observation, unremarkable=normal)
            else:
                if (unit := unit_of(part)) not in by_unit:
                    by_unit[unit] = guesses(code, self._terminology, unit)
                guessed = by_unit[unit]
                might_be = fitting(part, self._terminology) if guessed is None else guessed
                if might_be and self._specimens.of(observation) == "not_blood":
                    might_be = [concept for concept in might_be if concept not in MEASUREMENTS]
                if might_be:
                    normal = values.is_unremarkable(part, might_be, _PLAIN, self._terminology)
                    yield self._doubt(Reason.UNKNOWN_CODE, might_be, observation, unremarkable=normal)
                else:
                    yield ReadOutcome.IRRELEVANT

    def _times_of_result(
        self, observation: fhir.Observation, concept: Measurement
    ) -> tuple[float, float | None, float]:
        """Return what `_times` does. For a result that can only be a later admission's baseline, the day will do."""
        try:
            return self._times(observation)
        except UnusableError:
            first, last = self._findings.span(observation.effective_date_time, observation.issued)
            later = [visit.start for visit in self._visits.in_hospital if visit.end >= first]
            if concept.name in CHRONIC_LABS and later and last < min(later) - LEAD_IN:
                return last, None, last
            raise

    def _times(self, observation: fhir.Observation) -> tuple[float, float | None, float]:
        """Return when it was measured, any end of that, and when it was reported.

        With no time of its own it has its specimen's, or else that of its report.
        """
        moment, period = observation.effective_date_time or observation.effective_instant, observation.effective_period
        if moment or any(ends_of(period)):
            time, end = start_and_end(moment, period, self._zone)
        else:
            time, end = self._specimens.collected(observation) or instant(observation.issued, self._zone), None
        if observation.issued:
            with suppress(UnusableError):
                return time, end, instant(observation.issued, self._zone)
        return time, end, time

    def _doubt(
        self,
        reason: Reason,
        concepts: list[str],
        observation: fhir.Observation,
        detail: str = "",
        *,
        unremarkable: bool = False,
    ) -> ReadOutcome:
        moments = observation.effective_date_time, observation.effective_instant, *ends_of(observation.effective_period)
        (first, last), (known, reported_by) = self._findings.span(*moments), self._findings.span(observation.issued)
        if first == -FOREVER:
            first, last = known, reported_by
        span = first, max(first, min(last, reported_by))
        return self._findings.doubt(reason, concepts, span, known, detail, unremarkable=unremarkable)


def _may_lack_a_value(observation: fhir.Observation, part: values.Valued) -> bool:
    """Return True if the result is awaited, was never measured, or lies in other parts."""
    in_parts = part is observation and bool(observation.component or observation.has_member)
    return in_parts or status_of(observation) in _AWAITED or values.was_never_measured(part)


def _adds_up(concept: Concept | bytes) -> bool:
    return isinstance(concept, Measurement) and concept.daily_total is not None
