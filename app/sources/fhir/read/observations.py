"""Reads Observations code by code: as measurements, as cultures and code statuses, or as doubts about unknown codes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from app.chart import doubts
from app.chart.chart import Culture, Measurements, Treatment
from app.chart.doubts import Reason
from app.chart.periods import TreatmentEntry
from app.chart.time import FOREVER
from app.sources.fhir import resources as fhir
from app.sources.fhir.read import revisions, values
from app.sources.fhir.read.devices import is_device, read_device
from app.sources.fhir.read.elements import (
    UnusableError,
    care,
    code_status,
    codings,
    names,
)
from app.sources.fhir.read.encounters import Visits
from app.sources.fhir.read.findings import ChartFindings, ReadOutcome
from app.sources.fhir.read.measurements import MeasurementReader
from app.sources.fhir.read.observation_times import doubt_observation, times_of
from app.sources.fhir.read.plain_readings import Part
from app.sources.fhir.read.reports import contained_results
from app.sources.fhir.read.specimens import Specimens
from app.sources.fhir.read.unknown_codes import as_group, concepts_that_fit, guesses, names_a_blood_pressure, unit_of
from app.terminology.catalog import CARE, MEASUREMENTS
from app.terminology.concepts import PLAIN_CODE, Care, Concept, Measurement
from app.terminology.lookup import Meaning, Terminology, mentions


class _SameCode(NamedTuple):
    """The Observations that share a code, and what that code means."""

    code: fhir.CodeableConcept | None
    meaning: Meaning | None
    observations: list[fhir.Observation]


class _CodeStatus(NamedTuple):
    time: float
    known: float
    goal: str  # "" if it is no goal of care that we know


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
    return Meaning(CARE["code_status"], PLAIN_CODE) if care(code, "marker", terminology) == "code_status" else None


class ObservationReader:
    """Reads one patient's Observations. Each of them, and each of their components, has an outcome."""

    def __init__(self, findings: ChartFindings, visits: Visits) -> None:
        self._findings, self._visits = findings, visits
        self._terminology, self._zone = findings.terminology, findings.zone
        self._specimens = Specimens(findings)
        self._measurements = MeasurementReader(findings, visits, self._specimens)
        self._code_statuses: list[_CodeStatus] = []
        self._doubt = partial(doubt_observation, findings)

    def read(self) -> Measurements:
        """Return the measurements, and add all else to the findings."""
        components: dict[fhir.CodeableConcept | None, list[Part]] = defaultdict(list)
        for code, meaning, observations in self._current_by_code():
            if not (meaning and isinstance(meaning.concept, Measurement)) and any(map(is_device, observations)):
                devices = filter(is_device, observations)
                self._findings.outcomes.update(read_device(self._findings, self._visits, device) for device in devices)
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
        self._add_goals_of_care()
        return self._measurements.finish()

    def _current_by_code(self) -> Iterator[_SameCode]:
        """Yield the Observations of each code, less any that are withdrawn or replaced.

        A chart has few codes, so whatever depends only on the code is worked out once for each.
        """
        by_text, revised = defaultdict(list), set()
        record = self._findings.record
        for observation in chain(record.all(fhir.Observation), contained_results(record)):
            text = bytes(observation.code_json)
            by_text[text].append(observation)
            if observation.status != "final":
                revised.add(text)
        by_concept: dict[Concept | bytes, list[_SameCode]] = defaultdict(list)
        may_be_revised: set[Concept | bytes] = set()
        for text, observations in by_text.items():
            code = fhir.parsed_code(text)
            meaning = _meaning(code, self._terminology)
            key = meaning.concept if meaning and not meaning.irrelevant else text
            by_concept[key].append(_SameCode(code, meaning, observations))
            if text in revised or _adds_up(key):
                may_be_revised.add(key)
        # A gas needs the Observation that names its vessel to have been read.
        for key in sorted(by_concept, key=lambda key: key is not CARE["gas_site"]):
            if key not in may_be_revised:
                yield from by_concept[key]
                continue
            own = [observation for _, _, observations in by_concept[key] for observation in observations]
            current = set(map(id, revisions.current_versions(own, self._zone, adds_up=_adds_up(key))))
            self._findings.outcomes[ReadOutcome.IRRELEVANT] += len(own) - len(current)
            for code, meaning, observations in by_concept[key]:
                kept = [observation for observation in observations if id(observation) in current]
                yield _SameCode(code, meaning, kept)

    def _read_all(self, parts: list[Part], code: fhir.CodeableConcept | None, meaning: Meaning | None) -> None:
        """Read the Observations or components that share one code."""
        outcomes = self._findings.outcomes
        if meaning is None:
            outcomes.update(self._read_unknown(parts, code))
        elif isinstance(meaning.concept, Measurement):
            self._measurements.read_all(parts, meaning.concept, meaning.code)
        elif isinstance(meaning.concept, Care) and not meaning.irrelevant:
            outcomes.update(self._read_care(*part, meaning.concept) for part in parts)
        else:
            outcomes[ReadOutcome.IRRELEVANT] += len(parts)

    def _read_care(self, observation: fhir.Observation, part: values.Valued, concept: Care) -> ReadOutcome:
        """Read an Observation that is no measurement: a panel, a culture, a gas's vessel or a code status."""
        if concept.name == "panel":
            return self._read_panel(observation, part)
        if concept.role != "culture" and concept.name not in ("gas_site", "code_status"):
            return ReadOutcome.IRRELEVANT
        try:
            time, _, known = times_of(observation, self._findings, self._specimens)
        except UnusableError as error:
            return self._doubt(observation, error.reason, [as_group(concept.name)])
        if concept.name == "gas_site":
            return self._specimens.note_gas_site(observation, time, known)
        if concept.name == "code_status":
            answer = part.value_codeable_concept or fhir.CodeableConcept(text=part.value_string)
            goal = code_status(answer, self._terminology)
            self._code_statuses.append(_CodeStatus(time, max(time, known), goal or ""))
        elif self._visits.is_history(fhir.parsed(observation.encounter, fhir.Reference), time):
            return ReadOutcome.IRRELEVANT
        else:
            self._findings.cultures.append(Culture(time, max(time, known), concept.name))
        return ReadOutcome.USED

    def _read_panel(self, observation: fhir.Observation, part: values.Valued) -> ReadOutcome:
        """Read a blood pressure that is written as "120/80". A panel's components have outcomes of their own."""
        if observation.component or observation.has_member or values.may_lack_a_value(observation, part):
            return ReadOutcome.IRRELEVANT
        outcomes = [
            self._measurements.read_one(observation, pressure, MEASUREMENTS[name], PLAIN_CODE)
            for name, pressure in values.typed_blood_pressure(part)
        ]
        if not outcomes:
            return self._doubt(observation, Reason.NO_VALUE, ["map"])
        return ReadOutcome.DOUBT if ReadOutcome.DOUBT in outcomes else ReadOutcome.USED

    def _add_goals_of_care(self) -> None:
        """Add each goal of care, which holds until another code status is known or the admission ends."""
        for status in self._code_statuses:
            if status.goal:
                later = (other for other in self._code_statuses if other.time >= status.time)
                changed_at = min((other.known for other in later if other.goal != status.goal), default=FOREVER)
                end = min(self._visits.admission_end(status.time), changed_at)
                self._findings.support.append(TreatmentEntry(Treatment(status.known, end, status.goal)))

    def _read_unknown(self, parts: list[Part], code: fhir.CodeableConcept | None) -> Iterator[ReadOutcome]:
        """Account for the values under a code that we do not know."""
        culture = care(code, "culture", self._terminology)
        by_unit: dict[str | None, list[str] | None] = {}
        for observation, part in parts:
            if code is fhir.MALFORMED_CODE:
                concepts = concepts_that_fit(part, self._terminology) if values.has_value(part) else [doubts.CULTURE]
                yield self._doubt(observation, Reason.MALFORMED, concepts, detail="Observation")
            elif culture and b'"laboratory"' in bytes(observation.category):
                yield self._read_care(observation, part, CARE[culture])
            elif not values.has_value(part):
                yield ReadOutcome.IRRELEVANT
            elif (typed := values.typed_blood_pressure(part)) and names_a_blood_pressure(code, self._terminology):
                normal = all(
                    values.is_unremarkable(half, [name], PLAIN_CODE, self._terminology) for name, half in typed
                )
                yield self._doubt(observation, Reason.UNKNOWN_CODE, ["map"], unremarkable=normal)
            else:
                if (unit := unit_of(part)) not in by_unit:
                    by_unit[unit] = guesses(code, self._terminology, unit)
                guessed = by_unit[unit]
                might_be = concepts_that_fit(part, self._terminology) if guessed is None else guessed
                if might_be and self._specimens.of(observation) == "not_blood":
                    might_be = [concept for concept in might_be if concept not in MEASUREMENTS]
                if might_be:
                    normal = values.is_unremarkable(part, might_be, PLAIN_CODE, self._terminology)
                    yield self._doubt(observation, Reason.UNKNOWN_CODE, might_be, unremarkable=normal)
                else:
                    yield ReadOutcome.IRRELEVANT


def _adds_up(concept: Concept | bytes) -> bool:
    """Return True for a volume, of which several at one moment are summed."""
    return isinstance(concept, Measurement) and concept.daily_total is not None
