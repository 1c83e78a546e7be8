"""How each model version's alerts have turned out at this hospital, kept so that every process states the same PPV."""

from collections.abc import Mapping
from typing import Literal

import msgspec
from sqlalchemy import Connection

from app.predictors.card import AlertCounts
from app.store import monitoring as store

CountSource = Literal["monitored", "replayed"]
NEWEST_FIRST: tuple[CountSource, ...] = ("monitored", "replayed")
CountsByVersion = dict[str, AlertCounts]  # by version_key


def version_key(name: str, version: str) -> str:
    """Return the key that a model version's counts are kept under."""
    return f"{name} {version}"


def read_counts(connection: Connection, source: CountSource) -> CountsByVersion:
    """Return the counts from the service's own monitoring, or from the last replay of the hospital's history."""
    return msgspec.json.decode(store.finding(connection, f"{source} alerts") or "{}", type=CountsByVersion)


def save_counts(connection: Connection, source: CountSource, counts: Mapping[str, AlertCounts]) -> None:
    """Replace all the counts from that source."""
    store.save_finding(connection, f"{source} alerts", msgspec.json.encode(counts).decode())
