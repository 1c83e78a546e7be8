"""The card of the model that estimates the time since infection."""

from collections.abc import Mapping

from app.evaluation import Estimate
from app.evaluation.names import NEIGHBOUR, NULL
from app.predictors.onset.card import Accuracy, Basis, HourlyFigures, MomentFigures, OnsetEvaluation
from app.predictors.onset.evidence import SEVERITY, STEADY_SD
from app.predictors.onset.model import OnsetModel
from app.reports.document import Block, ReportTable, Section
from app.reports.model.source_attributes import CardContent, source_attributes
from app.terminology.catalog import MEASUREMENTS

DESCRIPTIONS: dict[Basis, str] = {
    "combined": "The moment of onset is estimated when an infection is first suspected, and once more 12 hours later. "
    "Each hour of the four days before suspicion gets a probability, from the nearest neighbours of the patient's "
    "early course among cases whose time is known, from when their own signs left their baseline, and from how long "
    "such cases took to be suspected.",
    "fixed-lead": "The moment of onset is the time of suspicion less this library's usual lead, for every patient. "
    "Weighing each patient's own evidence did not clearly beat that rule on the patients set aside.",
    "paper": "One nearest neighbour. The last 1 to 4 time points of the patient's vital signs and their last lab "
    "values, as ratios to an estimated baseline, are matched against cases whose time of infection is known. The "
    "nearest case's time is the estimate, and it is never less than the charted time since suspicion.",
}


def performance_summary(model: OnsetModel) -> str:
    """Say in a sentence how the model did on the patients set aside."""
    card = model.card
    assert card.evaluation
    if model.basis == "paper":
        ours, null = (card.evaluation.accuracy[name].within_one_point for name in (NEIGHBOUR, NULL))
        return f"Within one time point on the patients set aside: {ours:.0%}; the random null: {null:.0%}."
    rule = f"suspicion plus a fixed lead of {card.usual_lead_hours:g} h"
    saved = f"On the patients set aside, combining the evidence saves {card.error_saved or Estimate():.0%} of the error"
    if model.basis == "combined":
        return f"{saved} of {rule}."
    return f"{saved} of {rule}. The training patients showed no clear gain, so this model falls back on that rule."


def card_of(model: OnsetModel) -> Section:
    """Return the model card as a section of a document."""
    card, library = model.card, model.library
    assert card.evaluation
    search: list[Block] = [
        "Accuracy within one time point, leaving one subject out, on a sample of the library's own time points. The "
        "winners are picked by these same figures, which flatters them. A lab is one value at any length, and a "
        "patient who lacks it is a miss.",
        ReportTable(
            [
                {
                    "Biomarkers": name,
                    **{f"Up to {length}-point": f"{share:.0%}" for length, share in enumerate(accuracy, 1)},
                }
                for name, accuracy in card.search.items()
            ]
        ),
    ]
    inputs = dict.fromkeys([*library.concepts, *((*STEADY_SD, *SEVERITY) if model.basis == "combined" else ())])
    content = CardContent(
        title=model.title,
        method=f"{DESCRIPTIONS[model.basis]} It is no risk and raises no card. For adults with a suspected infection.",
        output="An estimate of the hours since infection, with an interval set to hold the true time for "
        f"{card.options['coverage']:.0%} of patients",
        use="To add context to a card raised for another reason, for adults with a suspected infection",
        inputs=[MEASUREMENTS[concept].label for concept in inputs],
        training={
            "Library": f"{card.data}: {len(library.hours):,} sub-trajectories from among {card.patients:,} patients, "
            f"every {library.spacing} h up to {library.range_hours} h after infection. "
            "It holds values, and no ids or dates"
        },
        performance=[
            performance_summary(model),
            *performance_sections(card.evaluation),
            Section(f"Biomarker search{_simulated_suffix(card.grade == 'simulated')}", search),
        ],
        fairness="Its accuracy has not been measured by group.",
        promotion="The promotion gate is for risks, and does not judge a library.",
    )
    return source_attributes(card, content)


def performance_sections(evaluation: OnsetEvaluation) -> list[Section]:
    """Return the sections with every figure of an evaluation."""
    unknown = (
        f" Listed patients not in the source: {evaluation.unknown_patients:,}." if evaluation.unknown_patients else ""
    )
    own_time: list[Block] = [
        f"On {evaluation.data}: {evaluation.time_points:,} time points of {evaluation.patients:,} adults, judged "
        f"against {evaluation.against}, with no floor at the time since suspicion.{unknown} The library's grade is "
        f"`{evaluation.library_grade}`. Intervals are 95%, bootstrapped by patient.",
        accuracy_table(evaluation.accuracy, evaluation.spacing),
        "Distant matches count here too. They would be withheld as no close match at "
        f"{evaluation.no_close_match:.1%} of time points.",
    ]
    suffix = _simulated_suffix(evaluation.simulated)
    sections = [Section(f"The neighbour's own time{suffix}", own_time)]
    if evaluation.shown:
        sections.append(
            Section(f"As shown to a clinician{suffix}", _hourly_blocks(evaluation.shown, evaluation.spacing))
        )
    if evaluation.moment:
        sections.insert(
            0, Section(f"As shown to a clinician{suffix}", _moment_blocks(evaluation.moment, evaluation.data))
        )
    return sections


def _moment_blocks(moment: MomentFigures, data: str) -> list[Block]:
    figures = {"Hours in which the moment moves by over 4 h": f"{moment.moved:.2%}"}
    if accuracy := moment.accuracy:
        figures |= {
            "Mean error, h": f"{accuracy.mean_error_hours:.1f}",
            "Mean error of suspicion plus a fixed lead, h": f"{accuracy.fixed_lead_error_hours:.1f}",
            "Share of that error saved": f"{accuracy.error_saved:.0%}",
            "Intervals that hold the true time": f"{accuracy.coverage:.1%}",
            "Mean width of the interval, h": f"{accuracy.width_hours:.1f}",
        }
    return [
        f"On {data}: the {moment.hours:,} hours of suspected infection of {moment.patients:,} adults. Each has an "
        "estimate. Intervals are 95%, bootstrapped by patient.",
        ReportTable([{"Figure": name, "Value": figure} for name, figure in figures.items()]),
    ]


def _hourly_blocks(shown: HourlyFigures, spacing: int) -> list[Block]:
    figures = {
        **{f"Hours answered `{kind}`": f"{share:.1%}" for kind, share in shown.kinds.items()},
        "Intervals that hold the true time": f"{shown.coverage:.1%}",
        "Mean width of the interval, h": f"{shown.width_hours:.1f}",
        '"At least" is true': f"{shown.at_least_holds:.1%}",
    }
    return [
        f"The {shown.hours:,} hours of {shown.patients:,} of those patients from suspicion until the time since it "
        "passes the library's range. The second table is of the hours answered `estimate`.",
        ReportTable([{"Figure": name, "Value": figure} for name, figure in figures.items()]),
        accuracy_table(shown.accuracy, spacing),
    ]


def accuracy_table(accuracy: Mapping[str, Accuracy], spacing: int) -> ReportTable:
    """Return a table with a row for each way of estimating the time."""
    return ReportTable(
        [
            {
                "Guess": name,
                f"Within one time point ({spacing} h)": f"{figures.within_one_point:.1%}",
                "Mean error, h": f"{figures.mean_error_hours:.1f}",
            }
            for name, figures in accuracy.items()
        ]
    )


def _simulated_suffix(simulated: bool) -> str:
    return " (simulated)" if simulated else ""
