"""Blocks as Markdown. Bars become a table, and plots and timelines are left out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from textwrap import indent
from typing import Any

from app.reports.document.blocks import (
    Block,
    Document,
    Facts,
    Headlines,
    KeyPoints,
    Listing,
    Note,
    Notice,
    QuotedCard,
    ReportTable,
    Section,
)
from app.reports.document.plots import Bars


def markdown(*blocks: Block | Document, level: int = 1) -> str:
    """Return the blocks as Markdown, with the outermost headings at this level."""
    return "\n\n".join(filter(None, _paragraphs(blocks, level)))


def markdown_table(rows: Iterable[Mapping[str, Any]]) -> str:
    """Return rows as a Markdown table. Each row maps column headings to cells."""
    return markdown(ReportTable(list(rows)))


def _paragraphs(blocks: Iterable[Block | Document], level: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Document(title, subtitle, inside):
                yield from _paragraphs([Section(title, [subtitle, *inside])], level)
            case Section(title, inside):
                yield f"{'#' * level} {_text(title)}"
                yield from _paragraphs(inside, level + 1)
            case Facts(items):
                yield "\n".join(f"- **{_text(name)}:** {_text(fact)}" for name, fact in items.items())
            case ReportTable():
                yield _table(block)
            case Bars(title, values, spec):
                yield _table(ReportTable([{title: name, "": format(figure, spec)} for name, figure in values.items()]))
            case Headlines(headlines):
                yield "\n".join(f"- **{headline.text}** {_text(headline.meaning)}" for headline in headlines)
            case KeyPoints(points):
                yield "\n".join(f"- {'**Note.** ' if point.concern else ''}{_text(point.text)}" for point in points)
            case Notice(title, text):
                yield f"> **{_text(title)}** {_text(text)}"
            case QuotedCard(indicator, summary, detail):
                yield f"**{_text(summary)}** ({indicator})"
                yield indent(detail, "    ")
            case Listing(text):
                yield indent(text, "    ")
            case Note(text) | str(text):
                yield _text(text)


def _table(table: ReportTable) -> str:
    columns = table.columns
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in table.rows)]
    rows = ("| " + " | ".join(_text(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)
    return "\n".join(rows) if columns else ""


def _text(value: object) -> str:
    """Escape outside text, such as a unit's name, so that it cannot become a tag, a link or a new line."""
    return re.sub(r"<(?=\S)|\](?=\()", r"\\\g<0>", " ".join(str(value).split()))
