"""The first section of the replay report: its headline figures and findings."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd
from scipy.special import bdtr

from app.evaluation import Estimate
from app.replay.run import Answers
from app.reports.document import (
    Bars,
    Headline,
    Headlines,
    KeyPoint,
    KeyPoints,
    Note,
    ReportTable,
    Section,
)
from app.reports.figures import (
    ABOUT_FIGURES,
    format_figure,
    median,
    plottable,
    scaled,
    share,
    share_of_total,
    share_with_counts,
)
from app.reports.groups import SMALLEST_GROUP
from app.reports.replay.burden import ALL_UNITS, alerts_per_patient_day, units_of
from app.reports.replay.catch import COMPARED_RULES
from app.reports.replay.choices import CHOICES
from app.reports.replay.comparators import TITLES
from app.reports.replay.equity import groups_by, sensitivity_gaps
from app.reports.replay.results import ReplayResults, share_unassessed
from app.reports.replay.standards import PROMPT_HOURS, STANDARDS, UNASSESSED, UNTREATED

MUCH_UNASSESSED = 0.1  # of the hours
ENOUGH_CASES = 50  # for an interval of about 14 points either way
NEARLY_AS_MANY = 0.02  # the share of cases that quieter settings may lose
MUCH_QUIETER = 0.85  # of the alerts
SIGNIFICANCE = 0.05
UNITS_IN_BRIEF = 4
_ANSWERS = {"acknowledge": "each alert is acknowledged at once", "none": "no alert is ever answered"}


def summary(results: ReplayResults, answers: Answers) -> Section:
    """Return the section that a committee reads first."""
    blocks = [
        *results.observations.source.notices(),
        _headlines(results),
        KeyPoints(list(_findings(results))),
        _beside_the_scores(results),
        _busiest_units(results),
        Note(
            f"The real alert policy was run at each whole hour, on what was known then, supposing that "
            f"{_ANSWERS[answers]}. A replay shows what clinicians would have been told, and not whether patients "
            f"would have done better. Read the sample in `review.html` before deciding. {ABOUT_FIGURES}"
        ),
    ]
    return Section("In brief", blocks)


def _headlines(results: ReplayResults) -> Headlines:
    cases, patients = results.cases(results.main_standard), results.patients_in()
    visits = results.visits
    if results.mean_occupancy:
        load = Headline(scaled(results.alert_rate(), patients), ".1f", f"alerts a day, for {patients:.0f} patients")
    elif visits["in_icu"].any():
        load = Headline(
            alerts_per_patient_day(visits[visits["in_icu"]]), ".2f", "alerts a patient-day in intensive care"
        )
    else:
        load = Headline(results.alert_rate(), ".2f", "alerts a patient-day")
    return Headlines(
        [
            load,
            Headline(share(cases["caught"]), ".0%", f"of cases caught ({STANDARDS[results.main_standard]})"),
            Headline(share(cases["before_action"]), ".0%", "of cases caught before a blood culture or antibiotic"),
            Headline(share(results.had_sepsis()), ".0%", "of alerted admissions had sepsis, by any standard"),
        ]
    )


def _findings(results: ReplayResults) -> Iterator[KeyPoint]:
    cases = results.cases(results.main_standard)
    yield from _alert_rates(results)
    yield from _warning_of_shock(results.cases("shock"))
    if len(cases) >= SMALLEST_GROUP:
        yield _misses(cases)
        yield _against_the_scores(results)
        yield from _quieter_choice(results)
    if len(cases) < ENOUGH_CASES:
        text = f"With fewer than {ENOUGH_CASES} cases, the catch is uncertain. Replay a longer period."
        yield KeyPoint(text, concern=True)
    yield from _differences_by_group(results)
    yield from _unassessed_hours(results.visits)
    yield from (KeyPoint(text, concern=True) for text in results.observations.source.concerns())


def _alert_rates(results: ReplayResults) -> Iterator[KeyPoint]:
    visits, overall = results.visits, results.alert_rate()
    alerts = visits["alerts"].sum()
    if not isinstance(overall, Estimate):
        yield KeyPoint(f"Alerts a patient-day: too few admissions to say. Alerts in all: {alerts:,}.", concern=True)
        return
    text = f"Alerts a patient-day: {overall:.2f}"
    in_icu = alerts_per_patient_day(visits[visits["in_icu"]])
    if isinstance(in_icu, Estimate) and not visits["in_icu"].all():
        text += f"; in intensive care, {in_icu:.2f}"
    yield KeyPoint(text + ".")
    early = share_of_total(visits["early_alerts"], visits["alerts"], visits["patient"])
    if isinstance(early, Estimate):
        lead = median(results.observations.hours_to_antibiotics)
        then = f" Where one followed, the median hours to it were {lead:.0f}." if isinstance(lead, Estimate) else ""
        yield KeyPoint(f"Of {alerts:,} alerts, {early:.0%} came with no antibiotic under way.{then}")


def _warning_of_shock(shock: pd.DataFrame) -> Iterator[KeyPoint]:
    if len(shock) >= SMALLEST_GROUP:
        lead = median(shock["hours_before_onset"])
        by = f", by a median of {lead:.0f} hours" if isinstance(lead, Estimate) else ""
        yield KeyPoint(f"An alert came before septic shock in {share_with_counts(shock['before_onset'])}{by}.")


def _misses(cases: pd.DataFrame) -> KeyPoint:
    missed = cases["explanation"][~cases["caught"]]
    untreated, unassessed = int((missed == UNTREATED).sum()), int((missed == UNASSESSED).sum())
    unread = f" Missed while the chart could not be assessed: {unassessed:,}." if unassessed else ""
    return KeyPoint(
        f"It missed {len(missed):,} of {len(cases):,} cases. Missed and still untreated {PROMPT_HOURS} h after "
        f"onset: {untreated:,}.{unread}",
        concern=untreated + unassessed > 0,
    )


def _differences_by_group(results: ReplayResults) -> Iterator[KeyPoint]:
    if gaps := list(sensitivity_gaps(results)):
        yield KeyPoint(" ".join(gaps), concern=True)
    elif sum(isinstance(group.caught, Estimate) for group in groups_by(results, "sex")) > 1:
        yield KeyPoint("Of the groups large enough to judge, none clearly differs in catch by age, sex, race or unit.")


def _unassessed_hours(visits: pd.DataFrame) -> Iterator[KeyPoint]:
    unassessed = share_unassessed(visits)
    if isinstance(unassessed, Estimate):
        much = (unassessed.value or 0) > MUCH_UNASSESSED
        effect = " They hold few alerts, and so lower the rate." if much else ""
        yield KeyPoint(f"{unassessed:.1%} of hours could not be assessed.{effect}", concern=much)


def _quieter_choice(results: ReplayResults) -> Iterator[KeyPoint]:
    """Name the quietest settings that catch nearly as many, if they are much quieter, and say what they cost."""
    standard, alerts = results.main_standard, results.alerts().sum()
    enough = results.cases(standard)["caught"].mean() - NEARLY_AS_MANY
    rules = (choice.name for choice in CHOICES if results.cases(standard, choice.name)["caught"].mean() >= enough)
    rule = min(rules, key=lambda name: results.alerts(name).sum())
    if results.alerts(rule).sum() < MUCH_QUIETER * alerts:
        cases = results.cases(standard, rule)
        caught, early = format_figure(share(cases["caught"])), format_figure(share(cases["before_action"]))
        yield KeyPoint(
            f'The settings "{rule}" would raise {results.alerts(rule).sum():,} alerts in place of {alerts:,}. They '
            f"would catch {caught}, and {early} before a culture or antibiotic."
        )


def _busiest_units(results: ReplayResults) -> Bars:
    units = units_of(results) if results.mean_occupancy else {}
    a_day = {unit: scaled(alerts_per_patient_day(visits), patients) for unit, (visits, patients) in units.items()}
    busiest = [unit for unit in a_day if unit != ALL_UNITS][:UNITS_IN_BRIEF] if len(a_day) > 1 else []
    return Bars("Alerts a day in the busiest units", plottable({unit: a_day[unit] for unit in busiest}), ".1f")


def _against_the_scores(results: ReplayResults) -> KeyPoint:
    """Say whether the alerts caught more or fewer cases than each bedside score."""
    standard, clauses, behind = results.main_standard, [], False
    for column, words in (("caught", "cases"), ("before_action", "before a culture or antibiotic")):
        titles_by_result = defaultdict(list)
        for title in TITLES.values():
            result = _sign_test(results.cases(standard)[column], results.cases(standard, title)[column])
            titles_by_result[result].append(title)
        clauses.append(
            ", ".join(f"{result} {words} than {' or '.join(titles)}" for result, titles in titles_by_result.items())
        )
        behind |= "fewer" in titles_by_result
    favoured = " Sepsis-3 rests on our own scoring, which favours us." if standard == "sepsis3" else ""
    return KeyPoint(f"For as many alerts, it caught {'; and '.join(clauses)}.{favoured}", concern=behind)


def _sign_test(ours: "pd.Series[bool]", theirs: "pd.Series[bool]") -> str:
    """Return whether we caught more or fewer, by a two-sided exact test on the cases that only one of us caught."""
    won, lost = int((ours & ~theirs).sum()), int((~ours & theirs).sum())
    if 2 * bdtr(min(won, lost), won + lost, 0.5) >= SIGNIFICANCE:
        return "not clearly more or fewer"
    return "more" if won > lost else "fewer"


def _beside_the_scores(results: ReplayResults) -> ReportTable:
    standard = results.main_standard
    rows = [
        {
            "At the same burden": name,
            "Caught": format_figure(share(cases["caught"])),
            "Caught before the antibiotic": format_figure(share(cases["before_antibiotic"])),
            "Caught before a culture or antibiotic": format_figure(share(cases["before_action"])),
            "Caught before shock": format_figure(share(results.cases("shock", rule)["before_onset"])),
            "Alerted admissions with sepsis": format_figure(share(results.had_sepsis(rule))),
        }
        for name, rule in COMPARED_RULES.items()
        if len(cases := results.cases(standard, rule)) >= SMALLEST_GROUP
    ]
    return ReportTable(rows)
