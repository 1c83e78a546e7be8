"""Prints a check's result as plain text, with long lists cut short."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from app.check.advice import ESSENTIAL
from app.check.proposal import counted, duration, plain
from app.check.results import Availability, CheckResult, Coverage, UnitProblem, Unrecognised

WIDTH = 110
SHOWN = 5  # of each list that can be long


def as_text(result: CheckResult) -> str:
    """Return the result as text, one paragraph for each section."""
    now = result.coverage
    best = result.coverage_with_draft or now
    read = f"{counted(result.patients, 'patient')} ({result.chosen})"
    sections = {
        "Source": [
            *([f"Server: {result.connection}."] if result.connection else []),
            *_wrapped(f"Read {read}: {counted(now.stays, 'stay')}, {now.icu_stays:,} in intensive care."),
        ],
        "Searches": _searches(result),
        "The server's warnings": _warnings(result),
        "What was found": _concepts(result, best),
        "Set aside as doubts" + (", even with the draft" if best is not now else ""): _doubts(best),
        "Not recognised": _unrecognised(result.unrecognised),
        "Units": [*_units(result.unknown_units, "in a unit we do not know"), *_units(result.wrong_units, "labelled")],
        "Cultures": _cultures(best),
        "Scores and models": _runs(result, best),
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


def _truncated(lines: Iterable[str]) -> list[str]:
    every = list(lines)
    return every if len(every) <= SHOWN + 1 else [*every[:SHOWN], f"and {len(every) - SHOWN:,} more (see --json)"]


def _searches(result: CheckResult) -> Iterator[str]:
    if honoured := [it.name for it in result.searches if it.outcome == "honoured"]:
        yield from _wrapped(f"Honoured: {', '.join(honoured)}.")
    others = sorted((it for it in result.searches if it.outcome != "honoured"), key=lambda it: it.outcome)
    yield from _table([(f"{it.outcome.capitalize()}:", it.name, it.detail) for it in others])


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
            it.concept,
            f"{it.patients:,}" if best is now else f"{now.patients_with(it.concept):,} > {it.patients:,}",
            duration(it.every_hours) if it.every_hours else "",
        ]
        for it in best.concepts
        if it.patients
    ]
    half = (len(cells) + 1) // 2
    if best is not now:
        yield 'Here and below, "57 > 100" means 57 as things stand, and 100 with the draft overlay.'
    if cells:
        pairs = zip(cells[:half], [*cells[half:], ["", "", ""]], strict=False)
        yield from _table([[*heading, " ", *heading], *([*left, " ", *right] for left, right in pairs)])
    essential = {concept for group in ESSENTIAL.values() for concept in group}
    absent = sorted((it.concept for it in best.concepts if not it.patients), key=lambda it: it not in essential)
    yield from _wrapped(f"In no patient: {', '.join(absent)}.") if absent else ()


def _doubts(coverage: Coverage) -> list[str]:
    rows = [
        (it.reason, f"{it.count:,}", f"{it.patients:,}", f"{it.stays_affected:,}", plain(it.text, 60))
        for it in coverage.doubts
    ]
    if not rows:
        return ["Nothing."]
    heading, *lines = _table([("Reason", "entries", "patients", "stays affected", ""), *rows])
    return [heading, *_truncated(lines)]


def _unrecognised(found: list[Unrecognised]) -> Iterator[str]:
    groups = {
        "Proposed in the draft": [it for it in found if it.verdict == "proposed"],
        "Doubtful, so not used": [it for it in found if it.verdict == "doubtful"],
        "Turned down as look-alikes": [it for it in found if it.verdict == "turned-down"],
        "Frequent observations with no match": [it for it in found if not it.verdict and it.kind == "observation"],
        "Frequent drugs with no match (most are of no interest)": [
            it for it in found if not it.verdict and it.kind == "drug"
        ],
    }
    for title, group in groups.items():
        if group:
            commonest = sorted(group, key=lambda it: -it.count)[:SHOWN]
            yield f"{title}: {len(group):,}" + (", the commonest being" if len(group) > SHOWN else "")
            yield from _table([_line(it) for it in commonest])


def _line(code: Unrecognised) -> tuple[str, ...]:
    named = (" ", plain(code.code or "", 14), plain(code.name, 32))
    if code.verdict in ("doubtful", "turned-down"):
        return *named, f"{'not ' if code.verdict == 'turned-down' else ''}{code.concept}: {code.why}"
    return *named, f"{code.concept}: {code.evidence}" if code.concept else code.evidence


def _units(problems: list[UnitProblem], how: str) -> list[str]:
    return _truncated(
        f"{it.concept} ({it.code}): {counted(it.values, 'value')} "
        + (f'{how} "{it.unit}"' if it.unit else "with no unit")
        + (f"; they look like {it.looks_like}" if it.looks_like else "")
        for it in sorted(problems, key=lambda it: -it.values)
    )


def _cultures(coverage: Coverage) -> Iterator[str]:
    cultures = coverage.cultures
    if cultures.results:
        delay = f", a median of {cultures.median_delay_hours:g} h late" if cultures.median_delay_hours else ""
        yield f"{cultures.only_once_resulted:,} of {cultures.results:,} appear only once resulted{delay}."
    elif coverage.patients_with("culture"):
        yield "All appear as orders or specimens, before any result."


def _runs(result: CheckResult, best: Coverage) -> Iterator[str]:
    def listed(coverage: Coverage) -> dict[str, Availability]:
        return {it.name: it for it in coverage.scores} | {f"{it.name} model": it for it in coverage.models}

    now = {name: it.stays for name, it in listed(result.coverage).items()}
    drafted = best is not result.coverage
    rows = [
        (name, f"{now.get(name, 0):,} > {it.stays:,}" if drafted else f"{it.stays:,}", plain(it.why_not, 64))
        for name, it in listed(best).items()
    ]
    heading = f"of {counted(best.stays, 'stay')}"
    yield from _table([("Can run in", heading, "otherwise, mostly"), *rows]) if rows else ["None: there is no stay."]
