"""The formats that a SOURCE on disk may be in, besides FHIR JSON and PhysioNet records.

To add one, write a module with the two functions of `SourceFormat`, and list it in `FORMATS`.
"""

from pathlib import Path
from typing import Protocol

from app.sources import clif
from app.sources.source import ChartSource
from app.terminology.lookup import Terminology


class SourceFormat(Protocol):
    """A module that reads one format. Every command imports it, so it imports slow libraries only in `open_source`."""

    def recognises(self, path: Path) -> bool:
        """Return True if the file or folder is in this format. It may not exist."""

    def open_source(self, path: Path, terminology: Terminology) -> ChartSource:
        """Return the charts in a file or folder that this format recognises."""


FORMATS: list[SourceFormat] = [clif]


def format_of(path: Path) -> SourceFormat | None:
    """Return the first format that recognises a path, or None if it is left to `FileSource`."""
    return next((source_format for source_format in FORMATS if source_format.recognises(path)), None)
