"""Assess patients at a moment: the last row of each stay in a Batch becomes an Assessment."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from app.assessment import doubts, evidence
from app.assessment.assessment import (
    Assessment,
    BundleStep,
    CareBundle,
    Event,
    Infection,
    OrganPoints,
    Score,
    Sofa,
    Value,
)
from app.assessment.batch import DIED, STATES, AssessmentConfig, Batch
from app.assessment.evidence import hours_between, points_or_none, score_or_none
from app.assessment.predictions import abstaining, onsets_at, risks_at, shadow_onsets_at
from app.assessment.signs import signs_at
from app.chart.arrays import Ints, filled
from app.chart.chart import Chart, Judgement
from app.chart.stays import stay_at
from app.chart.time import FOREVER, HOUR, to_datetime
from app.clinical.course import Course
from app.clinical.organs import Moment, OrganScore
from app.clinical.sepsis3 import Episode
from app.clinical.shock import LACTATE_HOURS
from app.errors import PatientNotFoundError
from app.terminology.catalog import CARE

RISE_HOURS = 6
LACTATE_ORDER_EXPIRES_AFTER = 3 * HOUR  # after this, a lactate with no result is taken never to have been drawn
NOT_ADMITTED = "no current admission, and nothing charted lately"
# The test to ask for when an organ is unmeasured.
_TEST_FOR = {
    "respiration": "arterial blood gas",
    "coagulation": "platelets",
    "liver": "bilirubin",
    "cardiovascular": "blood pressure",
    "cns": "GCS",
    "renal": "creatinine",
}


def assess(chart: Chart, at: float, config: AssessmentConfig, confirmed_at: float | None = None) -> Assessment:
    """Assess a patient at one moment. `confirmed_at` is when a clinician confirmed an infection, if one has."""
    if confirmed_at is not None:
        chart = dataclasses.replace(chart, judgements=[*chart.judgements, Judgement(confirmed_at, "infection")])
    return assess_together([(chart, at)], config)[0]


def assess_together(charts_and_times: Sequence[tuple[Chart, float]], config: AssessmentConfig) -> list[Assessment]:
    """Assess each patient at their moment. That is quicker than one by one: most of a short stay's cost is fixed."""
    if config.simulated_only and any(chart.patient.origin != "simulated" for chart, _ in charts_and_times):
        raise PatientNotFoundError("This service is a demo, and assesses only patients tagged as simulated.")
    stays = [stay_at(chart, at) for chart, at in charts_and_times]
    described = iter(describe_last_rows(Batch(list(filter(None, stays)), config)) if any(stays) else ())
    return [
        next(described) if stay else _without_a_stay(chart, at, config)
        for stay, (chart, at) in zip(stays, charts_and_times, strict=True)
    ]


def describe_last_rows(batch: Batch) -> list[Assessment]:
    """Return the assessment of the last row of each stay."""
    rows: Ints = batch.grid.offsets[1:] - 1
    findings = [_findings(batch, row) for row in rows.tolist()]
    values = [assessment.values for assessment in findings]
    live = {name: risks_at(batch, rows, model, values) for name, model in batch.config.models.items()}
    shadow = {name: risks_at(batch, rows, model, values) for name, model in batch.config.shadow.items()}
    signs, onsets, shadow_onsets = signs_at(batch.course, rows), onsets_at(batch, rows), shadow_onsets_at(batch, rows)
    return [
        replace(
            assessment,
            signs=signs[place],
            risks={name: risks[place] for name, risks in live.items()},
            onset=onsets[place],
            shadow={name: risks[place] for name, risks in shadow.items()},
            shadow_onset=shadow_onsets[place],
        )
        for place, assessment in enumerate(findings)
    ]


def _findings(batch: Batch, row: int) -> Assessment:
    """Return what the chart itself shows at one row: all but the signs and what the models say."""
    grid, course = batch.grid, batch.course
    stay, now, child = grid.stays[grid.stay[row]], float(grid.time[row]), bool(course.child[row])
    score = course.defining_score(row)
    episode = None if batch.deceased[row] else course.episodes.at[row]
    values = evidence.held_values(grid, row)
    organs = evidence.organ_points(score, row, now)
    scores = {name: score_or_none(points[row]) for name, points in course.bedside.items()}
    if child:
        scores |= {"phoenix": points_or_none(score.total[row]), "psofa": points_or_none(course.psofa.total[row])}
    vitals_age = float(course.vitals_age_hours[row])
    summary = batch.doubt_summary(row)
    return Assessment(
        patient_id=stay.chart.patient.id,
        encounter_id=stay.encounter_id,
        admitted_at=to_datetime(stay.admitted),
        time=to_datetime(now),
        state=STATES[batch.state[row]],
        definition="phoenix" if child else course.definition.name,
        cannot_assess=summary.cannot_assess,
        read_failed=summary.read_failed,
        deceased=bool(batch.deceased[row]),
        comfort_care=bool(grid.running("comfort_care")[row]),
        child=child,
        out_of_scope=next((reason for reason, rows in course.outside_phoenix.items() if rows[row]), None),
        sofa=Sofa()
        if child
        else Sofa(points_or_none(score.total[row]), **{organ.organ: organ.points for organ in organs}),
        score=_score(score, row, int(grid.step[row]), organs),
        scores=scores,
        infection=_infection(episode, course.episodes.last_dose[row], now) if episode else None,
        sepsis=_sepsis(episode, score, now) if episode else None,
        shock=_shock(episode, score, now) if episode else None,
        bundle=_bundle(course, row) if episode and episode.sepsis else None,
        lactate_ordered=_lactate_ordered(stay.chart, values.get("lactate"), now),
        hypoperfusion=bool(course.hypoperfusion[row]),
        vasoactives=list(evidence.running_vasoactives(grid, row)),
        on_vasopressor=bool(course.on_vasopressor[row]),
        values=values,
        vitals_age_hours=None if math.isnan(vitals_age) else round(vitals_age, 2),
        chronic=[] if child else list(evidence.chronic_values(stay, course.sofa_bands, now)),
        missing=_missing(batch, row, score, values),
        set_aside=summary.set_aside,
        doubts=summary.doubts,
    )


def _without_a_stay(chart: Chart, at: float, config: AssessmentConfig) -> Assessment:
    """Return the assessment of a patient who, as far as the chart shows, is not in hospital at this time."""
    died = at >= chart.patient.died
    summary = doubts.without_a_stay(chart, at)
    if died:
        reasons = [DIED]
    elif summary.read_failed or summary.vitals_unusable:  # the patient may well be in hospital
        reasons = summary.cannot_assess
    else:
        reasons = [NOT_ADMITTED, *summary.cannot_assess]
    return Assessment(
        patient_id=chart.patient.id,
        time=to_datetime(at),
        state="cannot-assess",
        definition=config.definition.name,
        cannot_assess=reasons,
        read_failed=summary.read_failed,
        deceased=died,
        risks={name: abstaining(model, reasons[0]) for name, model in config.models.items()},
        shadow={name: abstaining(model, reasons[0]) for name, model in config.shadow.items()},
        set_aside=summary.set_aside,
        doubts=summary.doubts,
    )


def _score(score: OrganScore, row: int, rows_before: int, organs: list[OrganPoints]) -> Score:
    total = points_or_none(score.total[row])
    baseline = points_or_none(score.total[row] - score.acute_total[row]) or 0
    return Score(score.name, total, _rise(score, row, rows_before), organs, baseline)


def _rise(score: OrganScore, row: int, rows_before: int) -> int:
    """Add up the rise organ by organ, so that measuring one for the first time is not taken for getting worse."""
    first = row - min(rows_before, RISE_HOURS)
    recent = np.array([organ.points[first : row + 1] for organ in score.organs.values()])
    return int(filled(recent[:, -1:] - recent).sum(axis=0).max())


def _infection(episode: Episode, last_dose: float, now: float) -> Infection:
    suspicion = episode.suspicion
    culture, antibiotic = suspicion.culture, suspicion.antibiotic
    return Infection(
        suspected_at=to_datetime(suspicion.time),
        knowable_at=to_datetime(suspicion.known),
        hours=hours_between(suspicion.time, now),
        basis=suspicion.basis,
        named=suspicion.infection or None,
        culture=CARE[culture.kind].label if culture else None,
        culture_at=to_datetime(culture.time) if culture else None,
        antibiotic=antibiotic.drug if antibiotic else None,
        antibiotic_at=to_datetime(antibiotic.time) if antibiotic else None,
        last_dose_at=to_datetime(last_dose) if last_dose > -FOREVER else None,
    )


def _event(moment: Moment, values: list[Value]) -> Event:
    return Event(onset_at=to_datetime(moment.happened), knowable_at=to_datetime(moment.knowable), evidence=values)


def _sepsis(episode: Episode, score: OrganScore, now: float) -> Event | None:
    return episode.sepsis and _event(episode.sepsis, evidence.scoring_values(score, episode.sepsis_row, now))


def _shock(episode: Episode, score: OrganScore, now: float) -> Event | None:
    shock = episode.shock
    if shock is None:
        return None
    if shock.lactate is None or shock.lactate_drawn is None or shock.vasopressor is None:
        return _event(shock.moment, evidence.scoring_values(score.only("cardiovascular"), shock.row, now))
    lactate = evidence.value_of("lactate", shock.lactate, shock.lactate_drawn, now)
    return _event(shock.moment, [lactate, evidence.value_of(shock.vasopressor, math.nan, shock.moment.happened, now)])


def _bundle(course: Course, row: int) -> CareBundle:
    steps = [
        BundleStep(step.name, step.status, to_datetime(step.time) if step.time else None, step.value, step.note)
        for step in course.bundle.steps(row)
    ]
    return CareBundle(to_datetime(course.bundle.began_at(row)), steps)


def _lactate_ordered(chart: Chart, last: Value | None, now: float) -> bool:
    """Return True if a lactate has been ordered lately, and since the last one was drawn."""
    since = max(now - LACTATE_ORDER_EXPIRES_AFTER, last.time.timestamp() if last else -FOREVER)
    return any(since < time <= now for time in chart.lactate_orders)


def _missing(batch: Batch, row: int, score: OrganScore, values: dict[str, Value]) -> list[str]:
    """Return the measurements that would complete the assessment."""
    test_for = _TEST_FOR | ({"respiration": "SpO2 with FiO2"} if batch.course.child[row] else {})
    unmeasured = {name for name, organ in score.organs.items() if np.isnan(organ.points[row])}
    if batch.course.gcs.masked_by_sedation[row]:  # any points are from an earlier examination
        test_for["cns"] = "GCS off sedation"
        unmeasured.add("cns")
    if "sbp" in values:
        test_for["cardiovascular"] = "mean arterial pressure"
    missing = [test_for[name] for name in score.organs if name in unmeasured]
    if "lactate" not in values or values["lactate"].age_hours > LACTATE_HOURS:
        missing.insert(0, f"lactate in the last {LACTATE_HOURS} h")
    if "weight" not in values and batch.course.on_vasopressor[row]:
        missing.append("weight")
    return missing
