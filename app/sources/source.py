"""SOURCE, as the commands take it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from app.chart.chart import Chart
from app.sources.fhir.fetch import PARTS
from app.sources.files import FileSource
from app.sources.server import ServerSource
from app.terminology.lookup import Terminology

STORE = "store"  # the service's own; a folder of that name is ./store


class Source(Protocol):
    unreadable_lines: int
    caveats: Sequence[str]  # what whoever trains on it should be told, once the patients have been listed

    def patient_ids(self) -> list[str]: ...

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """With a time, the chart may hold no more than an assessment at that time needs."""


def open_source(
    name: str, terminology: Terminology, token: str | None = None, kinds: Collection[str] = PARTS
) -> Source:
    if name.lower().startswith(("http://", "https://")):
        return ServerSource(name, terminology, token, kinds)
    return FileSource(Path(name), terminology)
