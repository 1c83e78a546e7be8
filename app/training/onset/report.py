"""The card of a library, and an evaluation of it."""

from collections.abc import Mapping

from app.predictors.onset.card import Accuracy, OnsetEvaluation, Shown
from app.predictors.onset.model import OnsetModel
from app.terminology.catalog import MEASUREMENTS
from app.training.attributes import Particulars, source_attributes
from app.training.document import Block, Section, Table, markdown

METHOD = (
    "One nearest neighbour. The last 1 to 4 time points of the patient's vital signs and their last lab values, as "
    "ratios to an estimated baseline, are matched against cases whose time of infection is known. The nearest case's "
    "time is the estimate, and it is never less than the charted time since suspicion. It is no risk and raises no "
    "card. For adults with a suspected infection."
)


def model_card(model: OnsetModel) -> str:
    return markdown(card_of(model)) + "\n"


def evaluation_report(it: OnsetEvaluation) -> str:
    return markdown(*_performance(it), level=2)


def accuracy_table(accuracy: Mapping[str, Accuracy], spacing: int) -> str:
    return markdown(_accuracy(accuracy, spacing))


def card_of(model: OnsetModel) -> Section:
    card, library = model.card, model.library
    assert card.evaluation
    search: list[Block] = [
        "Accuracy within one time point, leaving one subject out, on a sample of the library's own time points. The "
        "winners are picked by these same figures, which flatters them. A lab is one value at any length, and a "
        "patient who lacks it is a miss.",
        Table(
            [
                {"Biomarkers": name, **{f"Up to {n}-point": f"{it:.0%}" for n, it in enumerate(accuracy, 1)}}
                for name, accuracy in card.search.items()
            ]
        ),
    ]
    particulars = Particulars(
        title="Time since infection",
        method=METHOD,
        output="An estimate of the hours since infection, with an interval set to cover at least "
        f"{card.options['coverage']:.0%} of leave-one-subject-out errors",
        use="To add context to a card raised for another reason, for adults with a suspected infection",
        inputs=[MEASUREMENTS[concept].label for concept in library.concepts],
        training={
            "Library": f"{card.data}: {len(library.hours):,} sub-trajectories of {card.patients:,} patients, every "
            f"{library.spacing} h up to {library.reach} h after infection. It holds values, and no ids or dates"
        },
        performance=[
            *_performance(card.evaluation),
            Section(f"Biomarker search{_mark(card.grade == 'simulated')}", search),
        ],
        fairness="Its accuracy has not been measured by group.",
        promotion="The promotion gate is for risks, and does not judge a library.",
    )
    return source_attributes(card, particulars)


def _performance(it: OnsetEvaluation) -> list[Section]:
    unknown = f" Listed patients not in the source: {it.unknown_patients:,}." if it.unknown_patients else ""
    own_time: list[Block] = [
        f"On {it.data}: {it.time_points:,} time points of {it.patients:,} adults, judged against {it.against}, "
        f"with no floor at the time since suspicion.{unknown} The library's grade is `{it.library_grade}`. "
        "Intervals are 95%, bootstrapped by patient.",
        _accuracy(it.accuracy, it.spacing),
        f"Distant matches count here too. They would be withheld as no close match at {it.no_close_match:.1%} of "
        "time points.",
    ]
    sections = [Section(f"The neighbour's own time{_mark(it.simulated)}", own_time)]
    if it.shown:
        sections.append(Section(f"As shown to a clinician{_mark(it.simulated)}", _shown(it.shown, it.spacing)))
    return sections


def _shown(it: Shown, spacing: int) -> list[Block]:
    figures = {
        **{f"Hours answered `{kind}`": f"{share:.1%}" for kind, share in it.kinds.items()},
        "Intervals that hold the true time": f"{it.coverage:.1%}",
        "Mean width of the interval, h": f"{it.width_hours:.1f}",
        '"At least" is true': f"{it.at_least_holds:.1%}",
    }
    return [
        f"The {it.hours:,} hours of {it.patients:,} of those patients from suspicion until the time since it passes "
        "the library's range. The second table is of the hours answered `estimate`.",
        Table([{"Figure": name, "Value": figure} for name, figure in figures.items()]),
        _accuracy(it.accuracy, spacing),
    ]


def _accuracy(accuracy: Mapping[str, Accuracy], spacing: int) -> Table:
    return Table(
        [
            {
                "Guess": name,
                f"Within one time point ({spacing} h)": f"{it.within_one_point:.1%}",
                "Mean error, h": f"{it.mean_error_hours:.1f}",
            }
            for name, it in accuracy.items()
        ]
    )


def _mark(simulated: bool) -> str:
    return " (simulated)" if simulated else ""
