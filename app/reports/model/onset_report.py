"""The report of the model that estimates the time since infection. It has no risk, threshold or alerts to show."""

from pathlib import Path

from app.evaluation import Estimate
from app.evaluation.names import NEIGHBOUR
from app.predictors.onset.card import OnsetEvaluation
from app.predictors.onset.model import OnsetModel
from app.reports.document import Bars, Headline, KeyPoint, Section
from app.reports.model.onset_card import card_of, performance_summary
from app.reports.model.outline import which_patients, write_report

MOST_BIOMARKERS = 10


def write_onset_report(folder: Path, model: OnsetModel) -> None:
    """Write the library's report.html."""
    card, evaluation = model.card, model.card.evaluation
    assert evaluation
    ours, close = evaluation.accuracy[NEIGHBOUR], f"within {evaluation.spacing} h of the true time"
    guesses = {name: accuracy.within_one_point for name, accuracy in evaluation.accuracy.items()}
    best_blind = max(share.high or 0 for name, share in guesses.items() if not name.startswith(NEIGHBOUR))
    ahead = (ours.within_one_point.low or 0) > best_blind
    searched = {name: max(shares, key=lambda share: share.value or 0) for name, shares in card.search.items()}
    best = dict(sorted(searched.items(), key=lambda item: -(item[1].value or 0))[:MOST_BIOMARKERS])
    questions = [
        which_patients(card),
        Section("Does one neighbour beat a guess?", [Bars(f"Share {close}", guesses, ".0%")]),
        Section(
            "What drives it?",
            [
                "The best biomarkers among the library's own patients, each left out in turn. They were picked by "
                "these same figures, which flatters them.",
                Bars(f"Share {close}", best, ".0%"),
            ],
        ),
    ]
    write_report(
        folder,
        card,
        title=model.title,
        purpose="Estimates how long ago a suspected infection began, from cases whose time is known.",
        judged_on=f"{evaluation.data}: {evaluation.time_points:,} time points of {evaluation.patients:,} adults, "
        f"against {evaluation.against}",
        headlines=_headlines(evaluation, close),
        findings=[
            KeyPoint(performance_summary(model), concern=model.basis == "fixed-lead"),
            KeyPoint(f"One neighbour alone is {'' if ahead else 'not '}clearly better than a blind guess.", not ahead),
            KeyPoint("It predicts no risk and raises no alert, so it has no ROC curve, calibration or PPV."),
        ],
        questions=questions,
        appendix=card_of(model),
    )


def _headlines(evaluation: OnsetEvaluation, close: str) -> list[Headline]:
    """Return the accuracy of the moment shown or, for the paper's method, that of the nearest neighbour."""
    if evaluation.moment and evaluation.moment.accuracy:
        moment = evaluation.moment.accuracy
        return [
            Headline(moment.mean_error_hours, ".1f", "is the mean error of the moment shown", " h"),
            Headline(moment.fixed_lead_error_hours, ".1f", "is that of suspicion plus a fixed lead", " h"),
            *_interval_headlines(moment.coverage, moment.width_hours),
        ]
    neighbour, hourly = evaluation.accuracy[NEIGHBOUR], evaluation.shown
    return [
        Headline(neighbour.within_one_point, ".0%", f"of matches are {close}"),
        Headline(neighbour.mean_error_hours, ".1f", "is a match's mean error", " h"),
        *(_interval_headlines(hourly.coverage, hourly.width_hours) if hourly else []),
    ]


def _interval_headlines(coverage: Estimate, width_hours: Estimate) -> list[Headline]:
    return [
        Headline(coverage, ".0%", "of the intervals shown hold the true time"),
        Headline(width_hours, ".0f", "is their mean width", " h"),
    ]
