"""Prometheus metrics, read from the store so that every replica gives the whole picture. None names a patient."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from app.monitoring.findings import gauges, latest_findings
from app.polling.status import census_status
from app.settings import Settings
from app.store import beds, counts, outbox, watermarks


def metrics_text(connection: Connection | None, settings: Settings, now: float, *, healthy: bool = True) -> bytes:
    """Return the metrics in Prometheus's text format. With no connection, those of the process alone."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("sepsis_cds_database_healthy", "1 if the database can be read and written", registry=registry).set(healthy)
    if connection:
        registry.register(_StoreCollector(connection, settings, now))
    return generate_latest(registry)


class _StoreCollector(Collector):
    def __init__(self, connection: Connection, settings: Settings, now: float) -> None:
        self._connection, self._settings, self._now = connection, settings, now

    def collect(self) -> Iterator[Metric]:
        connection, now = self._connection, self._now
        status, stored_watermarks = census_status(connection, self._settings, now), watermarks.read(connection)
        occupied = status.patients
        oldest_chart = max((bed.data_age_seconds for bed in occupied), default=0)
        waiting, waiting_since = outbox.backlog(connection)
        for name, meaning, value in (
            ("data_age_seconds", "The oldest chart on the census", oldest_chart),
            ("stale_patients", "Patients whose chart is stale", sum(bed.stale for bed in occupied)),
            ("census_stale", "1 if the census itself is stale", status.stale),
            ("cycle_seconds", "From a cycle's start to the end of its last poll", beds.longest_poll_lag(connection)),
            ("undelivered", "Messages in the outbox", waiting),
            ("undelivered_age_seconds", "The oldest message in the outbox", now - (waiting_since or now)),
        ):
            yield GaugeMetricFamily(f"sepsis_cds_{name}", meaning, float(value))
        yield CounterMetricFamily("sepsis_cds_polls", "Patients polled", stored_watermarks.get(watermarks.POLLS, 0))
        errors = stored_watermarks.get(watermarks.FHIR_ERRORS, 0)
        yield CounterMetricFamily("sepsis_cds_fhir_errors", "Failed FHIR reads in polling", errors)

        states = Counter((bed.state,) for bed in occupied)
        abstaining = Counter((model,) for bed in occupied for model, risk in bed.risks.items() if risk is None)
        yield _labelled("patients", "Patients on the census", ["state"], states)
        yield _labelled("abstentions", "Patients on the census that a model abstains for", ["model"], abstaining)
        yield _labelled("alerts", "Stored alerts", ["topic", "status"], counts.alerts_by_topic_and_status(connection))
        yield from gauges(latest_findings(connection, now))


def _labelled(name: str, meaning: str, labels: list[str], tally: Counter[Any]) -> Metric:
    family = GaugeMetricFamily(f"sepsis_cds_{name}", meaning, labels=labels)
    for values, count in tally.items():
        family.add_metric(values, count)
    return family
