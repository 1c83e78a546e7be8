"""The section on what other settings would change: more or fewer alerts, against more or fewer cases caught."""

from collections.abc import Iterator, Mapping
from string import ascii_uppercase

from app.evaluation import Estimate
from app.reports.document import Axis, Block, Dot, Facts, Listing, Note, Plot, Plots, ReportTable, Section
from app.reports.figures import Figure, format_figure, scaled, share
from app.reports.replay.choices import CHOICES, UNCHANGED
from app.reports.replay.comparators import TITLES
from app.reports.replay.results import ReplayResults
from app.reports.replay.standards import STANDARDS

PLOTTED = {"caught": "Caught", "before_action": "Caught before a culture or antibiotic"}  # titles, by column


def other_settings(results: ReplayResults) -> Section:
    """Return the section that compares the choices of settings, and gives the lines to configure each."""
    rules = dict(zip(ascii_uppercase, [*(choice.name for choice in CHOICES), *TITLES.values()], strict=False))
    blocks: list[Block] = [
        f"Each choice was replayed over the same stays. Cases are by {STANDARDS[results.main_standard]}. Higher and "
        "further left is better.",
        Plots(list(_plots(results, rules))),
        ReportTable([_row(results, letter, rule) for letter, rule in rules.items()]),
        Note("A choice that is picked for doing best here will do a little worse on later patients."),
        _settings(),
    ]
    return Section("What would other settings do?", blocks)


def _alerts_a_day(results: ReplayResults, rule: str) -> Figure:
    return scaled(results.alert_rate(rule), results.patients_in())


def _row(results: ReplayResults, letter: str, rule: str) -> dict[str, str]:
    cases = results.cases(results.main_standard, rule)
    return {
        "Choice": f"{letter}. {rule}",
        "Alerts a day": format_figure(_alerts_a_day(results, rule), ".1f"),
        "Alerts a patient-day": format_figure(results.alert_rate(rule), ".2f"),
        "Caught": format_figure(share(cases["caught"])),
        "Caught before the antibiotic": format_figure(share(cases["before_antibiotic"])),
        "Caught before a culture or antibiotic": format_figure(share(cases["before_action"])),
        "Caught before shock": format_figure(share(results.cases("shock", rule)["before_onset"])),
    }


def _plots(results: ReplayResults, rules: Mapping[str, str]) -> Iterator[Plot]:
    for column, title in PLOTTED.items():
        dots = []
        for letter, rule in rules.items():
            alerts, caught = _alerts_a_day(results, rule), share(results.cases(results.main_standard, rule)[column])
            if isinstance(alerts, Estimate) and isinstance(caught, Estimate):
                dots.append(Dot(alerts.value or 0, caught, letter))
        if dots:
            label = f"Alerts a day, for {results.patients_in():.0f} patients"
            x_axis = Axis(label, 1.05 * max(dot.x for dot in dots), "g")
            yield Plot(title, x_axis, Axis("Share of cases"), dots=dots[::-1])  # A is drawn last, and so on top


def _settings() -> Section:
    blocks: list[Block] = [
        "Put these lines at the top of the settings file, or under `[units.NAME]` for one unit. If there is an "
        "`[alert_limits]` table already, put the limits there. The figures suppose that the lines apply in every "
        "unit, in place of its own. Septic shock always alerts."
    ]
    for letter, choice in zip(ascii_uppercase, CHOICES, strict=False):
        if choice is not UNCHANGED:
            blocks += [Facts({letter: choice.name}), Listing(choice.settings)]
    return Section("The settings for each choice", blocks, keep_together=True)
