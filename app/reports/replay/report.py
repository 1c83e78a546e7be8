"""The replay report, as a document."""

import shlex
from collections.abc import Iterable

from app.evaluation import wilson
from app.plural import plural
from app.predictors.ppv import FEWEST_LOCAL
from app.reports.document import (
    Block,
    Document,
    Listing,
    Notice,
    ReportTable,
    Section,
)
from app.reports.figures import (
    WITHHELD,
    format_figure,
)
from app.reports.groups import SMALLEST_GROUP
from app.reports.replay.burden import burden, units_of
from app.reports.replay.catch import catch
from app.reports.replay.equity import equity
from app.reports.replay.observations import Observations, ReplaySetup
from app.reports.replay.other_settings import other_settings
from app.reports.replay.results import ReplayResults, share_unassessed
from app.reports.replay.summary import summary

_PPV_SOURCES = {"site": "this hospital", "elsewhere": "other hospitals", "training": "its training patients"}


def replay_report(observations: Observations, setup: ReplaySetup, caveats: Iterable[str] = ()) -> Document:
    """Return the report on these observations. Its first section is the summary."""
    results = ReplayResults(observations)
    admissions = results.admissions
    first, last = admissions["month"].min(), admissions["month"].max()
    period = first if first == last else f"{first} to {last}"
    days = round(admissions["hours"].sum() / 24)
    return Document(
        "What the sepsis alerts would have done",
        f"A replay of {plural(len(admissions), 'admission')} and {plural(days, 'patient-day')}, {period}",
        [
            summary(results, setup.answers),
            burden(results, str(setup.zone)),
            catch(results),
            other_settings(results),
            equity(results),
            _unread(results, caveats),
            _own_ppv(observations, setup),
        ],
    )


def _unread(results: ReplayResults, caveats: Iterable[str]) -> Section:
    rows = [
        {
            "Unit": unit,
            "Patient-days": f"{visits['hours'].sum() / 24:,.0f}",
            "Hours not assessed": format_figure(share_unassessed(visits), ".1%"),
        }
        for unit, (visits, _) in units_of(results).items()
    ]
    about = (
        "An hour is not assessed if no vital signs were charted in the day before it, or if something unreadable "
        "could have changed the answer. The card then says so, and alerts still use what is known."
    )
    return Section(
        "How much could not be read?", [about, ReportTable(rows), *results.observations.source.blocks(caveats)]
    )


def _own_ppv(observations: Observations, setup: ReplaySetup) -> Section:
    rows, enough = [], False
    for name, counts in observations.model_counts.items():
        model = setup.config.models[name]
        right, flagged = counts.at(model.card.threshold)
        enough |= flagged >= FEWEST_LOCAL
        rows.append(
            {
                "Model": model.title,
                "Outcome": counts.outcome,
                "Stays flagged": f"{flagged:,}",
                "PPV here": f"{wilson(right, flagged):.0%}" if flagged >= SMALLEST_GROUP else WITHHELD,
                "PPV on cards now": f"{model.ppv.overall:.0%}" if model.ppv else "none",
                "Which is from": _PPV_SOURCES[model.ppv.basis] if model.ppv else "",
            }
        )
    blocks: list[Block] = [
        "A risk card states a positive predictive value (PPV): of the stays that the model flagged, the share that "
        "went on to the outcome.",
        ReportTable(rows),
    ]
    if observations.source.origins != {"site"}:
        blocks.append("These are not this hospital's patients, so their PPV cannot be adopted.")
    elif enough:
        if any(observations.source.concerns()):
            blocks.append(Notice("Check the source first.", "If it misses cases, as noted above, this PPV is too low."))
        blocks += [
            f"To state your own on the cards, for each model with {FEWEST_LOCAL} stays flagged or more, run this. No "
            "threshold changes, and `--forget` undoes it.",
            Listing(f"sepsis-cds models adopt-ppv {shlex.quote(setup.source_name)}"),
        ]
    else:
        blocks.append(
            f"Your own PPV can be adopted once a model has flagged {FEWEST_LOCAL} stays. Replay a longer period."
        )
    return Section("Your own PPV", blocks, keep_together=True)
