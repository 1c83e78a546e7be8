"""Evaluates a library on patients who are not in it, beside guesses that need no library."""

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
    """Evaluate the nearest neighbour's time as the paper does, and then what a clinician would have been shown."""
    truth_is_known = cases.known_times is not SUSPICION
    library, points = model.library, cases.hours.at_time_points
    queries, truth = points.queries_for(library), points.time_point
    matches = library.nearest(queries)
    constant = float(np.median(library.hours))
    best_in_hindsight = max(np.unique(truth), key=lambda guess: within_one_point(guess - truth, library.spacing).sum())
    guesses = {
        NEIGHBOUR: matches.hours,
        **{
            f"{NEIGHBOUR}, {length}-point": library.nearest(censored(queries, length)).hours
            for length in range(1, POINTS)
        },
        NULL: library.nearest(random_null(queries, model.card.seed)).hours,
        f"Constant guess: the library's median, {constant:g} h": constant,
        f"Constant guess: the most accurate in hindsight, {best_in_hindsight:g} h": best_in_hindsight,
    }
    bootstrap, matched = Bootstrap(points.patient), matches.points > 0
    moment = None
    if model.rule and cases.episodes:
        usual_lead = model.card.usual_lead_hours if truth_is_known else None
        moment = moment_figures(model.rule, library, cases.episodes, usual_lead)
    return OnsetEvaluation(
        data=data,
        simulated=cases.grade == "simulated",
        library_grade=model.card.grade,
        against=cases.known_times.name,
        patients=points.patients,
        unknown_patients=cases.unknown_patients,
        time_points=len(truth),
        spacing=library.spacing,
        accuracy={name: accuracy_of(bootstrap, guess - truth, library.spacing) for name, guess in guesses.items()},
        no_close_match=_mean(bootstrap, ~is_close(matches, model.tolerances.farthest), matched),
        shown=_hourly_figures(model, cases.hours.suspected) if truth_is_known and model.rule is None else None,
        moment=moment,
    )


def moment_figures(
    rule: LeadRule, library: Library, episodes: Sequence[KnownEpisode], usual_lead: float | None
) -> MomentFigures:
    """Evaluate a rule, weighting each estimate by the hours it is shown. With no usual lead, only its stability."""
    evidence = [episode.evidence_for(library) for episode in episodes]
    lead, low, high = np.array([rule.lead(clues, neighbour_votes(library, clues)) for clues in evidence]).T
    patient = np.array([episode.patient for episode in episodes])
    suspected_at = np.array([episode.suspected_at for episode in episodes])
    truth = np.array([episode.lead for episode in episodes])
    hours = np.array([episode.hours for episode in episodes])
    follows = np.array([episode.follows for episode in episodes])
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
    """Return a mask of the errors that are no larger than the library's spacing."""
    return np.abs(error) <= spacing


def random_null(queries: Trajectories, seed: int) -> Trajectories:
    """Return the paper's null: ratios to baseline from a log-normal about 1, in place of each charted value."""
    noise = np.random.default_rng(seed).standard_normal(queries.shape, dtype=np.float32)
    return np.where(np.isnan(queries), queries, noise)


def _hourly_figures(model: OnsetModel, hours: Hours) -> HourlyFigures | None:
    """Evaluate the answer that the paper's method gives in each hour of suspected infection."""
    if not hours.patients:
        return None
    library, truth = model.library, hours.since_infection
    answers = answer(
        library.nearest(hours.queries_for(library)), hours.since_suspicion, library.range_hours, model.tolerances
    )
    guesses = {"The estimate shown": answers.hours, "Time since suspicion": hours.since_suspicion}
    if (lead := model.card.usual_lead_hours) is not None:
        guesses[f"Time since suspicion plus the library's median lead, {lead:g} h"] = hours.since_suspicion + lead
    bootstrap, estimated = Bootstrap(hours.patient), answers.kind == ESTIMATE
    return HourlyFigures(
        patients=hours.patients,
        hours=len(truth),
        kinds={name: _mean(bootstrap, answers.kind == kind) for kind, name in enumerate(KINDS)},
        coverage=_mean(bootstrap, (answers.low <= truth) & (truth <= answers.high), estimated),
        width_hours=_mean(bootstrap, answers.high - answers.low, estimated),
        at_least_holds=_mean(bootstrap, answers.hours <= truth, answers.kind == AT_LEAST),
        accuracy={
            name: accuracy_of(bootstrap, guess - truth, library.spacing, estimated) for name, guess in guesses.items()
        },
    )


def accuracy_of(bootstrap: Bootstrap, error: Floats, spacing: int, among: Bools | bool = True) -> Accuracy:
    """Summarise errors. No guess at all is a miss, and has no error in hours."""
    return Accuracy(
        _mean(bootstrap, within_one_point(error, spacing), among),
        _mean(bootstrap, np.abs(error), among & ~np.isnan(error)),
    )


def _mean(bootstrap: Bootstrap, values: Floats | Bools, among: Bools | bool = True) -> Estimate:
    return bootstrap.ratio(np.where(among, values, 0), np.broadcast_to(among, values.shape))
