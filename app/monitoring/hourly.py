"""Monitoring's hourly run. Every process may attempt it, and the store gives each hour to only one."""

import msgspec

from app.chart.time import DAY, HOUR, MINUTE, to_datetime
from app.delivery.ledger import Ledger
from app.monitoring import feeds
from app.monitoring.drift import drift
from app.monitoring.findings import FAULTS, FIGURES, Monitoring, active_faults
from app.monitoring.outcomes import alert_counts, realised
from app.monitoring.overrides import overrides
from app.monitoring.stays import StaySummary
from app.monitoring.summarise import HourCounts, summarise_hour
from app.registry.local_ppv import save_counts
from app.store import monitoring as store
from app.store import watermarks

SUMMARISED_TO = "surveillance_hour"  # the watermark's stored name
PAST_THE_HOUR = 6 * MINUTE  # by when each patient's assessment for the hour has been made
GRACE = 4 * MINUTE  # for a poll that began before then to be committed
KEPT_FOR = 90 * DAY
OVERRIDES_OVER = 30 * DAY
MOST_HOURS_A_RUN = 24  # when catching up, so that the process can stop in between


def run_monitoring(ledger: Ledger, now: float, retention_days: float | None = None) -> None:
    """Summarise the hours that have ended. Once up to date, check the feeds and recompute the figures."""
    latest = (now - GRACE - PAST_THE_HOUR) // HOUR * HOUR + PAST_THE_HOUR
    for _ in range(MOST_HOURS_A_RUN):
        end = _summarise_next_hour(ledger, latest)
        if end is None:
            return
        if end == latest:
            _update_findings(ledger, latest, min(KEPT_FOR, retention_days * DAY) if retention_days else KEPT_FOR)
            return


def _summarise_next_hour(ledger: Ledger, latest: float) -> float | None:
    """Summarise the next hour and return its end, or None if there is none or another process has done it."""
    with ledger.database.reading() as connection:
        done = max(watermarks.read(connection).get(SUMMARISED_TO, 0), latest - KEPT_FOR)
        if done >= latest:
            return None
        first = store.first_assessment_from(connection, done)
        end = latest if first is None else min(done + ((first - done) // HOUR + 1) * HOUR, latest)
        stays, hour = summarise_hour(connection, end, active_faults(connection))
    # All the work is done before the lock is taken, since under SQLite the hooks wait for it.
    rows = [(key, stay.last_at, _json(stay)) for key, stay in stays.items()]
    with ledger.database.transaction() as connection:
        if not watermarks.advance(connection, SUMMARISED_TO, end):
            return None
        store.save_stays(connection, rows)
        if hour.patients:
            store.save_hour(connection, end, _json(hour))
    return end


def _update_findings(ledger: Ledger, now: float, kept_for: float) -> None:
    with ledger.database.transaction() as connection:
        store.forget(connection, stays_before=now - kept_for, hours_before=now - feeds.LEARNS_FROM)
    with ledger.database.reading() as connection:
        stays = [msgspec.json.decode(body, type=StaySummary) for body in store.stays(connection)]
        hours = [msgspec.json.decode(body, type=HourCounts) for body in store.hours(connection)]
        earlier_faults, alerts = active_faults(connection), store.alerts_since(connection, now - OVERRIDES_OVER)

    # The feeds first, so that nothing wrong with the figures can hold up an alert.
    faults = {fault.concept: fault for fault in feeds.faults(earlier_faults, hours, stays, now)}
    texts: dict[str, str | None] = {fault.topic: None for fault in earlier_faults.values()}  # None clears its alert
    texts |= {fault.topic: fault.text for fault in faults.values()}
    with ledger.database.transaction() as connection:
        store.save_finding(connection, FAULTS, _json(faults))
        for topic, text in texts.items():
            ledger.set_fault(connection, topic, text, now)

    figures = Monitoring(
        as_of=to_datetime(now),
        since=to_datetime(min(stay.first_at for stay in stays)) if stays else None,
        simulated=ledger.demo,
        drift=drift(stays, now),
        models=realised(stays, now),
        overrides=overrides(alerts),
    )
    counts = {} if ledger.demo else alert_counts(stays, now)  # no PPV may rest on simulated patients
    with ledger.database.transaction() as connection:
        store.save_finding(connection, FIGURES, _json(figures))
        save_counts(connection, "monitored", counts)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
