"""Measures how much of a sample the service can use: the concepts found, the data set aside and the scores that run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from functools import cache
from typing import NamedTuple

import numpy as np

from app.assessment.batch import CANNOT_ASSESS, AssessmentConfig, Batch
from app.chart.arrays import Bools, Floats
from app.chart.chart import Chart
from app.chart.doubt_wording import heading
from app.chart.doubts import Doubt, Reason
from app.chart.stays import Stay, batches
from app.chart.time import HOUR
from app.check.code_usage import codings_of
from app.check.inventory import time_of
from app.check.results import Availability, ConceptCoverage, Coverage, CultureTiming, SiteDoubts
from app.check.sample import SiteSample
from app.clinical.sepsis3 import State
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import UnusableError, instant
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import Filed, PatientRecord
from app.terminology.catalog import CARE, MEASUREMENTS, VASOPRESSORS
from app.terminology.lookup import Terminology

SAME_CULTURE = 12 * HOUR  # an order or a specimen this near a result's time is taken to be its own
_NAMES = list(MEASUREMENTS)
_DIAGNOSTIC = {name for name, care in CARE.items() if care.role == "culture"} - {"screening_test", "pathogen_test"}


def coverage(sample: SiteSample, terminology: Terminology, config: AssessmentConfig) -> Coverage:
    """Read and assess the sample with this terminology, and count what was found."""
    tally, scores, models = _Tally(), _AvailabilityTally(), _AvailabilityTally()
    stays = icu_stays = 0
    for group in batches(map(tally.add, sample.charts(terminology))):
        stays += len(group)
        icu_stays += sum(map(_is_in_icu, group))
        batch = Batch(group, config)
        tally.add_affected_stays(batch)
        _add_scores(batch, scores)
        _add_models(batch, models)
    if sample.unreadable_lines:
        tally.set_aside["a line that is not FHIR JSON"] = sample.unreadable_lines
    return Coverage(
        stays=stays,
        icu_stays=icu_stays,
        concepts=tally.concepts(),
        scores=scores.availability(),
        models=models.availability(),
        set_aside=dict(tally.set_aside.most_common()),
        gaps=dict(tally.gaps.most_common()),
        cultures=_culture_timing(sample.records, terminology),
        infusions_without_dose=tally.infusions_without_dose,
        doubts=tally.doubts(),
    )


def _is_in_icu(stay: Stay) -> bool:
    return any(encounter.id == stay.encounter_id and encounter.kind == "icu" for encounter in stay.chart.encounters)


class _DoubtKind(NamedTuple):
    """What doubts must share to be counted together."""

    reason: Reason
    concepts: tuple[str, ...]
    text: str


def _kind_of(doubt: Doubt) -> _DoubtKind:
    return _DoubtKind(doubt.reason, doubt.concepts, heading(doubt))


class _Tally:
    """Running counts of concepts and doubts over the charts of a sample."""

    def __init__(self) -> None:
        self._patients, self._values = Counter[str](), Counter[str]()
        self._intervals: dict[str, list[Floats]] = defaultdict(list)
        self.set_aside, self.gaps = Counter[str](), Counter[str]()
        self.infusions_without_dose = 0
        self._doubts, self._doubted_patients, self._affected_stays = (Counter[_DoubtKind]() for _ in range(3))

    def add(self, chart: Chart) -> Chart:
        """Count one chart, and return it so that the caller can go on to assess it."""
        for concept, times in _times_by_concept(chart):
            self._patients[concept] += 1
            self._values[concept] += len(times)
            intervals = np.diff(times)
            self._intervals[concept].append(intervals[intervals > 0])
        self.set_aside.update(heading(doubt) for doubt in chart.doubts if not doubt.never_arrived)
        self._doubts.update(map(_kind_of, chart.doubts))
        self._doubted_patients.update(set(map(_kind_of, chart.doubts)))
        self.gaps.update(set(map(heading, chart.gaps)))
        rates = (treatment.rate for treatment in chart.treatments if treatment.concept in VASOPRESSORS)
        self.infusions_without_dose += sum(map(math.isnan, rates))
        return chart

    def add_affected_stays(self, batch: Batch) -> None:
        """Count the stays in which each kind of doubt could have changed the result."""
        for weighed in batch.weighed:
            self._affected_stays.update({_kind_of(doubt) for doubt, matters in weighed if matters.any()})

    def doubts(self) -> list[SiteDoubts]:
        """Return each kind of doubt with its counts, those that affect the most stays first."""
        found = [
            SiteDoubts(
                kind.reason.value,
                list(kind.concepts),
                kind.text,
                count,
                self._doubted_patients[kind],
                self._affected_stays[kind],
            )
            for kind, count in self._doubts.items()
        ]
        return sorted(found, key=lambda summary: (-summary.stays_affected, -summary.count, summary.text))

    def concepts(self) -> list[ConceptCoverage]:
        """Return the coverage of every measurement, found or not, and of the care that was found."""
        found = []
        for name in dict.fromkeys([*_NAMES, "culture", "antibiotic", "vasopressor", *sorted(self._patients)]):
            intervals = np.concatenate([np.empty(0), *self._intervals[name]])
            hours = round(float(np.median(intervals)) / HOUR, 2) if len(intervals) else None
            found.append(ConceptCoverage(name, self._patients[name], self._values[name], hours))
        return found


def _times_by_concept(chart: Chart) -> Iterator[tuple[str, Floats]]:
    """Yield each concept in a chart, with the sorted times at which it was charted."""
    indices, starts = np.unique(chart.measurements.concept, return_index=True)
    yield from zip((_NAMES[index] for index in indices), np.split(chart.measurements.time, starts)[1:], strict=True)
    events = defaultdict(list)
    for treatment in chart.treatments:
        events["vasopressor" if treatment.concept in VASOPRESSORS else treatment.concept].append(treatment.start)
    events["antibiotic"] += [antibiotic.time for antibiotic in chart.antibiotics]
    events["culture"] += [culture.time for culture in chart.cultures if culture.kind in _DIAGNOSTIC]
    events["rr_interval"] += [beats.time for beats in chart.beats]
    yield from ((concept, np.sort(times)) for concept, times in events.items() if times)


class _AvailabilityTally:
    """In how many stays each score or model has an answer, and why not in the others."""

    def __init__(self) -> None:
        self._stays = Counter[str]()
        self._reasons: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, name: str, batch: Batch, answered: Bools, reasons: dict[str, Bools] | None = None) -> None:
        """Count the stays with an answer in some row. Each row of the others counts toward its first reason."""
        grid = batch.grid
        stay_has_answer = np.bincount(grid.stay[answered & grid.in_stay], minlength=len(grid.stays)) > 0
        self._stays[name] += int(stay_has_answer.sum())
        unexplained = grid.in_stay & ~stay_has_answer[grid.stay]
        for reason, rows in {**(reasons or {}), "nothing is charted for it": grid.in_stay}.items():
            self._reasons[name][reason] += int((rows & unexplained).sum())
            unexplained &= ~rows

    def availability(self) -> list[Availability]:
        """Return the counts, each with the commonest reason for having no answer."""
        found = []
        for name, stays in self._stays.items():
            reason, rows = self._reasons[name].most_common(1)[0]
            found.append(Availability(name, stays, reason if rows else ""))
        return found


def _add_scores(batch: Batch, tally: _AvailabilityTally) -> None:
    course = batch.course
    tally.add("state", batch, batch.state != CANNOT_ASSESS, batch.doubts)
    for name, organ in course.sofa.organs.items():
        tally.add(f"sofa_{name}", batch, ~np.isnan(organ.points) & ~course.child, {"under 18": course.child})
    for name, points in course.bedside.items():
        tally.add(name, batch, ~np.isnan(points))
    if course.child.any():
        for name, score in (("phoenix", course.phoenix), ("psofa", course.psofa)):
            tally.add(name, batch, ~np.isnan(score.total) & course.child, {"18 or over": ~course.child})


def _add_models(batch: Batch, tally: _AvailabilityTally) -> None:
    for name, scored in batch.risks.items():
        tally.add(name, batch, ~np.isnan(scored.probability), scored.abstentions)
    if batch.config.onset:
        # Each estimate is a search, so only a stay's first hour of suspected infection is tried.
        infected = (batch.course.episodes.state >= State.SUSPECTED_INFECTION) & batch.grid.in_stay
        rows = np.flatnonzero(infected)
        rows = rows[np.unique(batch.grid.stay[rows], return_index=True)[1]]
        answered = np.zeros(len(batch.grid), dtype=bool)
        answered[rows] = ~np.isnan(batch.onsets(rows).hours)
        tally.add("onset", batch, answered, {"no suspected infection": ~infected, "no estimate": infected})


def _culture_timing(records: list[PatientRecord], terminology: Terminology) -> CultureTiming:
    """Count the cultures that appear only as a result, with no order or specimen.

    Suspicion dates from the order, so such a culture makes sepsis recognisable days late.
    """

    @cache
    def is_a_culture(code_json: bytes) -> bool:
        meaning = terminology.meaning(codings_of(fhir.parsed_code(code_json)))
        return meaning is not None and meaning.concept.name in _DIAGNOSTIC

    found, delays = CultureTiming(), []
    for record in records:
        observations = record.all(fhir.Observation)
        cultures = (observation for observation in observations if is_a_culture(bytes(observation.code_json)))
        results = _result_times(cultures, terminology.timezone)
        if not results:
            continue
        orders: Filed = {
            kind: record.resources.get(kind, {}) for kind in (fhir.ServiceRequest, fhir.Procedure, fhir.Specimen)
        }
        chart = read_chart(replace(record, resources=orders), terminology)
        ordered_at = np.array([culture.time for culture in chart.cultures])
        for time, issued in results.items():
            found.results += 1
            if not (abs(ordered_at - time) <= SAME_CULTURE).any():
                found.only_once_resulted += 1
                if issued:
                    delays.append((issued - time) / HOUR)
    found.median_delay_hours = round(float(np.median(delays)), 1) if delays else None
    return found


def _result_times(cultures: Iterable[fhir.Observation], zone: tzinfo | None) -> dict[float, float | None]:
    """Map the time at which each culture was taken to the time at which its result was issued."""
    results = {}
    for culture in cultures:
        with suppress(UnusableError):
            results[time_of(culture, zone)] = instant(culture.issued, zone) if culture.issued else None
    return results
