"""The promotion gate: decides whether a candidate may replace the current model, on patients that neither saw."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from app.chart.chart import Chart
from app.chart.stays import all_stays
from app.clinical.definitions import Sepsis3Definition
from app.errors import ModelError
from app.evaluation import Estimate, evaluate
from app.evaluation.promotion_criteria import (
    AUPRC_TOLERANCE,
    FEWEST_EVENTS,
    HIGHEST_SLOPE,
    LOWEST_SHARE_OF_SENSITIVITY,
    LOWEST_SLOPE,
)
from app.predictors.card import ModelCard, Span
from app.predictors.model import Model
from app.training.cohort import NoRowsError, build_rows
from app.training.rows import Rows

AUPRC, CALIBRATION = "AUPRC by hour", "Calibration slope"
FALSE_ALERTS, SENSITIVITY = "False alerts a patient-day", "Sensitivity by stay"


class Check(msgspec.Struct, frozen=True):
    """One requirement of the gate, with the candidate's figure."""

    name: str
    figure: Estimate
    requirement: str
    passed: bool
    judged: bool = True  # False where there were too few events to tell

    def __str__(self) -> str:
        if not self.judged:
            return f"{self.name}: too few events to tell. Not judged."
        figure = format(self.figure, ",.0f" if self.name == "Events" else ".4g")
        return f"{self.name}: {figure}; required: {self.requirement}. {'Passed' if self.passed else 'Failed'}."


class Verdict(msgspec.Struct, frozen=True):
    """The result of the gate's checks."""

    passed: bool
    checks: list[Check]
    patients: str  # who it was judged on, in words
    simulated: bool = False

    @property
    def judged_on(self) -> str:
        """Return the sentence that says whom the gate judged."""
        return f"Judged on {self.patients}.{' The patients are simulated.' if self.simulated else ''}"


def judge(candidate: Model, current: Model, charts: Iterable[Chart], definition: Sepsis3Definition) -> Verdict:
    """Judge a candidate on those of the patients who were first admitted after both models' training data ends."""
    if candidate.card.name != current.card.name:
        raise ModelError(f"A {candidate.card.name} model cannot take the place of a {current.card.name} model.")
    spans = [model.card.span for model in (candidate, current) if model.card.span]
    latest = max(spans, key=lambda span: span.last, default=None)
    left_out: Counter[str] = Counter()
    try:
        rows = build_rows(candidate.predictor, _unseen(charts, latest, left_out), definition, current)
    except NoRowsError:
        return Verdict(False, _too_few_events(0), _describe_patients(0, latest, left_out))
    checks, patients = _checks(candidate, rows), _describe_patients(rows.summary.stays, latest, left_out)
    return Verdict(all(check.passed for check in checks), checks, patients, rows.grade == "simulated")


def verdict_without_patients(why: str) -> Verdict:
    """Return a failed verdict, for when there are no charts to judge on."""
    return Verdict(False, _too_few_events(0), f"nobody: {why}")


def _checks(candidate: Model, rows: Rows) -> list[Check]:
    """Run the checks. Each uses the estimate and not its interval, and none can pass on too few events."""
    assert rows.current is not None
    if rows.summary.cases < FEWEST_EVENTS:
        return _too_few_events(rows.summary.cases)
    card, lead = candidate.card, candidate.predictor.lead
    performance = evaluate(rows.outcomes, rows.probability(candidate), card.threshold, probabilities=True, lead=lead)
    current_auprc = evaluate(rows.outcomes, rows.current, 1, probabilities=False, replicates=0).auprc_by_hour
    assert performance.calibration
    auprc, slope, alerts = (
        performance.auprc_by_hour,
        performance.calibration.slope,
        performance.alerting.false_alerts_per_day,
    )
    budget = Estimate(card.alert_budget or candidate.predictor.false_alert_budget)
    ranks_as_well = _value(auprc) >= _value(current_auprc) - AUPRC_TOLERANCE
    return [
        _events_check(rows.summary.cases),
        Check(AUPRC, auprc, f"no lower than the current model's {current_auprc:.4g}", ranks_as_well),
        Check(CALIBRATION, slope, f"{LOWEST_SLOPE} to {HIGHEST_SLOPE}", LOWEST_SLOPE <= _value(slope) <= HIGHEST_SLOPE),
        Check(FALSE_ALERTS, alerts, f"within its budget of {budget:.4g}", _value(alerts) <= _value(budget)),
        _sensitivity_check(performance.alerting.sensitivity, card),
    ]


def _sensitivity_check(sensitivity: Estimate, card: ModelCard) -> Check:
    """Fail a model that has gone quiet, which would keep its ranking and its slope, and be well within its budget."""
    counts = card.training_counts  # a card of format 1 or 2 has none
    in_training = counts.at(counts.threshold).right / counts.cases if counts and counts.cases else 0
    lowest = LOWEST_SHARE_OF_SENSITIVITY * in_training
    requirement = f"over {lowest:.4g}" + (f", since it was {in_training:.4g} in training" if in_training else "")
    return Check(SENSITIVITY, sensitivity, requirement, _value(sensitivity) > lowest)


def _unseen(charts: Iterable[Chart], training_span: Span | None, left_out: Counter[str]) -> Iterator[Chart]:
    """Yield the patients who are new to both models. Models keep no identifiers, so dates are the only proof."""
    for chart in charts:
        if chart.patient.origin == "public":
            left_out["public data has no real dates"] += 1
        elif training_span and any(stay.admitted < training_span.end for stay in all_stays(chart)):
            left_out["one of the two models may have learned from them"] += 1
        else:
            yield chart


def _describe_patients(stays: int, training_span: Span | None, left_out: Counter[str]) -> str:
    judged = {0: "no stays", 1: "1 stay"}.get(stays, f"{stays:,} stays")
    others = (
        f"{count:,} other {'patient was' if count == 1 else 'patients were'} left out, since {why}"
        for why, count in left_out.items()
    )
    return "; ".join(
        [f"{judged} of patients first admitted after {training_span.last}" if training_span else judged, *others]
    )


def _events_check(events: int) -> Check:
    return Check("Events", Estimate(events), f"at least {FEWEST_EVENTS}", events >= FEWEST_EVENTS)


def _too_few_events(events: int) -> list[Check]:
    needs = f"at least {FEWEST_EVENTS} events"
    names = (AUPRC, CALIBRATION, FALSE_ALERTS, SENSITIVITY)
    unjudged = [Check(name, Estimate(), needs, passed=False, judged=False) for name in names]
    return [_events_check(events), *unjudged]


def _value(figure: Estimate) -> float:
    """Return the figure's value, or NaN, which fails every comparison."""
    return np.nan if figure.value is None else figure.value
