"""Everything that runs on a timer. Any number of processes may run it: the store decides who does what."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

import httpx

from app.cache.provider import ChartProvider
from app.chart.time import DAY, HOUR, MINUTE
from app.delivery.answers import end_snoozes
from app.delivery.channels.channel import Transports
from app.delivery.courier import Courier
from app.delivery.going_live import announce_withheld_alerts
from app.delivery.ledger import Ledger
from app.monitoring.hourly import run_monitoring
from app.polling.alarm import DatabaseAlarm
from app.polling.census_sync import CensusSync
from app.polling.clock import Action, SteadyClock, Timers
from app.polling.poller import Poller
from app.polling.status import Bed, census_status, origin_of
from app.site import Site
from app.sources.fhir.client.rate_limit import RateLimiter
from app.sources.fhir.client.requests import FhirClient
from app.store import beds, outbox, retention, sessions, watermarks
from app.store.health import DatabaseHealth

Dispatch = Callable[[Sequence[int]], Awaitable[object]]
DELIVER_EVERY = 2.0  # seconds
HOUSEKEEPING_EVERY = 30.0
REQUESTS_AT_ONCE = 6  # for one patient, or for the census
CHECK_DATABASE_EVERY = 5.0
THREADS = 64  # most are idle, or waiting for a database that has stalled; there must be some left to assess with
UNDELIVERED_AFTER = 10 * MINUTE


class Scheduler:
    """Polls the census, delivers messages, and watches for the service's own faults."""

    def __init__(self, site: Site, ledger: Ledger, http: httpx.AsyncClient, clock: Callable[[], float]) -> None:
        self._site, self._ledger, self._clock = site, ledger, clock
        settings = site.settings
        self.rate_limiter = RateLimiter(settings.fhir_requests_per_second)
        if isinstance(clock, SteadyClock):
            http.event_hooks["response"].append(clock.compare_with)

        def new_client() -> FhirClient:
            """Return a client with its own request slots, so that its hung requests cannot hold up another's."""
            return FhirClient(
                http,
                site.endpoint(site.source),
                concurrency=REQUESTS_AT_ONCE,
                rate_limiter=self.rate_limiter,
                batches=True,
            )

        self.provider = ChartProvider(site, clock)
        polling_client = new_client() if site.fhir_base else None
        self.poller = Poller(site, ledger, self.provider, polling_client.sibling, clock) if polling_client else None
        self._census = CensusSync(site, ledger, new_client()) if site.fhir_base else None
        self.courier = Courier(ledger.channels, Transports(http, new_client, ledger.database, clock))
        self.database_health = DatabaseHealth(
            ledger.database, remember_for=2 * settings.poll_seconds + CHECK_DATABASE_EVERY
        )
        self.database_alarm = DatabaseAlarm(self.database_health, self.courier, clock)

    async def cycle(self, dispatch: Dispatch | None = None) -> None:
        """Read the census and poll it, here or through `dispatch`. Only the first process to call in a cycle does."""
        if self.poller is None or self._census is None:
            return
        if not await asyncio.to_thread(self._claim_cycle, self.poller.cycle_start()):
            return
        census, poll, known = self._census, dispatch or self.poller.poll, await asyncio.to_thread(self._census_keys)

        async def poll_new_admissions() -> None:
            await census.refresh(self._clock())
            if admitted := sorted({*await asyncio.to_thread(self._census_keys)}.difference(known)):
                await poll(admitted)

        # Those already known need not wait for a census search that hangs.
        await asyncio.gather(poll_new_admissions(), poll(known))

    def _claim_cycle(self, start: float) -> bool:
        with self._ledger.database.transaction() as connection:
            return watermarks.advance(
                connection, watermarks.CENSUS_CYCLE, start, or_back_by=2 * self._site.settings.poll_seconds
            )

    def _census_keys(self) -> list[int]:
        with self._ledger.database.reading() as connection:
            return [bed.key for bed in beds.occupied(connection, self._site.source)]

    def run_housekeeping(self) -> None:
        """Check for the service's own faults, withheld alerts, ended snoozes and expired data.

        Replicas run this as well as workers, so that dead workers are noticed.
        """
        now = self._clock()
        faults = self._faults(now)
        with self._ledger.database.transaction() as connection:
            for topic, fault in faults.items():
                self._ledger.set_fault(connection, topic, fault, now)
        announce_withheld_alerts(self._ledger, now)
        end_snoozes(self._ledger, now)
        self._clean_up(now)

    def _faults(self, now: float) -> dict[str, str | None]:
        """Return, by topic, the summary of each operational alert that should be active, and None for the others."""
        settings, database = self._site.settings, self._ledger.database
        with database.reading() as connection:
            status, stored_watermarks = census_status(connection, settings, now), watermarks.read(connection)
            waiting_since = outbox.oldest(connection, list(self.courier.senders))
        if origin_of(settings) != "roster" and watermarks.CENSUS_EXPECTED_FROM not in stored_watermarks:
            with database.transaction() as connection:
                watermarks.advance(connection, watermarks.CENSUS_EXPECTED_FROM, now)
        stale = sum(bed.stale for bed in status.patients)
        stale_charts = f"{stale} of {len(status.patients)} charts are stale: those patients are not being watched"
        undelivered = now - (waiting_since or now) > UNDELIVERED_AFTER
        stepped = self._clock.seconds_ahead() if isinstance(self._clock, SteadyClock) else 0
        clock_fault = f"The machine's clock stepped back {stepped / MINUTE:.0f} min. The service keeps the earlier time"
        return {
            "censusstale": "The census is stale: new admissions are not being watched" if status.stale else None,
            "chartsstale": stale_charts if stale else None,
            "undelivered": "Alerts are not being delivered" if undelivered else None,
            "clockstepped": clock_fault if stepped > MINUTE else None,
            "modelfailed": _model_failures(status.patients),
        }

    def _clean_up(self, now: float) -> None:
        """Delete what has expired, once an hour; and again at the next call if there was too much to do at once."""
        database, days = self._ledger.database, self._site.settings.retention_days
        with database.transaction() as connection:
            if not watermarks.advance(connection, watermarks.CLEANED_AT, now // HOUR, or_back_by=1):
                return
            sessions.forget_expired(connection, time.time())
        if days and not retention.forget_before(database, now - days * DAY):
            with database.transaction() as connection:
                watermarks.add(connection, watermarks.CLEANED_AT, -1)

    def update_monitoring(self) -> None:
        """Update drift, realised performance and the state of the feeds. There is new work once an hour."""
        run_monitoring(self._ledger, self._clock(), self._site.settings.retention_days)

    @asynccontextmanager
    async def running(self, cycle: Action | None) -> AsyncIterator[None]:
        """Run housekeeping, monitoring and delivery until the block ends, and polling too if given a cycle to run."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        period, timers = self._site.settings.poll_seconds, Timers()
        if cycle:  # cycles may overlap: a patient whose EHR hangs must not delay the next
            timers.at_fixed_rate(cycle, period, self._clock)
        timers.once(partial(asyncio.to_thread, announce_withheld_alerts, self._ledger, self._clock()))
        timers.with_pause(self.database_alarm.check, min(period, CHECK_DATABASE_EVERY))
        for action in (self.run_housekeeping, self.update_monitoring):
            timers.with_pause(partial(asyncio.to_thread, action), min(period, HOUSEKEEPING_EVERY))
        for channel in self.courier.senders:
            timers.with_pause(partial(self.courier.deliver, channel), min(period, DELIVER_EVERY))
        try:
            yield
        finally:
            await timers.stop()


def _model_failures(patients: list[Bed]) -> str | None:
    """Return the summary of the operational alert for live models that crash, or None if none does."""
    affected = [bed for bed in patients if bed.failed_models]
    if not affected:
        return None
    names = ", ".join(sorted({name for bed in affected for name in bed.failed_models}))
    return f"A model ({names}) fails on {len(affected)} of {len(patients)} patients. The other alerts still work"
