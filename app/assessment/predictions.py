"""The models' outputs at some rows, as an assessment's risks and time since infection."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

from msgspec.structs import replace

from app.assessment import evidence
from app.assessment.assessment import FirstSigns, Onset, Risk, Value
from app.assessment.batch import Batch
from app.assessment.evidence import hours_between
from app.chart.arrays import Ints
from app.chart.time import to_datetime
from app.clinical.sepsis3 import State
from app.evaluation import Estimate
from app.predictors.model import Model, Scored
from app.predictors.onset import KINDS, OnsetModel
from app.predictors.onset.estimation_points import estimation_points
from app.predictors.onset.first_signs import first_signs
from app.predictors.onset.model import adult

MOST_REASONS = 4


def abstaining(model: Model, reason: str | None) -> Risk:
    """Return a model's risk when it gives none."""
    return Risk(**_model_fields(model), abstained=reason)


def risks_at(batch: Batch, rows: Ints, model: Model, values: Sequence[dict[str, Value]]) -> list[Risk]:
    """Return a model's risk at each of these rows, given the values that each holds.

    A model that crashes on a patient abstains for that patient alone. It must not cost them an alert for shock.
    """
    model_fields = _model_fields(model)
    try:
        scored = batch.score_at(model, rows)
        return [_risk(scored, model_fields, row, held) for row, held in zip(rows.tolist(), values, strict=True)]
    except Exception as error:
        if len(rows) == 1:
            _log_failure(error)
            return [Risk(**model_fields, abstained=f"the model failed with {type(error).__name__}", failed=True)]
    each = zip(_one_by_one(batch, rows), values, strict=True)
    return [risks_at(alone, row, model, [held])[0] for (alone, row), held in each]


def _risk(scored: Scored, model_fields: dict[str, Any], row: int, values: dict[str, Value]) -> Risk:
    """Return one row's risk, with its PPV and its reasons if it alerts."""
    model = scored.model
    if math.isnan(probability := float(scored.probability[row])):
        return Risk(**model_fields, abstained=scored.abstention(row))
    risk = Risk(**model_fields, probability=probability, relative_risk=round(probability / model.card.base_rate, 2))
    if not scored.alert[row]:
        return risk
    ppv = scored.ppv(row)
    reasons = model.predictor.explain(scored.course, scored.features, row)
    measured = [replace(values[reason.concept], note=reason.text) for reason in reasons if reason.concept in values]
    return replace(
        risk,
        alert=True,
        alerting_hours=hours_between(scored.alerting_since[row], scored.course.grid.time[row]),
        ppv=ppv and round(ppv.value or 0, 3),
        ppv_interval=ppv and _interval(ppv),
        reasons=[value for value in measured if scored.course.child[row] or evidence.is_abnormal(value)][:MOST_REASONS],
        other_reasons=[text for concept, text in reasons[:MOST_REASONS] if text and concept not in values],
    )


def onsets_at(batch: Batch, rows: Ints) -> list[Onset]:
    """Return the live model's time since infection at each of these rows, with the patient's first signs."""
    each = zip(_onsets_or_failures(batch, rows, batch.config.onset), _first_signs(batch, rows), strict=True)
    return [replace(onset, first_signs=signs) for onset, signs in each]


def shadow_onsets_at(batch: Batch, rows: Ints) -> Sequence[Onset | None]:
    """Return the times since infection by the shadow model, if there is one."""
    model = batch.config.shadow_onset
    return _onsets_or_failures(batch, rows, model) if model else [None] * len(rows)


def _onsets_or_failures(batch: Batch, rows: Ints, model: OnsetModel | None) -> list[Onset]:
    if model is None:
        return [Onset()] * len(rows)
    try:
        return _onsets(batch, rows, model)
    except Exception as error:
        if len(rows) == 1:
            _log_failure(error)
            return [Onset(grade=model.card.grade, version=model.card.version, failed=True)]
    return [_onsets_or_failures(alone, row, model)[0] for alone, row in _one_by_one(batch, rows)]


def _log_failure(error: Exception) -> None:
    from app.logs import log_crash  # its library is slow to import, and most commands never log

    log_crash(error)


def _one_by_one(batch: Batch, rows: Ints) -> Iterator[tuple[Batch, Ints]]:
    """Yield each row's stay as a batch of its own, with the row's index in it, to find out whom a model fails on."""
    grid = batch.grid
    for row in rows.tolist():
        yield Batch([grid.stays[grid.stay[row]]], batch.config), grid.step[[row]]


def _model_fields(model: Model) -> dict[str, Any]:
    """Return the fields of a Risk that are the same for every patient."""
    card = model.card
    model_fields = {
        "title": model.title,
        "outcome": card.outcome,
        "horizon_hours": model.predictor.horizon,
        "grade": card.grade,
        "version": card.version,
        "threshold": card.threshold,
        "ppv_population": card.population,
    }
    if stated := model.ppv:
        model_fields |= {
            "ppv_basis": stated.basis,
            "ppv_outcome": stated.outcome,
            "ppv_alerts": stated.alerts,
            "overall_ppv": round(stated.overall.value or 0, 3),
            "overall_ppv_interval": _interval(stated.overall),
        }
    return model_fields


def _interval(ppv: Estimate) -> tuple[float, float]:
    return round(ppv.low or 0, 3), round(ppv.high or 0, 3)


def _onsets(batch: Batch, rows: Ints, model: OnsetModel) -> list[Onset]:
    return [
        Onset(
            hours=None if math.isnan(hours) else hours,
            interval=None if math.isnan(high) else (low, high),
            at=None if math.isnan(at) else to_datetime(at),
            kind=cast(Any, KINDS[kind]),
            basis=model.basis,
            grade=model.card.grade,
            version=model.card.version,
        )
        for hours, low, high, kind, at in zip(*(column.tolist() for column in batch.onsets(rows, model)), strict=True)
    ]


def _first_signs(batch: Batch, rows: Ints) -> list[FirstSigns | None]:
    """Return the first signs of each living adult with a suspected infection."""
    course = batch.course
    found: list[FirstSigns | None] = [None] * len(rows)
    if not (suspected := course.episodes.state[rows] > State.NO_SEPSIS).any():
        return found
    (places,) = (suspected & ~batch.deceased[rows] & adult(course)[rows]).nonzero()
    for point, members in estimation_points(course, rows[places]).items():
        if signs := first_signs(batch.grid, point):
            for place in places[members]:
                hours = hours_between(signs.time, batch.grid.time[rows[place]])
                found[place] = FirstSigns(
                    at=to_datetime(signs.time), hours=hours, signs=signs.names, on_arrival=signs.on_arrival
                )
    return found
