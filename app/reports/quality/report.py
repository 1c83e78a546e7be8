"""The quality report, as a document."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import tzinfo

import pandas as pd

from app.evaluation import Estimate
from app.plural import plural
from app.quality.cases import QualityRecords
from app.reports.document import (
    Axis,
    Bars,
    Block,
    Document,
    Dot,
    Facts,
    Headline,
    Headlines,
    KeyPoint,
    KeyPoints,
    Note,
    Notice,
    Plot,
    Plots,
    ReportTable,
    Section,
)
from app.reports.figures import (
    ABOUT_FIGURES,
    Figure,
    format_figure,
    median,
    periods,
    plottable,
    pooled,
    share,
    share_with_counts,
)
from app.reports.groups import SMALLEST_GROUP
from app.reports.quality.measures import (
    BUNDLES,
    STEPS,
    TIME_TO_ANTIBIOTIC,
    admission_table,
    case_table,
    mortality,
    time_to_antibiotic,
)

MOST_MONTHS_PLOTTED = 24
MOST_MONTHS_LABELLED = 6
MOST_MONTHS_JOINED = 3  # on average, to make a period that is large enough to show
NOT_SEP_1 = Notice(
    "This prepares SEP-1 abstraction and does not replace it.",
    "SEP-1 chooses its cases by discharge code, and takes time zero and its exclusions from clinicians' notes. "
    "These figures use structured data alone, and will differ. Do not submit them.",
    caution=False,
)
DEFINITIONS = {
    "Adult Sepsis Event": "A blood culture, 4 days of antimicrobials begun within 2 days of it, and organ dysfunction "
    "in those days (CDC's 2018 toolkit, with its optional lactate criterion). Fewer days count if death, comfort care, "
    "hospice or a transfer ended them. A second event within 14 days is not counted.",
    "Onset": "The earliest of the three. Community onset is by hospital day 2, and hospital onset is later.",
    "Time zero": "When someone had first acted on an infection (a blood culture, or an antimicrobial order or dose) "
    "and an organ was failing (one of the event's criteria, or two low pressures). Sepsis that was noticed late gets "
    "a late time zero, so for community onset see also the time from arrival.",
    "3 h bundle": "A parenteral antibiotic, a blood culture before it, and a lactate; and 30 mL/kg of fluid begun "
    "within 3 h of hypotension or a lactate of 4 mmol/L.",
    "6 h bundle": "The 3 h bundle; a second lactate if the first was over 2 mmol/L; and a vasopressor if hypotension "
    "outlasted the time for fluids. SEP-1's reassessment of perfusion is in the notes, and is not judged.",
    "Not judged": "Care is not judged if comfort care, death or discharge came within 6 h of time zero. Nor are the "
    "bundles, if fluids were needed and the admission has no weight or no fluid on record.",
}


def quality_report(found: QualityRecords, zone: tzinfo, caveats: Iterable[str] = ()) -> Document:
    """Return the report on these records. Its first section is the summary."""
    admissions, cases = admission_table(found.admissions), case_table(found.cases)
    first, last = admissions["month"].min(), admissions["month"].max()
    period = first if first == last else f"{first} to {last}"
    summary = [
        *found.source.notices(),
        _headlines(admissions, cases),
        KeyPoints(list(_findings(found, admissions, cases))),
        Bars("Steps done in time, where they were needed", plottable(_step_shares(cases)), ".0%", full=1),
        NOT_SEP_1,
        Note(ABOUT_FIGURES),
    ]
    left_out = [{"Left out": reason, "Admissions": f"{count:,}"} for reason, count in found.left_out.most_common()]
    return Document(
        "Sepsis quality report",
        f"{plural(len(admissions), 'adult admission')}, {period}. Days and months are in {zone} time.",
        [
            Section("In brief", summary),
            Section("By month", _by_month(admissions, cases), new_page=True),
            Section("By unit", _by_unit(cases)),
            Section("By onset", _care_tables("Onset", cases, cases["onset"].str.title())),
            Section("Against discharge codes", _against_codes(admissions), keep_together=True),
            Section("What could not be read", [*found.source.blocks(caveats), ReportTable(left_out)]),
            Section("Definitions", [Facts(DEFINITIONS)], keep_together=True),
        ],
    )


def _headlines(admissions: pd.DataFrame, cases: pd.DataFrame) -> Headlines:
    return Headlines(
        [
            Headline(share(admissions["has_event"]), ".1%", "of admissions had an Adult Sepsis Event"),
            Headline(mortality(cases), ".0%", "of those died in hospital"),
            Headline(time_to_antibiotic(cases), ".1f", "median from time zero to an antibiotic", " h"),
            Headline(share(cases["bundle_3h"]), ".0%", "of events had the whole 3 h bundle"),
        ]
    )


def _findings(found: QualityRecords, admissions: pd.DataFrame, cases: pd.DataFrame) -> Iterator[KeyPoint]:
    community = cases[cases["onset"] == "community"]
    yield KeyPoint(
        f"Adult Sepsis Events: {len(cases):,}, of which {len(community):,} had community onset and "
        f"{len(cases) - len(community):,} hospital onset. `cases.csv` lists each, with its times."
    )
    from_arrival = median(community["hours_arrival_to_antibiotic"])
    if isinstance(from_arrival, Estimate):
        yield KeyPoint(f"With community onset, the median hours from arrival to an antibiotic were {from_arrival:.1f}.")
    missed = (cases[list(STEPS)] == 0).sum()
    if missed.any() and cases[missed.idxmax()].count() >= SMALLEST_GROUP:
        step = str(missed.idxmax())
        yield KeyPoint(
            f'The step missed in the most events was "{STEPS[step]}". It was done in {share_with_counts(cases[step])}.'
        )
    yield from _latest_month(cases)
    coded = admissions[admissions["coded_sepsis"] == 1]
    if len(coded) >= SMALLEST_GROUP:
        yield KeyPoint(
            f"Of admissions with a discharge code for sepsis, {share_with_counts(coded['has_event'])}, had an event."
        )
    yield from (KeyPoint(text, concern=True) for text in _concerns(found, admissions, cases))


def _latest_month(cases: pd.DataFrame) -> Iterator[KeyPoint]:
    month = cases["month"].max()
    latest = cases["month"] == month
    now, before = share(cases["bundle_3h"][latest]), share(cases["bundle_3h"][~latest])
    if isinstance(now, Estimate) and isinstance(before, Estimate):
        yield KeyPoint(f"In {month} the 3 h bundle was met in {now:.0%}, against {before:.0%} in the months before.")


def _concerns(found: QualityRecords, admissions: pd.DataFrame, cases: pd.DataFrame) -> Iterator[str]:
    yield from found.source.concerns()
    dosed_in_emergency = cases.loc[cases["onset_in_emergency"].astype(bool), "antibiotic_in_emergency"]
    if len(dosed_in_emergency) >= SMALLEST_GROUP and dosed_in_emergency.mean() < 0.5:
        yield (
            f"Of {len(dosed_in_emergency):,} events that began in the emergency department, "
            f"{dosed_in_emergency.sum():,} show an antibiotic there. If its doses and fluids are charted in another "
            "system, care looks later than it was."
        )
    if undecided := int(admissions["undecided"].sum()):
        yield (
            f"Not counted: {undecided:,} more that were still on antimicrobials when the record ended, short of 4 "
            "days. They are still in hospital, or the source does not say whether they were transferred."
        )
    if unknown := int(cases["fluids_unknown"].sum()):
        yield f"The bundles leave out {unknown:,} of the events, which needed fluids and lack a record of them."
    if not admissions["died"].sum():
        yield "The source records no death in any admission, so it may not hold deaths at all."


def _step_shares(cases: pd.DataFrame) -> dict[str, Figure]:
    return {name: share(cases[step]) for step, name in (STEPS | BUNDLES).items()}


def _care_tables(heading: str, every_case: pd.DataFrame, groups: "pd.Series[str]") -> list[Block]:
    """Return the care of each group, in two tables."""
    if len(every_case) < SMALLEST_GROUP:
        return [f"There are fewer than {SMALLEST_GROUP} events. `cases.csv` has the care of each."]
    by_group = list(every_case.groupby(pooled(groups), observed=True))
    overall = [
        {
            heading: name,
            "Events": f"{len(cases):,}",
            "Died in hospital": format_figure(mortality(cases)),
            TIME_TO_ANTIBIOTIC: format_figure(time_to_antibiotic(cases), ".1f"),
            **{title: format_figure(share(cases[bundle])) for bundle, title in BUNDLES.items()},
        }
        for name, cases in by_group
    ]
    steps = [
        {heading: name, **{title: format_figure(share(cases[step])) for step, title in STEPS.items()}}
        for name, cases in by_group
    ]
    return [ReportTable(overall), ReportTable(steps)]


def _by_month(admissions: pd.DataFrame, cases: pd.DataFrame) -> list[Block]:
    if len(admissions) < SMALLEST_GROUP * admissions["month"].nunique() / MOST_MONTHS_JOINED:
        return ["The admissions are too few, or spread too thinly, to be shown by month."]
    months = periods(admissions["month"])
    rows, of_month, incidence = [], {}, {}
    for month, admitted in admissions.groupby(months):
        events = cases[cases["month"].isin(admitted["month"])]
        of_month[str(month)] = events
        incidence[str(month)] = share(admitted["has_event"])
        rows.append(
            {
                "Month of admission": month,
                "Admissions": f"{len(admitted):,}",
                "Events": f"{len(events):,}",
                "Community onset": f"{(events['onset'] == 'community').sum():,}",
                "Hospital onset": f"{(events['onset'] == 'hospital').sum():,}",
                "Admissions with an event": format_figure(incidence[str(month)], ".1%"),
                "The same, not counting lactate": format_figure(share(admitted["has_event_without_lactate"]), ".1%"),
            }
        )
    trends = {
        "Admissions with an event": incidence,
        BUNDLES["bundle_3h"]: {month: share(events["bundle_3h"]) for month, events in of_month.items()},
    }
    return [
        Plots([plot for title, figures in trends.items() for plot in _trend(title, figures)]),
        ReportTable(rows),
        Note("More lactate testing finds more events. To follow a trend, use the column that does not count lactate."),
        *_care_tables("Month of admission", cases, periods(cases["month"])),
    ]


def _trend(title: str, by_month: Mapping[str, Figure]) -> Iterator[Plot]:
    months = list(by_month)[-MOST_MONTHS_PLOTTED:]
    figures = ((number, by_month[month]) for number, month in enumerate(months, 1))
    dots = [Dot(number, figure) for number, figure in figures if isinstance(figure, Estimate)]
    if len(dots) > 1:
        every = math.ceil(len(months) / MOST_MONTHS_LABELLED)
        names = [period.rpartition(" ")[2] for period in months[::every]]
        month_axis = Axis("Month of admission", len(months) + 1, "d", range(1, len(months) + 1, every), names)
        yield Plot(title, month_axis, Axis("Share", max(dot.y.high or 0 for dot in dots)), dots=dots)


def _by_unit(cases: pd.DataFrame) -> list[Block]:
    about = (
        "The unit is where the patient was at onset. Units differ in how ill their patients are, and nothing here "
        "adjusts for that."
    )
    return [about, *_care_tables("Unit", cases, cases["unit"])]


def _against_codes(admissions: pd.DataFrame) -> list[Block]:
    coded = admissions.dropna(subset="coded_sepsis")
    if len(coded) < SMALLEST_GROUP:
        return [f"Fewer than {SMALLEST_GROUP} admissions have any ICD code, so there is nothing to compare with."]
    event, code = coded["has_event"], coded["coded_sepsis"] == 1
    groups = {
        "An event and a sepsis code": event & code,
        "An event, and no code": event & ~code,
        "A code, and no event": ~event & code,
        "Neither": ~event & ~code,
    }
    rows = [
        {
            "Admissions with": name,
            "Number": f"{members.sum():,}",
            "Died in hospital": format_figure(share(coded["died"][members])),
        }
        for name, members in groups.items()
    ]
    unmet = coded["unmet_criterion"][~event & code].value_counts()
    return [
        f"{len(coded):,} admissions have ICD codes. Codes follow what was written, and events what was done, so they "
        "never agree fully. A large gap is worth a look at coding, or at the feed.",
        Facts(
            {
                "Coded, with an event": share_with_counts(event[code]),
                "Events that were coded": share_with_counts(code[event]),
            }
        ),
        ReportTable(rows),
        ReportTable(
            [{"Why a coded admission had no event": why, "Number": f"{count:,}"} for why, count in unmet.items()]
        ),
    ]
