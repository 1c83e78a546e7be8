"""What monitoring has found: the JSON of `GET /v1/monitoring`, and its main figures for Prometheus."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection

from app.chart.time import HOUR, to_datetime
from app.monitoring.drift import Drift
from app.monitoring.feeds import DetectedFault
from app.monitoring.figures import Share
from app.monitoring.outcomes import Realised
from app.monitoring.overrides import Overrides
from app.store import monitoring as store

FIGURES, FAULTS = "figures", "faults"  # the names under which the findings are stored
STALE_AFTER = 3 * HOUR

Labels = dict[str, str]


class FeedFault(msgspec.Struct, frozen=True):
    """A concept that has stopped arriving, or has changed unit."""

    concept: str
    kind: str  # silent or unit
    since: datetime
    summary: str


class Monitoring(msgspec.Struct, frozen=True, kw_only=True):
    """How the feeds, the models and the alerts are doing at this hospital."""

    as_of: datetime | None = None
    since: datetime | None = None  # when the earliest stay in these figures was first watched
    stale: bool = True
    simulated: bool = False
    feeds: list[FeedFault] = []
    drift: list[Drift] = []
    models: list[Realised] = []
    overrides: list[Overrides] = []


def active_faults(connection: Connection) -> dict[str, DetectedFault]:
    """Return the feed faults that have not recovered, by concept."""
    return msgspec.json.decode(store.finding(connection, FAULTS) or "{}", type=dict[str, DetectedFault])


def latest_findings(connection: Connection, now: float) -> Monitoring:
    """Return the stored findings of the last hourly run. Nothing is computed."""
    figures = msgspec.json.decode(store.finding(connection, FIGURES) or "{}", type=Monitoring)
    feeds = [
        FeedFault(fault.concept, fault.kind, to_datetime(fault.since), fault.text)
        for fault in active_faults(connection).values()
    ]
    stale = figures.as_of is None or now - figures.as_of.timestamp() > STALE_AFTER
    return msgspec.structs.replace(figures, feeds=feeds, stale=stale)


def gauges(figures: Monitoring) -> Iterator[Metric]:
    """Yield the main figures as Prometheus gauges. One that is withheld, for too small a group, has no sample."""
    yield _gauge("monitoring_stale", "1 if the monitoring figures are over 3 h old", [({}, figures.stale)])
    faults = [({"concept": fault.concept, "kind": fault.kind}, 1) for fault in figures.feeds]
    yield _gauge("feed_fault", "1 for a feed that is silent or has changed unit", faults)

    drifts = [({"kind": row.kind, "name": row.name, "version": row.version or ""}, row) for row in figures.drift]
    shifted = [(labels, drift.drifted) for labels, drift in drifts if drift.shift]
    missing = [(labels, drift.missingness_drifted) for labels, drift in drifts if drift.missing_p is not None]
    yield _gauge("drift", "1 if this input or score has drifted", shifted)
    yield _gauge("missingness_drift", "1 if the share of patients without it has drifted", missing)

    models = [({"model": row.model, "version": row.version, "label": row.label}, row) for row in figures.models]
    yield _shares("realised_ppv", "PPV by stay", [(labels, model.ppv) for labels, model in models])
    yield _shares("realised_sensitivity", "Sensitivity by stay", [(labels, row.sensitivity) for labels, row in models])
    overridden = [({"topic": topic.topic}, topic.overridden) for topic in figures.overrides]
    yield _shares("override_rate", "The share of alerts overridden", overridden)


def _shares(name: str, meaning: str, shares: Iterable[tuple[Labels, Share]]) -> Metric:
    samples = (
        (labels | {"bound": bound}, value)
        for labels, figure in shares
        if figure.share
        for bound, value in msgspec.structs.asdict(figure.share).items()
    )
    return _gauge(name, f"{meaning}, with its 95% interval", samples)


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Labels, float]]) -> Metric:
    family = GaugeMetricFamily(f"sepsis_cds_{name}", meaning)
    for labels, value in samples:
        family.add_sample(family.name, labels, float(value))
    return family
