"""The blocks that a document is made of. A str is a paragraph, in which `backticks` mark code."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from app.evaluation import Estimate
from app.reports.document.plots import Bars, Plots, TrackChart

MOST_COLUMNS = 8  # that fit the width of A4, each with an interval


@dataclass(frozen=True)
class Facts:
    """Names, each with a line of text."""

    items: Mapping[str, str]


@dataclass(frozen=True)
class ReportTable:
    """Rows of cells by column heading. The first column names the row."""

    rows: Sequence[Mapping[str, Any]]
    prose: bool = False  # the cells are words, and so are aligned left

    @property
    def columns(self) -> list[str]:
        """Return the headings, in the order in which they first appear."""
        return list({column: None for row in self.rows for column in row})

    @property
    def printable_parts(self) -> list[list[str]]:
        """Return the columns in groups that each fit a page. Every group begins with the first column."""
        first, rest = self.columns[:1], self.columns[1:]
        parts = max(math.ceil(len(rest) / (MOST_COLUMNS - 1)), 1)
        size = math.ceil(len(rest) / parts)
        return [first + rest[part * size : (part + 1) * size] for part in range(parts)]


class Headline(NamedTuple):
    """One large figure, and what it means. Text stands in for a figure that is withheld."""

    figure: Estimate | str
    spec: str  # a format specification, such as ".0%"
    meaning: str
    unit: str = ""

    @property
    def text(self) -> str:
        """Return the figure with its interval and unit."""
        return f"({self.figure})" if isinstance(self.figure, str) else f"{self.figure:{self.spec}}{self.unit}"


@dataclass(frozen=True)
class Headlines:
    """A row of large figures."""

    items: Sequence[Headline]


class KeyPoint(NamedTuple):
    """A sentence or two that a reader should not miss."""

    text: str
    concern: bool = False


@dataclass(frozen=True)
class KeyPoints:
    """A list of findings."""

    items: Sequence[KeyPoint]


@dataclass(frozen=True)
class Notice:
    """A statement in a box, such as that the patients are simulated."""

    title: str
    text: str
    caution: bool = True


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Listing:
    """Lines to be copied exactly: settings, or a command."""

    text: str


@dataclass(frozen=True)
class QuotedCard:
    """A card as a clinician would have seen it."""

    indicator: str
    summary: str
    detail: str  # Markdown


@dataclass(frozen=True)
class Section:
    """A heading, and what comes under it."""

    title: str
    blocks: Sequence["Block"]
    new_page: bool = False
    keep_together: bool = False


Block = (
    str
    | Facts
    | ReportTable
    | Headlines
    | KeyPoints
    | Notice
    | Note
    | Listing
    | QuotedCard
    | Plots
    | Bars
    | TrackChart
    | Section
)


@dataclass(frozen=True)
class Document:
    """A report, from its title to its last block."""

    title: str
    subtitle: str
    blocks: Sequence[Block]
    patient_data: bool = False  # every printed page says so
