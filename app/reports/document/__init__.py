"""A document as blocks, so that every report shares one vocabulary, and its HTML and Markdown say the same thing."""

from app.reports.document.blocks import (
    Block,
    Document,
    Facts,
    Headline,
    Headlines,
    KeyPoint,
    KeyPoints,
    Listing,
    Note,
    Notice,
    QuotedCard,
    ReportTable,
    Section,
)
from app.reports.document.markdown import markdown, markdown_table
from app.reports.document.plots import Axis, Bars, Dot, Line, Plot, Plots, Track, TrackChart

__all__ = [
    "Axis",
    "Bars",
    "Block",
    "Document",
    "Dot",
    "Facts",
    "Headline",
    "Headlines",
    "KeyPoint",
    "KeyPoints",
    "Line",
    "Listing",
    "Note",
    "Notice",
    "Plot",
    "Plots",
    "QuotedCard",
    "ReportTable",
    "Section",
    "Track",
    "TrackChart",
    "markdown",
    "markdown_table",
]
