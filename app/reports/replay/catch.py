"""The section on who was caught and how early, and who was missed."""

from app.reports.document import Block, ReportTable, Section
from app.reports.figures import format_figure, group_size, median, share, share_with_counts
from app.reports.groups import SMALLEST_GROUP
from app.reports.replay.comparators import REST_HOURS, THRESHOLDS, TITLES
from app.reports.replay.results import OWN_RULE, ReplayResults
from app.reports.replay.standards import EXPLANATIONS, PROMPT_HOURS, STANDARDS, UNTREATED, WINDOW_HOURS

COMPARED_RULES = {"These alerts": OWN_RULE, **{title: title for title in TITLES.values()}}
SEPSIS_STANDARDS = ("cdc", "coded", "sepsis3")
ABOUT_STANDARDS = {
    STANDARDS["cdc"]: "A blood culture, 4 days of antimicrobials and organ dysfunction, in hindsight. Adults only.",
    STANDARDS["coded"]: "An ICD code for sepsis. It has no time, so any alert of the admission counts.",
    STANDARDS["sepsis3"]: "This service's own label, or a research set's. The alerts read the same scores, so this "
    "standard favours them. It also takes in many mild cases that are already being treated.",
}


def catch(results: ReplayResults) -> Section:
    """Return the section on who was caught and who was missed."""
    blocks: list[Block] = [
        f"A case is caught if it had an alert within {WINDOW_HOURS} h either side of its onset. SIRS and NEWS2 are "
        f"set to raise as many alerts as we do: {_thresholds(results)}, each at most once in {REST_HOURS} h. The "
        "antibiotic is the first order or dose of the course that treated the case. A blood culture can itself "
        "set off an alert, so the sternest test is whether the alert came before both.",
        ReportTable([_alert_rate_row(results, name, rule) for name, rule in COMPARED_RULES.items()]),
    ]
    for standard in SEPSIS_STANDARDS:
        blocks.append(Section(STANDARDS[standard], _by_standard(results, standard), keep_together=True))
    blocks += [_shock(results), _missed(results)]
    return Section("Who was caught, and who was missed?", blocks)


def _thresholds(results: ReplayResults) -> str:
    def described(score: str) -> str:
        lowest, *higher = results.thresholds(score)
        if lowest == THRESHOLDS[score][0]:
            return f"{TITLES[score]} never"
        if higher:
            return f"{TITLES[score]} from {lowest} in some admissions and from {higher[0]} in the rest"
        return f"{TITLES[score]} from {lowest}"

    return "; ".join(map(described, TITLES))


def _alert_rate_row(results: ReplayResults, name: str, rule: str) -> dict[str, str]:
    return {
        "Alerting by": name,
        "Alerts a patient-day": format_figure(results.alert_rate(rule), ".2f"),
        "Admissions alerted": format_figure(share(results.alerts(rule) > 0)),
        "Alerted admissions with sepsis, by any standard": format_figure(share(results.had_sepsis(rule))),
    }


def _how_many(results: ReplayResults, standard: str) -> str:
    judged = results.admissions[standard]
    if not judged.count():
        return "It cannot be applied to this source."
    return f"Cases: {group_size(int(judged.sum()))}, of {judged.count():,} admissions that could be judged."


def _by_standard(results: ReplayResults, standard: str) -> list[Block]:
    about = f"{ABOUT_STANDARDS[STANDARDS[standard]]} {_how_many(results, standard)}"
    if len(results.cases(standard)) < SMALLEST_GROUP:
        return [about]
    cases_by_rule = {name: results.cases(standard, rule) for name, rule in COMPARED_RULES.items()}
    rows = [
        {
            "Alerting by": name,
            "Caught": format_figure(share(cases["caught"])),
            "Caught before the antibiotic": format_figure(share(cases["before_antibiotic"])),
            "Median hours from those to the antibiotic": format_figure(median(cases["hours_before_antibiotic"]), ".0f"),
            "Caught before a culture or antibiotic": format_figure(share(cases["before_action"])),
        }
        for name, cases in cases_by_rule.items()
    ]
    return [about, ReportTable(rows)]


def _shock(results: ReplayResults) -> Section:
    rows = [
        {
            "Alerting by": name,
            "Caught": format_figure(share(cases["caught"])),
            "Caught before shock": format_figure(share(cases["before_onset"])),
            "Median hours from those to shock": format_figure(median(cases["hours_before_onset"]), ".0f"),
        }
        for name, rule in COMPARED_RULES.items()
        if len(cases := results.cases("shock", rule)) >= SMALLEST_GROUP
    ]
    about = (
        "By Sepsis-3. Meeting it raises an alert, so what matters is the warning. A patient who arrives in shock can "
        f"have none. {_how_many(results, 'shock')}"
    )
    return Section(STANDARDS["shock"], [about, ReportTable(rows)], keep_together=True)


def _missed(results: ReplayResults) -> Section:
    rows = []
    for standard in SEPSIS_STANDARDS:
        if len(cases := results.cases(standard)) >= SMALLEST_GROUP:
            why = cases["explanation"][~cases["caught"]]
            counts = {explanation: f"{(why == explanation).sum():,}" for explanation in EXPLANATIONS}
            rows.append({"Standard": STANDARDS[standard], "Missed": share_with_counts(~cases["caught"]), **counts})
    about = (
        f"The service does not interrupt about sepsis that is being treated and is on track. So the misses that "
        f'matter are under "{UNTREATED}": none had been ordered or given {PROMPT_HOURS} h after onset. The sample in '
        "`review.html` has some of the misses."
    )
    return Section(
        "Missed", [about, ReportTable(rows)] if rows else ["There are too few cases to say."], keep_together=True
    )
