"""Replays charts: at each hour of each admission, it advances the alerts as the poller would have."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from app.alerts.lifecycle import NO_ALERTS, Change, advance
from app.alerts.needs import SEPTIC
from app.alerts.policy import DEFAULT_POLICY, Message, Policy
from app.alerts.situation import Situation, alerting_grades, situations_at
from app.alerts.state import answered
from app.assessment.batch import AssessmentConfig, Batch
from app.chart.arrays import Floats
from app.chart.chart import Chart, Encounter
from app.chart.stays import Stay
from app.chart.time import HOUR
from app.predictors.card import Grade
from app.replay.admissions import Admission, in_batches
from app.replay.records import Replay, ReplayedAlert, ReplayedStay

Answers = Literal["acknowledge", "none"]


@dataclass(frozen=True)
class Scenario:
    """The assumptions of a replay: the policy, any unit's own policy, and what clinicians do about each alert."""

    policy: Policy = DEFAULT_POLICY
    units: Mapping[str, Policy] = field(default_factory=dict)
    answers: Answers = "acknowledge"


@dataclass(frozen=True)
class AssessedAdmission:
    """An admission, assessed at each whole hour. Any number of scenarios can be played over it."""

    admission: Admission
    situations: list[Situation]
    places: list[Encounter | None]
    scores: dict[str, Floats]  # the bedside scores, to compare the policy with; NaN where unscored


def replay(charts: Iterable[Chart], config: AssessmentConfig, scenario: Scenario | None = None) -> Replay:
    """Return the alerts that these patients would have had, and their stays."""
    scenario = scenario or Scenario()
    found = Replay()
    for admissions in in_batches(charts):
        for history in histories(admissions, config):
            found.extend(play(history, scenario))
    return found


def histories(
    admissions: list[Admission],
    config: AssessmentConfig,
    *,
    config_for: Callable[[str], AssessmentConfig] | None = None,
) -> list[AssessedAdmission]:
    """Assess these admissions together, which is nearly all of a replay's work.

    `config_for` gives a unit's own configuration, which differs in its models' thresholds.
    """
    batch = Batch([admission.hospital_stay for admission in admissions], config)
    rows = np.flatnonzero(batch.grid.time % HOUR == 0)
    situations, times = situations_at(batch, rows), batch.grid.time[rows]
    bounds = np.searchsorted(rows, batch.grid.offsets).tolist()

    @cache
    def unit_grades(unit: str) -> list[Grade | None] | None:
        if config_for is None or (own := config_for(unit)) is config:
            return None
        return alerting_grades(batch, rows, own.models.values())

    found = []
    for admission, first, stop in zip(admissions, bounds, bounds[1:], strict=False):
        places = _places(admission, times[first:stop])
        for hour, place in enumerate(places, first):
            if place and (grades := unit_grades(place.unit)) is not None:
                situations[hour] = situations[hour]._replace(alerting_grade=grades[hour])
        scores = {name: points[rows[first:stop]] for name, points in batch.course.bedside.items()}
        found.append(AssessedAdmission(admission, situations[first:stop], places, scores))
    return found


def play(history: AssessedAdmission, scenario: Scenario) -> Replay:
    """Return the alerts and stays of one admission under a scenario."""
    alerts: list[ReplayedAlert] = []
    state = NO_ALERTS
    for hour, (situation, place) in enumerate(zip(history.situations, history.places, strict=True)):
        policy = scenario.units.get(place.unit if place else "", scenario.policy)
        was_active = state.active is not None
        change, state, message = advance(state, situation, policy)
        if change == Change.RETURN:
            alerts[-1].returns += 1
            alerts[-1].closed_at = alerts[-1].closed_as = None
        elif was_active and change != Change.NONE:
            alerts[-1].closed_at = situation.time
            alerts[-1].closed_as = "superseded" if change == Change.RAISE else "resolved"
        if message:
            alerts.append(_alert(history, hour, message))
            if scenario.answers == "acknowledge":
                state = answered(state, "acknowledged", situation.time)
        if state.active:
            alerts[-1].hours_standing += 1
    if state.active:
        alerts[-1].closed_at, alerts[-1].closed_as = history.admission.hospital_stay.end, "left"
    return Replay(alerts, [_stay(history, stay, alerts) for stay in history.admission.stays])


def _places(admission: Admission, times: Floats) -> list[Encounter | None]:
    """Return where the patient was at each of these times, which are in order."""
    places: list[Encounter | None] = [None] * len(times)
    for encounter in admission.encounters():
        begins = np.searchsorted(times, encounter.start, "left")
        ends = max(np.searchsorted(times, encounter.end, "right"), begins)
        places[begins:ends] = [encounter] * (ends - begins)
    return places


def _counted_under(admission: Admission, time: float) -> Stay:
    """Return the stay that a time falls in or leads up to, or else the admission's last."""
    return next((stay for stay in admission.stays if time <= stay.end), admission.stays[-1])


def has_antibiotics(situation: Situation) -> bool:
    """Return True if an antibiotic that treats sepsis was given recently or is on order."""
    return situation.signs.antibiotic_given or situation.signs.hours_since_antibiotic_order is not None


def _alert(history: AssessedAdmission, hour: int, message: Message) -> ReplayedAlert:
    situation, place = history.situations[hour], history.places[hour]
    stay = _counted_under(history.admission, situation.time)
    treated_at = next((later.time for later in history.situations[hour:] if has_antibiotics(later)), None)
    before_antibiotics = treated_at != situation.time
    return ReplayedAlert(
        patient_id=stay.chart.patient.id,
        encounter_id=stay.encounter_id,
        time=situation.time,
        topic=message.topic,
        indicator=message.indicator,
        reason=message.needs[0],
        other_reasons=message.needs[1:],
        level=message.level,
        state=situation.state,
        setting=place.kind if place else "unknown",
        unit=place.unit if place else "",
        before_antibiotics=before_antibiotics,
        hours_to_antibiotics=(treated_at - situation.time) / HOUR if treated_at and before_antibiotics else None,
    )


def _stay(history: AssessedAdmission, stay: Stay, alerts: list[ReplayedAlert]) -> ReplayedStay:
    admission, hours = history.admission, list(zip(history.situations, history.places, strict=True))
    if len(admission.stays) > 1:
        hours = [(situation, place) for situation, place in hours if _counted_under(admission, situation.time) is stay]
        alerts = [alert for alert in alerts if _counted_under(admission, alert.time) is stay]
    situations = [situation for situation, _ in hours]

    def first_time(condition: Callable[[Situation], bool]) -> float | None:
        return next((situation.time for situation in situations if condition(situation)), None)

    return ReplayedStay(
        patient_id=stay.chart.patient.id,
        encounter_id=stay.encounter_id,
        unit=stay.unit,
        admitted_at=stay.admitted,
        start=stay.start,
        end=stay.end,
        hours=len(hours),
        icu_hours=sum(place is not None and place.kind == "icu" for _, place in hours),
        cannot_assess_hours=sum(hour.state == "cannot-assess" and not hour.deceased for hour in situations),
        alerts=len(alerts),
        icu_alerts=sum(alert.setting == "icu" for alert in alerts),
        first_alert_at=alerts[0].time if alerts else None,
        first_antibiotic_at=first_time(has_antibiotics),
        sepsis_at=first_time(lambda situation: situation.state in SEPTIC),
        shock_at=first_time(lambda situation: situation.state == "septic-shock"),
        died=stay.chart.patient.died <= (admission.hospital_stay.end if stay is admission.stays[-1] else stay.end),
    )
