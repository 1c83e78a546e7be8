"""Writes a report's files: all or none, with patient data kept private and outside text kept as text."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from app.chart.time import iso
from app.reports.document import Document
from app.reports.document.html import html

REPORT = "report.html"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TIME_COLUMNS = ("time", "time_zero", "start", "end")


class WrittenReport(NamedTuple):
    """A report, and whose data went into the files beside it."""

    report: Document
    patients: dict[str, set[str]]  # ids, by the name of each file that holds patient data


@contextmanager
def drafts_for(folder: Path) -> Iterator[Path]:
    """Yield a folder whose files move into place at the end, so that a failed run leaves the last good ones."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".drafts-") as drafts:
        yield Path(drafts)
        for draft in Path(drafts).iterdir():
            draft.replace(folder / draft.name)


def write_html(report: Document, path: Path) -> None:
    """Write a report. One with patient data is readable by its owner alone."""
    if report.patient_data:
        path.touch(mode=0o600)
    path.write_text(html(report), "utf-8")


@contextmanager
def patient_csv(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[object]], None]]:
    """Yield a function that appends records to a CSV file, which its owner alone can read."""
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(columns)

        def append(records: Iterable[object]) -> None:
            writer.writerows([_cell(name, getattr(record, name)) for name in columns] for record in records)

        yield append


def _cell(column: str, value: object) -> object:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, float):
        return iso(value) if column in _TIME_COLUMNS or column.endswith("_at") else f"{value:g}"
    if isinstance(value, tuple):
        return " ".join(value)
    # An id that a spreadsheet would run as a formula stays text.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
