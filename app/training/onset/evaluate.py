"""A library judged on patients who are not in it, beside guesses that need no library."""

from collections.abc import Sequence

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.time import HOUR
from app.evaluation import Bootstrap, Estimate
from app.evaluation.names import NEIGHBOUR, NULL
from app.predictors.onset.answers import AT_LEAST, ESTIMATE, KINDS, answer, is_close
from app.predictors.onset.card import Accuracy, HourlyFigures, MomentAccuracy, MomentFigures, OnsetEvaluation
from app.predictors.onset.lead import LeadRule, neighbour_votes
from app.predictors.onset.library import Library
from app.predictors.onset.model import OnsetModel
from app.predictors.onset.trajectories import POINTS, Trajectories, censored
from app.training.onset.cases import SUSPICION, Cases, Hours, KnownEpisode

LARGE_MOVE = 4 * HOUR


def evaluate(model: OnsetModel, cases: Cases, data: str) -> OnsetEvaluation:
    """Judge the neighbour's own time as the paper does, and then what a clinician would have been shown."""
    known = cases.against is not SUSPICION
    library, points = model.library, cases.hours.at_time_points
    queries, truth = points.queries_for(library), points.time_point
    matches = library.nearest(queries)
    constant = float(np.median(library.hours))
    luckiest = max(np.unique(truth), key=lambda guess: within_one_point(guess - truth, library.spacing).sum())
    guesses = {
        NEIGHBOUR: matches.hours,
        **{f"{NEIGHBOUR}, {it}-point": library.nearest(censored(queries, it)).hours for it in range(1, POINTS)},
        NULL: library.nearest(random_null(queries, model.card.seed)).hours,
        f"Constant guess: the library's median, {constant:g} h": constant,
        f"Constant guess: the most accurate in hindsight, {luckiest:g} h": luckiest,
    }
    bootstrap, matched = Bootstrap(points.patient), matches.points > 0
    return OnsetEvaluation(
        data=data,
        simulated=cases.grade == "simulated",
        library_grade=model.card.grade,
        against=cases.against.name,
        patients=points.patients,
        unknown_patients=cases.unknown_patients,
        time_points=len(truth),
        spacing=library.spacing,
        accuracy={name: accuracy_of(bootstrap, guess - truth, library.spacing) for name, guess in guesses.items()},
        no_close_match=_mean(bootstrap, ~is_close(matches, model.tolerances.farthest), matched),
        shown=_shown(model, cases.hours.suspected) if known and model.rule is None else None,
        moment=moment_figures(model.rule, library, cases.episodes, model.card.usual_lead_hours if known else None)
        if model.rule and cases.episodes
        else None,
    )


def moment_figures(
    rule: LeadRule, library: Library, episodes: Sequence[KnownEpisode], usual_lead: float | None
) -> MomentFigures:
    """Judge a rule by the hour. Without a usual lead to compare with, only its steadiness is judged."""
    evidence = [episode.evidence_for(library) for episode in episodes]
    lead, low, high = np.array([rule.lead(each, neighbour_votes(library, each)) for each in evidence]).T
    patient, suspected_at, truth, hours, follows = map(np.array, zip(*(each[:5] for each in episodes), strict=True))
    bootstrap, accuracy = Bootstrap(patient), None
    if usual_lead is not None:
        error, fixed_error = hours * np.abs(lead - truth), hours * np.abs(usual_lead - truth)
        accuracy = MomentAccuracy(
            mean_error_hours=bootstrap.ratio(error, hours),
            fixed_lead_error_hours=bootstrap.ratio(fixed_error, hours),
            error_saved=bootstrap.ratio(fixed_error - error, fixed_error),
            coverage=bootstrap.ratio(np.where((low <= truth) & (truth <= high), hours, 0), hours),
            width_hours=bootstrap.ratio(hours * (high - low), hours),
        )
    moved = follows & (np.abs(np.diff(suspected_at - lead * HOUR, prepend=0)) > LARGE_MOVE)
    return MomentFigures(len(set(patient)), int(hours.sum()), bootstrap.ratio(moved, hours), accuracy)


def within_one_point(error: Floats, spacing: int) -> Bools:
    """Return the errors that are no larger than the library's spacing."""
    return np.abs(error) <= spacing


def random_null(queries: Trajectories, seed: int) -> Trajectories:
    """Return the paper's null: ratios to baseline from a log-normal about 1, in place of each charted value."""
    noise = np.random.default_rng(seed).standard_normal(queries.shape, dtype=np.float32)
    return np.where(np.isnan(queries), queries, noise)


def _shown(model: OnsetModel, hours: Hours) -> HourlyFigures | None:
    if not hours.patients:
        return None
    library, truth = model.library, hours.since_infection
    said = answer(
        library.nearest(hours.queries_for(library)), hours.since_suspicion, library.range_hours, model.tolerances
    )
    guesses = {"The estimate shown": said.hours, "Time since suspicion": hours.since_suspicion}
    if (lead := model.card.usual_lead_hours) is not None:
        guesses[f"Time since suspicion plus the library's median lead, {lead:g} h"] = hours.since_suspicion + lead
    bootstrap, estimated = Bootstrap(hours.patient), said.kind == ESTIMATE
    return HourlyFigures(
        patients=hours.patients,
        hours=len(truth),
        kinds={name: _mean(bootstrap, said.kind == kind) for kind, name in enumerate(KINDS)},
        coverage=_mean(bootstrap, (said.low <= truth) & (truth <= said.high), estimated),
        width_hours=_mean(bootstrap, said.high - said.low, estimated),
        at_least_holds=_mean(bootstrap, said.hours <= truth, said.kind == AT_LEAST),
        accuracy={name: accuracy_of(bootstrap, it - truth, library.spacing, estimated) for name, it in guesses.items()},
    )


def accuracy_of(bootstrap: Bootstrap, error: Floats, spacing: int, among: Bools | bool = True) -> Accuracy:
    """Summarise errors. No guess at all is a miss, and has no error in hours."""
    return Accuracy(
        _mean(bootstrap, within_one_point(error, spacing), among),
        _mean(bootstrap, np.abs(error), among & ~np.isnan(error)),
    )


def _mean(bootstrap: Bootstrap, values: Floats | Bools, among: Bools | bool = True) -> Estimate:
    return bootstrap.ratio(np.where(among, values, 0), np.broadcast_to(among, values.shape))
