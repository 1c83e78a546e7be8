"""Whether the alerts differ by age, sex, race or unit."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from app.reports.document import Block, Note, ReportTable, Section
from app.reports.figures import Figure, format_figure, group_size, plottable, pooled, share
from app.reports.groups import AGES_UNDER, NOT_RECORDED, POOLED, SMALLEST_GROUP, TRAITS
from app.reports.replay.results import ReplayResults
from app.reports.replay.standards import STANDARDS


class GroupFigures(NamedTuple):
    """One group's admissions, and how the alerts performed in it."""

    name: str
    admissions: int
    cases: int
    alert_rate: Figure
    caught: Figure
    had_sepsis: Figure


def groups_by(results: ReplayResults, trait: str) -> list[GroupFigures]:
    """Return the figures of each group, with small groups pooled."""
    admissions, cases, alerted = results.admissions, results.cases(results.main_standard), results.had_sepsis()
    groups = []
    for name, members in admissions.groupby(pooled(admissions[trait], list(AGES_UNDER)), observed=True):
        caught = cases["caught"][cases["admission"].isin(members.index)]
        groups.append(
            GroupFigures(
                name=str(name),
                admissions=len(members),
                cases=len(caught),
                alert_rate=results.alert_rate(among=members.index),
                caught=share(caught),
                had_sepsis=share(alerted[alerted.index.isin(members.index)]),
            )
        )
    return groups


def sensitivity_gaps(results: ReplayResults) -> Iterator[str]:
    """Yield, for each trait, the widest gap in cases caught between two groups whose intervals do not overlap."""
    for trait in TRAITS:
        caught = plottable({group.name: group.caught for group in groups_by(results, trait)})
        named = [name for name in caught if name not in (POOLED, NOT_RECORDED)]
        named.sort(key=lambda name: caught[name].value or 0)
        gaps = {
            (worse, better): (caught[better].value or 0) - (caught[worse].value or 0)
            for worse, better in combinations(named, 2)
            if (caught[worse].high or 0) < (caught[better].low or 0)
        }
        if gaps:
            worse, better = max(gaps, key=lambda pair: gaps[pair])
            yield f"By {trait}, it caught {caught[worse]:.0%} in {worse}, against {caught[better]:.0%} in {better}."


def equity(results: ReplayResults) -> Section:
    """Return the section on groups of patients."""
    blocks: list[Block] = [
        f"Cases are by {STANDARDS[results.main_standard]}. An admission's unit is its first ICU, or else where most of "
        "it was spent. Groups differ in how ill they are, and nothing here adjusts for that."
    ]
    for trait in TRAITS:
        groups = groups_by(results, trait)
        if [group.name for group in groups] == [NOT_RECORDED]:
            blocks.append(Note(f"The source does not record {trait}."))
            continue
        some_hidden = any(0 < group.cases < SMALLEST_GROUP for group in groups)
        rows = [
            {
                trait.title(): group.name,
                "Admissions": group_size(group.admissions),
                "Alerts a patient-day": format_figure(group.alert_rate, ".2f"),
                "Cases": group_size(group.cases, rounded=some_hidden),
                "Caught": format_figure(group.caught),
                "Alerted admissions with sepsis": format_figure(group.had_sepsis),
            }
            for group in groups
        ]
        blocks.append(ReportTable(rows))
    return Section("Does it differ by age, sex, race or unit?", blocks)
