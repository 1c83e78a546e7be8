"""The `worker` process, which shares polling with others through Procrastinate's queue in PostgreSQL."""

import asyncio
import signal
from collections.abc import Sequence
from typing import Any

import procrastinate
import stamina

from app.errors import ConfigurationError
from app.logs import log, log_crash
from app.polling.clock import SteadyClock
from app.polling.scheduler import Scheduler
from app.site import Site
from app.sources.fhir.client.requests import connection_pool
from app.store import poll_queue

PATIENTS_PER_TASK = 20
TASKS_AT_ONCE = 8
RECONNECT_AFTER = 1.0  # seconds


class _QueueStoppedError(Exception):
    """The queue's worker ended without being asked to."""


async def work(site: Site) -> None:
    """Poll a share of the census, until SIGINT or SIGTERM."""
    if not site.database.is_postgresql or not site.fhir_base:
        raise ConfigurationError("A worker needs fhir_url and a PostgreSQL database_url. With SQLite, `serve` polls.")
    main_task = asyncio.current_task()
    assert main_task
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, main_task.cancel)

    async with connection_pool(site.settings.fhir_timeout) as http:
        scheduler = Scheduler(site, site.ledger(), http, SteadyClock())
        log.info("worker started", models=list(site.config.models))
        # Procrastinate's worker stops when PostgreSQL restarts, with or without an error.
        async for attempt in stamina.retry_context(
            on=_QueueStoppedError, attempts=None, timeout=None, wait_initial=RECONNECT_AFTER, wait_max=RECONNECT_AFTER
        ):
            with attempt:
                try:
                    await _serve_queue(site, scheduler)
                except Exception as error:
                    log_crash(error)
                if not main_task.cancelling():
                    raise _QueueStoppedError


async def _serve_queue(site: Site, scheduler: Scheduler) -> None:
    await asyncio.to_thread(poll_queue.install, site.database)
    url = site.database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    queue = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, min_size=1, max_size=4, timeout=5))

    @queue.task(name="poll")
    async def poll(keys: list[int]) -> None:
        assert scheduler.poller
        await scheduler.poller.poll(keys)

    async def dispatch(keys: Sequence[int]) -> None:
        chunks: list[Any] = [
            {"keys": list(keys[at : at + PATIENTS_PER_TASK])} for at in range(0, len(keys), PATIENTS_PER_TASK)
        ]
        if chunks:
            await poll.batch_defer_async(*chunks)

    async def cycle() -> None:
        workers = await asyncio.to_thread(poll_queue.tidy_and_count_workers, site.database)
        scheduler.rate_limiter.per_second = site.settings.fhir_requests_per_second / max(workers, 1)
        await scheduler.cycle(dispatch)

    async with queue.open_async(), scheduler.running(cycle):
        await queue.run_worker_async(
            concurrency=TASKS_AT_ONCE,
            delete_jobs="always",
            install_signal_handlers=False,
            fetch_job_polling_interval=min(site.settings.poll_seconds / 4, 5),
            shutdown_graceful_timeout=5,
        )
