"""The service, the simulated ICU that it watches, and the clock that they share."""

import asyncio
import time
from datetime import datetime, timedelta
from pathlib import Path

import httpx

from app.delivery.answers import answer_alert
from app.delivery.channels.paging import Paging
from app.demo.ehr import ehr_router
from app.demo.fhir_server import FhirServer
from app.demo.icu import HISTORY, Icu
from app.demo.pagers import Pagers, pagers_router
from app.demo.past import store_past_month
from app.logs import log_crash
from app.polling.scheduler import Scheduler
from app.service import create_app
from app.settings import Settings
from app.simulator.fhir.admission import ADULT_ICU, PEDIATRIC_ICU
from app.site import Site
from app.store import alerts
from app.store.answers import Answer
from app.unit_settings import UnitSettings
from app.web.rendering import PageRenderer

UNITS = {"Adult ICU": ADULT_ICU, "Pediatric ICU": PEDIATRIC_ICU}
HOUR = timedelta(hours=1)
STEP = timedelta(minutes=10)
ANSWERED_AFTER = timedelta(hours=4)  # by the simulated staff, if you have not


class Simulation:
    """The demo's service. Its clock waits for the poller, so a slow machine makes it slower and never stale."""

    refresh_seconds = 3  # real seconds for each STEP
    seconds_an_hour = refresh_seconds * HOUR / STEP

    def __init__(self, home: Path, origin: str, opens: datetime) -> None:
        self._opens = opens.replace(second=0, microsecond=0)
        self.paused = False
        self.icu = Icu(self._opens)
        pagers = Pagers(self.clock)
        units = {
            name: UnitSettings(
                census_locations=[location],
                recipients=[pagers.recipient("charge nurse"), pagers.recipient("ICU doctor", after_minutes=30)],
            )
            for name, location in UNITS.items()
        }
        # model_construct, unlike the constructor, reads none of this machine's own settings.
        settings = Settings.model_construct(
            home=home,
            fhir_url=f"{origin}/fhir",
            public_url=origin,
            units=units,
            reread_minutes=360,
            stale_seconds=1.5 * HOUR.total_seconds(),
            fhir_requests_per_second=1e6,
            retention_days=45,
        )
        self.site = Site(settings, demo=True)
        transport = httpx.MockTransport(FhirServer(self.icu, self.site.source, first_outage=self._opens - STEP))
        self.api = create_app(self.site, no_auth=True, clock=self.clock, transport=transport)
        # The service's own timers go by the real clock. This one is run at each step, as a worker would be.
        self._ledger = self.site.ledger()
        self._scheduler = Scheduler(self.site, self._ledger, httpx.AsyncClient(transport=transport), self.clock)
        self.api.state.simulation = self
        pages = PageRenderer(self.site, self.clock, templates=[Path(__file__).parent / "templates"])
        self.api.include_router(ehr_router(pages, self.site))
        self.api.include_router(pagers_router(pages, settings, pagers))

    def clock(self) -> float:
        """Return the simulated time."""
        return self.icu.now.timestamp()

    async def live_through_history(self) -> None:
        """Store the month before the demo opens, poll its last hours, and work out the monitoring figures."""
        store_past_month(self.site, "Adult ICU", until=self.icu.now)
        await self.step(timedelta())
        for _ in range(HISTORY // HOUR):
            await self.step(HOUR)
        self._scheduler.update_monitoring()

    async def run(self) -> None:
        """Move the clock on, step by step, until cancelled."""
        took = 0.0
        while True:
            await asyncio.sleep(max(self.refresh_seconds - took, took))  # at most half of a core
            began = time.monotonic()
            try:
                if not self.paused:
                    await self.step(STEP)
            except Exception as error:
                log_crash(error)
            took = time.monotonic() - began

    async def step(self, by: timedelta) -> None:
        """Move the clock on, poll, and send the pages that are due."""
        self.icu.advance(by)
        await self._scheduler.cycle()
        await self._scheduler.courier.deliver(Paging.name)
        await asyncio.to_thread(self._after_polling)

    def _after_polling(self) -> None:
        """Do the housekeeping, and have the simulated staff answer what has waited too long."""
        self._scheduler.run_housekeeping()
        with self.site.database.reading() as connection:
            active = alerts.listed(connection)
        for alert in active:
            unanswered = alert.patient_id and alert.status == "open"
            if unanswered and self.icu.now - (alert.status_at or alert.raised_at) >= ANSWERED_AFTER:
                answer_alert(
                    self._ledger, alert.id, Answer(action="acknowledge", by="Simulated nurse", at=self.icu.now)
                )
