"""What a committee should notice about a risk model, in words that follow from its figures."""

from collections.abc import Iterator, Mapping

from app.evaluation import Bootstrap, Estimate, Outcomes, Ranking
from app.evaluation.bootstrap import with_interval
from app.evaluation.names import CLOCK
from app.evaluation.promotion_criteria import AUPRC_TOLERANCE, FEWEST_EVENTS, HIGHEST_SLOPE, LOWEST_SLOPE
from app.predictors.card import Evaluation, ModelCard
from app.reports.document import KeyPoint
from app.reports.model.curves import PlottedScore

THIS_MODEL, CURRENT_MODEL = "This model", "Current model"
IN_WORDS = {CURRENT_MODEL: "the current model", CLOCK: "a rule that knows only the length of stay"}


def findings(
    card: ModelCard,
    evaluation: Evaluation,
    outcomes: Outcomes,
    scores: Mapping[str, PlottedScore],
    current: ModelCard | None,
) -> Iterator[KeyPoint]:
    """Yield the findings for the first page."""
    if evaluation.cohort.cases < FEWEST_EVENTS:
        yield KeyPoint(
            f"Fewer than {FEWEST_EVENTS} of the patients set aside had the outcome, so every figure is uncertain. "
            "Go by the intervals.",
            concern=True,
        )
    auroc = evaluation.model.auroc_by_hour
    if (auroc.low or 0) <= 0.5:
        yield KeyPoint(
            f"It is not clearly better than chance: its AUROC is {auroc:.2f}, and chance is 0.5.", concern=True
        )
    yield _comparisons(outcomes, scores)
    if CURRENT_MODEL not in scores:
        yield KeyPoint("No current model could score these patients, so none is shown beside it.", concern=True)
    elif current and _may_have_seen(current, card):
        harm = "the figures of this one, which is adapted from it, are unsound" if card.parent else "it is flattered"
        yield KeyPoint(f"The current model may have learned from these very patients. If so, {harm}.", concern=True)
    if fit := evaluation.model.calibration:
        good = LOWEST_SLOPE <= (fit.slope.value or 0) <= HIGHEST_SLOPE
        yield KeyPoint(
            f"Its calibration slope, 1 when stated risks match real ones, is {fit.slope:.2f}: "
            f"{'inside' if good else 'outside'} the {LOWEST_SLOPE} to {HIGHEST_SLOPE} that promotion requires.",
            concern=not good,
        )
    yield from _targets(card, evaluation)


def _comparisons(outcomes: Outcomes, scores: Mapping[str, PlottedScore]) -> KeyPoint:
    better, same, worse = [], [], []
    for name, score in scores.items():
        if name == THIS_MODEL:
            continue
        gain, description = _auprc_gain(outcomes, scores[THIS_MODEL], score), IN_WORDS.get(name, name)
        if (gain.low or 0) > AUPRC_TOLERANCE:
            better.append(description)
        elif (gain.high or 0) < -AUPRC_TOLERANCE:
            worse.append(description)
        else:
            same.append(description)
    relations = {"better than": better, "not clearly different from": same, "worse than": worse}
    text = "; ".join(f"{relation} {_join_with_and(names)}" for relation, names in relations.items() if names)
    return KeyPoint(f"At picking out the hours near onset (AUPRC), it is {text}.", concern=bool(worse))


def _join_with_and(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _auprc_gain(outcomes: Outcomes, ours: PlottedScore, theirs: PlottedScore) -> Estimate:
    bootstrap = Bootstrap(outcomes.patient)
    new, old = (Ranking(outcomes.positive, score.values).resampled(bootstrap).auprc for score in (ours, theirs))
    return with_interval(new - old)


def _may_have_seen(current: ModelCard, card: ModelCard) -> bool:
    """Return True if the current model may have been trained on the patients held out from this one."""
    if card.parent and card.parent.span:
        return False  # its patients were left out
    if current.span and card.span:
        return card.span.first <= current.span.last and (card.split == "patient" or card.span.last < current.span.last)
    return card.grade != "site" and (current.grade == "simulated") == (card.grade == "simulated")


def _targets(card: ModelCard, evaluation: Evaluation) -> Iterator[KeyPoint]:
    rule, alerting, bound = card.threshold_rule, evaluation.model.alerting, evaluation.ppv_bound
    if rule and rule.kind == "budget":
        rate = alerting.false_alerts_per_day
        over = (rate.value or 0) > rule.target
        side = "over" if over else "within"
        yield KeyPoint(
            f"It raises {rate:.2f} false alerts a patient-day, {side} the budget of {rule.target:g}.", concern=over
        )
    if rule and rule.kind == "sensitivity":
        short = (alerting.sensitivity.value or 0) < rule.target
        yield KeyPoint(
            f"A sensitivity of {rule.target:.0%} was asked for, and it has {alerting.sensitivity:.0%}.", concern=short
        )
    if bound is None:
        yield KeyPoint("It flagged none of the patients set aside, so its PPV is unknown.", concern=True)
        return
    proven = f"With 95% confidence, at least {int(bound * 100)}% of the stays it flags go on to {card.outcome}."
    if rule and rule.kind == "ppv" and bound < rule.target:
        yield KeyPoint(f"{proven} The {rule.target:.0%} asked for is not proven.", concern=True)
    else:
        yield KeyPoint(proven)
