"""Chooses between training a new model and adapting the current one, and checks that there is enough to learn from.

The numbers of events at which each choice is best come from benchmarks/adaptation.py.
"""

from collections.abc import Sequence

import numpy as np

from app.chart.arrays import Bools
from app.errors import ModelError
from app.evaluation import Ranking
from app.predictors.base import Predictor
from app.predictors.card import Adaptation, Cohort, CohortStep, Grade
from app.predictors.model import Model
from app.training.plan import Plan
from app.training.rows import Rows, weakest

CONTINUE_FROM = 50  # continuing made no clear gain with 32 events, and did with 60
NEW_FROM = 300  # with 288, starting anew had caught up with continuing
NEW_FROM_WITHOUT_CONTINUING = 200  # it tied with recalibrating at 60, and was well ahead at 288
FEWEST_EVENTS: dict[Adaptation, int] = {"recalibrate": 10, "continue": 40, "new": 40}


class AdaptationError(ModelError):
    """The chosen adaptation is not possible. `instead` lists those that could work."""

    def __init__(self, cause: str, instead: Sequence[Adaptation] = ()) -> None:
        super().__init__(f"{cause} Use --adapt {' or '.join(instead)}." if instead else cause)
        self.cause, self.instead = cause, instead


def choose_adaptation(
    plan: Plan, predictor: Predictor, current: Model | None, rows: Rows, training: Bools
) -> tuple[Adaptation, str]:
    """Return the adaptation to use, and a sentence on which is recommended for these training rows."""
    if plan.adapt is None and rows.stay_log.origins != {"site"}:
        return "new", ""
    require_possible(plan, predictor, current, rows)
    reason = _why_start_anew(predictor, current, rows, training)
    events = rows.outcomes.count_stays(training & rows.outcomes.case)
    best = "new" if reason else recommended_adaptation(events, predictor.can_continue)
    advice = f"Recommended: {best}, since {reason or f'there are {events:,} events to learn from'}."
    return best if plan.adapt is None or plan.adapt == "auto" else plan.adapt, advice


def require_possible(plan: Plan, predictor: Predictor, current: Model | None, rows: Rows | None = None) -> None:
    """Raise AdaptationError if the plan cannot work. Without `rows`, check what is known before reading them."""
    if plan.adapt == "continue" and not predictor.can_continue:
        raise AdaptationError(f"The {predictor.name} method cannot continue training.", ["recalibrate", "new"])
    if plan.adapt in ("recalibrate", "continue") and (obstacle := _obstacle(predictor, current, rows)):
        raise AdaptationError(f"It is not possible to {plan.adapt}: {obstacle}.", ["new"])


def recommended_adaptation(events: int, can_continue: bool) -> Adaptation:
    """Return the adaptation that suits this many events."""
    if events >= (NEW_FROM if can_continue else NEW_FROM_WITHOUT_CONTINUING):
        return "new"
    return "continue" if can_continue and events >= CONTINUE_FROM else "recalibrate"


def _why_start_anew(predictor: Predictor, current: Model | None, rows: Rows, training: Bools) -> str | None:
    """Return why adapting the current model is impossible or unwise, or None if it is neither."""
    if current and current.card.grade == "simulated" and rows.grade != "simulated":
        return "a model adapted from a simulated one stays unvalidated"
    if obstacle := _obstacle(predictor, current, rows):
        return obstacle
    if rows.current is not None and Ranking(rows.outcomes.positive, rows.current).auroc(training.astype(float)) <= 0.5:
        return "the current model does no better than chance on these patients"
    return None


def _obstacle(predictor: Predictor, current: Model | None, rows: Rows | None) -> str | None:
    """Return why the current model cannot be adapted, or None if it can."""
    if current is None:
        return "there is no model to start from"
    if not current.predictor.reads_as(predictor):
        return "the model to start from has other options"
    if rows and rows.current is not None and np.isnan(rows.current).all():
        return "the model to start from cannot score these patients"
    return None


def adapted_grade(data: Grade, parent: Grade) -> Grade:
    """Return an adapted model's grade. Local data makes it `site`, unless the parent was simulated."""
    return "site" if data == "site" and parent != "simulated" else weakest([data, parent])


def require_events(
    adaptation: Adaptation, cohort: Cohort, outcome: str, cohort_table: Sequence[CohortStep], events_if_new: int
) -> None:
    """Raise AdaptationError if there is too little to learn from, saying who was left out and what would work instead.

    `events_if_new` is `minority_stays` of the patients that a new model could learn from.
    """
    needed, controls = FEWEST_EVENTS[adaptation], cohort.stays - cohort.cases
    minority = min(cohort.cases, controls)
    if minority >= needed:
        return
    sentences = [
        f"Training needs at least {needed} stays that go on to {outcome} and as many that do not, after a fifth is set "
        f"aside. Of this source's {cohort_table[0].stays:,} stays, that leaves {cohort.cases} and {controls}."
    ]
    if left_out := [f"{step.text} ({step.stays:,})" for step in cohort_table if step.left_out]:
        sentences.append(f"Left out: {'; '.join(left_out)}.")
    parent_saw_some = adaptation != "new" and events_if_new > minority
    if minority and not parent_saw_some:
        sentences.append(f"At this rate that takes about {needed / minority:.1f} times as many patients.")
    if minority >= FEWEST_EVENTS["recalibrate"]:
        sentences.append(f"To recalibrate needs only {FEWEST_EVENTS['recalibrate']}.")
        raise AdaptationError(" ".join(sentences), ["recalibrate"])
    if parent_saw_some:
        sentences.append(
            "A model that is adapted learns only from patients admitted after its own training data ends. A new one "
            f"may learn from all: it needs {FEWEST_EVENTS['new']} of each, and would have {events_if_new}."
        )
    if adaptation != "new" and events_if_new >= FEWEST_EVENTS["new"]:
        raise AdaptationError(" ".join(sentences), ["new"])
    raise AdaptationError(" ".join([*sentences, "Train again when there are more patients."]))


def minority_stays(rows: Rows, chosen: Bools) -> int:
    """Return how many of the chosen stays have the outcome, or how many do not, whichever is fewer."""
    cases = rows.outcomes.count_stays(chosen & rows.outcomes.case)
    return min(cases, rows.outcomes.count_stays(chosen) - cases)
