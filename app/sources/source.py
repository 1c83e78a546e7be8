"""The interface of a SOURCE: the server, file or folder from which a command reads charts."""

from collections.abc import Sequence
from typing import Protocol

from app.chart.chart import Chart

STORE = "store"  # the SOURCE that means the service's own database; write a folder of that name as ./store


class ChartSource(Protocol):
    """Anything that can list patients and give their charts."""

    unreadable_lines: int  # of NDJSON; 0 for a format that has none
    caveats: Sequence[str]  # warnings about the source as a whole, complete once the patients have been listed

    def patient_ids(self) -> list[str]:
        """Return the id of every patient in the source."""

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Return a patient's chart. Given `at`, it may hold only what an assessment at that time needs."""


def is_server(name: str) -> bool:
    """Return True if a SOURCE argument is a URL and not a path."""
    return name.lower().startswith(("http://", "https://"))
