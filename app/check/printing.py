"""Prints a check's result as plain text, with long lists cut short."""

import textwrap
from collections.abc import Iterator, Sequence

from app.check.advice import ESSENTIAL
from app.check.results import Availability, CheckResult, Coverage, UnitProblem, Unrecognised
from app.check.wording import duration, one_line
from app.plural import plural

WIDTH = 110
SHOWN = 5  # of each list that can be long
# By verdict or, for a code with no likely match, by kind.
_UNRECOGNISED_TITLES = {
    "proposed": "Proposed in the draft",
    "doubtful": "Doubtful, so not used",
    "turned-down": "Turned down as look-alikes",
    "observation": "Frequent observations with no match",
    "drug": "Frequent drugs with no match (most are of no interest)",
}


def as_text(result: CheckResult) -> str:
    """Return the result as text, one paragraph for each section."""
    now = result.coverage
    best = result.best_coverage
    read = f"{plural(result.patients, 'patient')} ({result.chosen})"
    sections = {
        "Source": [
            *([f"Server: {result.connection}."] if result.connection else []),
            *_wrapped(f"Read {read}: {plural(now.stays, 'stay')}, {now.icu_stays:,} in intensive care."),
        ],
        "Searches": _searches(result),
        "The server's warnings": _warnings(result),
        "What was found": _concepts(result, best),
        "Set aside as doubts" + (", even with the draft" if best is not now else ""): _doubts(best),
        "Not recognised": _unrecognised(result.unrecognised),
        "Units": [*_units(result.unknown_units, "in a unit we do not know"), *_units(result.wrong_units, "labelled")],
        "Cultures": _cultures(best),
        "Scores and models": _availability(result, best),
        "What to do next": (
            line for place, step in enumerate(result.next_steps, 1) for line in _wrapped(f"{place}. {step}")
        ),
    }
    bodies = {title: [f"  {line}".rstrip() for line in lines] for title, lines in sections.items()}
    return "\n\n".join("\n".join([title, *lines]) for title, lines in bodies.items() if lines)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent="   ", break_long_words=False, break_on_hyphens=False)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)


def _truncated(lines: list[str]) -> list[str]:
    """Return the first few lines, and a count of the rest."""
    if len(lines) <= SHOWN + 1:
        return lines
    return [*lines[:SHOWN], f"and {len(lines) - SHOWN:,} more (see --json)"]


def _searches(result: CheckResult) -> Iterator[str]:
    if honoured := [search.name for search in result.searches if search.outcome == "honoured"]:
        yield from _wrapped(f"Honoured: {', '.join(honoured)}.")
    others = [search for search in result.searches if search.outcome != "honoured"]
    others.sort(key=lambda search: search.outcome)
    yield from _table([(f"{search.outcome.capitalize()}:", search.name, search.detail) for search in others])


def _warnings(result: CheckResult) -> Iterator[str]:
    for warning in result.warnings:
        verdict = "leaves a gap" if warning.leaves_a_gap else "harmless"
        yield from _wrapped(f"{warning.code} ({verdict}): {warning.text}")


def _concepts(result: CheckResult, best: Coverage) -> Iterator[str]:
    """Yield the table of concepts, two to a line since there are about sixty."""
    now = result.coverage
    heading = ["", "patients", "every"]
    cells = [
        [
            found.concept,
            f"{found.patients:,}" if best is now else f"{now.patients_with(found.concept):,} > {found.patients:,}",
            duration(found.every_hours) if found.every_hours else "",
        ]
        for found in best.concepts
        if found.patients
    ]
    half = (len(cells) + 1) // 2
    if best is not now:
        yield 'Here and below, "57 > 100" means 57 as things stand, and 100 with the draft overlay.'
    if cells:
        pairs = zip(cells[:half], [*cells[half:], ["", "", ""]], strict=False)
        yield from _table([[*heading, " ", *heading], *([*left, " ", *right] for left, right in pairs)])
    essential = {concept for group in ESSENTIAL.values() for concept in group}
    if absent := [found.concept for found in best.concepts if not found.patients]:
        essential_first = sorted(absent, key=lambda concept: concept not in essential)
        yield from _wrapped(f"In no patient: {', '.join(essential_first)}.")


def _doubts(coverage: Coverage) -> list[str]:
    rows = [
        (doubt.reason, f"{doubt.count:,}", f"{doubt.patients:,}", f"{doubt.stays_affected:,}", one_line(doubt.text, 60))
        for doubt in coverage.doubts
    ]
    if not rows:
        return ["Nothing."]
    heading, *lines = _table([("Reason", "entries", "patients", "stays affected", ""), *rows])
    return [heading, *_truncated(lines)]


def _unrecognised(found: list[Unrecognised]) -> Iterator[str]:
    for verdict_or_kind, title in _UNRECOGNISED_TITLES.items():
        if group := [code for code in found if (code.verdict or code.kind) == verdict_or_kind]:
            commonest = sorted(group, key=lambda code: -code.count)[:SHOWN]
            yield f"{title}: {len(group):,}" + (", the commonest being" if len(group) > SHOWN else "")
            yield from _table([_cells(code) for code in commonest])


def _cells(code: Unrecognised) -> tuple[str, ...]:
    named = (" ", one_line(code.code or "", 14), one_line(code.name, 32))
    if code.verdict in ("doubtful", "turned-down"):
        return *named, f"{'not ' if code.verdict == 'turned-down' else ''}{code.concept}: {code.why}"
    return *named, f"{code.concept}: {code.evidence}" if code.concept else code.evidence


def _units(problems: list[UnitProblem], how: str) -> list[str]:
    lines = []
    for problem in sorted(problems, key=lambda problem: -problem.values):
        unit = f'{how} "{problem.unit}"' if problem.unit else "with no unit"
        guess = f"; they look like {problem.looks_like}" if problem.looks_like else ""
        lines.append(f"{problem.concept} ({problem.code}): {plural(problem.values, 'value')} {unit}{guess}")
    return _truncated(lines)


def _cultures(coverage: Coverage) -> Iterator[str]:
    cultures = coverage.cultures
    if cultures.results:
        delay = f", a median of {cultures.median_delay_hours:g} h late" if cultures.median_delay_hours else ""
        yield f"{cultures.only_once_resulted:,} of {cultures.results:,} appear only once resulted{delay}."
    elif coverage.patients_with("culture"):
        yield "All appear as orders or specimens, before any result."


def _availability(result: CheckResult, best: Coverage) -> Iterator[str]:
    def listed(coverage: Coverage) -> dict[str, Availability]:
        scores = {score.name: score for score in coverage.scores}
        return scores | {f"{model.name} model": model for model in coverage.models}

    now = {name: entry.stays for name, entry in listed(result.coverage).items()}
    drafted = best is not result.coverage
    rows = [
        (
            name,
            f"{now.get(name, 0):,} > {entry.stays:,}" if drafted else f"{entry.stays:,}",
            one_line(entry.why_not, 64),
        )
        for name, entry in listed(best).items()
    ]
    heading = f"of {plural(best.stays, 'stay')}"
    yield from _table([("Can run in", heading, "otherwise, mostly"), *rows]) if rows else ["None: there is no stay."]
