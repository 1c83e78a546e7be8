"""SOURCE, as the commands take it."""

from collections.abc import Sequence
from typing import Protocol

from app.chart.chart import Chart

STORE = "store"  # the service's own; a folder of that name is ./store


class Source(Protocol):
    unreadable_lines: int
    caveats: Sequence[str]  # what whoever trains on it should be told, once the patients have been listed

    def patient_ids(self) -> list[str]: ...

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """With a time, the chart may hold no more than an assessment at that time needs."""


def is_server(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))
