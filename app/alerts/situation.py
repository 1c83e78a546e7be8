"""All that the policy knows of a patient at one moment, taken from an assessment or from the rows of a batch."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

import numpy as np

from app.assessment.assessment import Assessment, Risk, StateName
from app.assessment.batch import STATES, Batch
from app.assessment.doubts import hides_vitals
from app.assessment.signs import Signs, signs_at
from app.chart.arrays import Bools, Ints
from app.predictors.card import Grade
from app.predictors.model import Model

_BEST_FIRST: tuple[Grade, ...] = get_args(Grade)


class Situation(NamedTuple):
    """What the policy decides by. Unlike a full assessment, it is cheap enough to make for every hour of a replay."""

    time: float
    state: StateName
    signs: Signs
    child: bool
    deceased: bool
    comfort_care: bool
    incomplete: bool  # something that could not be read might change the picture
    feed_fault: bool  # part of the chart never arrived, or none of its vital signs can be used
    alerting_grade: Grade | None  # the best grade of the models over their thresholds; the policy decides if it counts


def situation_of(assessment: Assessment) -> Situation:
    """Return the situation that an assessment describes."""
    leading, admitted = leading_risk(assessment), assessment.admitted_at is not None
    vitals_unusable = assessment.vitals_age_hours is None and hides_vitals(assessment.doubts, admitted=admitted)
    return Situation(
        assessment.time.timestamp(),
        assessment.state,
        signs_of(assessment),
        assessment.child,
        assessment.deceased,
        assessment.comfort_care,
        bool(assessment.cannot_assess),
        assessment.read_failed or vitals_unusable,
        leading.grade if leading else None,
    )


def situations_at(batch: Batch, rows: Ints) -> list[Situation]:
    """Return, for each of these rows, what `situation_of` would make of its assessment."""

    def any_of(masks: list[Bools]) -> Bools:
        return np.logical_or.reduce([np.zeros(len(batch.grid), dtype=bool), *masks])

    flags = (
        batch.course.child,
        batch.deceased,
        batch.grid.running("comfort_care"),
        any_of(list(batch.doubts.values())),
        any_of([*batch.gaps.values(), batch.vitals_unusable]),
    )
    times, states = batch.grid.time[rows].tolist(), [STATES[state] for state in batch.state[rows].tolist()]
    signs, grades = signs_at(batch.course, rows), alerting_grades(batch, rows, batch.config.models.values())
    return list(map(Situation, times, states, signs, *(flag[rows].tolist() for flag in flags), grades))


def alerting_grades(batch: Batch, rows: Ints, models: Iterable[Model]) -> list[Grade | None]:
    """Return, for each of these rows, the best grade among the models that are over their thresholds."""
    grades = np.full(len(rows), None, dtype=object)
    for model in sorted(models, key=lambda model: _BEST_FIRST.index(model.card.grade), reverse=True):
        grades[batch.score(model).alert[rows]] = model.card.grade
    return list(grades)


def leading_risk(assessment: Assessment) -> Risk | None:
    """Return, of the models over their thresholds, the one with the best evidence and then the highest PPV."""
    alerting = [risk for risk in assessment.risks.values() if risk.alert]
    return min(alerting, key=lambda risk: (_BEST_FIRST.index(risk.grade), -(risk.ppv or 0)), default=None)


def signs_of(assessment: Assessment) -> Signs:
    """Return an assessment's signs, or as many as can be recovered if it was stored without any."""
    if assessment.signs:
        return assessment.signs
    lactate = assessment.values.get("lactate")
    steps = assessment.bundle.steps if assessment.bundle else ()
    overdue = {step.name for step in steps if step.status == "overdue"}
    return Signs(
        on_vasopressor=assessment.on_vasopressor,
        lactate=lactate.value if lactate and assessment.hypoperfusion else None,
        hours_since_lactate=lactate.age_hours if lactate else None,
        map=assessment.values["map"].value if "map" in assessment.values else None,
        antibiotic_given=bool(assessment.infection and assessment.infection.last_dose_at),
        antibiotics_overdue_hours=0 if "antibiotics" in overdue else None,
        vitals_age_hours=assessment.vitals_age_hours,
    )
