"""Keeps the stored census in step with the EHR's, and raises an alert when the EHR's cannot be trusted."""

import asyncio

from app.chart.time import HOUR
from app.delivery.ledger import Ledger
from app.errors import FhirServerError
from app.logs import log
from app.polling import census
from app.polling.holds import beds_to_hold
from app.site import Site
from app.sources.fhir.client.requests import FhirClient
from app.store import beds, watermarks

DROPPED, UNKNOWN_UNIT = "censusdropped", "censusunknown"  # topics of operational alerts
CENSUS_TIMEOUTS = 6  # reading the census may take this many times `fhir_timeout`


class CensusSync:
    """Reads a census that comes from Locations or a List, one reading at a time."""

    def __init__(self, site: Site, ledger: Ledger, client: FhirClient) -> None:
        self._site, self._ledger, self._client = site, ledger, client
        self._locations = (
            census.LocationCensusReader(client, site.settings) if site.settings.watched_locations else None
        )
        self._reading = asyncio.Lock()  # a cycle that finds a slow reading still under way skips its own
        self._logged: dict[str, str | None] = {}

    async def refresh(self, now: float) -> None:
        """Read the census and store it. One that cannot be read completely and in time discharges nobody."""
        settings = self._site.settings
        if not (self._locations or settings.watched_lists) or self._reading.locked():
            return
        async with self._reading:
            try:
                async with asyncio.timeout(CENSUS_TIMEOUTS * settings.fhir_timeout):
                    await self._refresh(now)
            except (FhirServerError, TimeoutError) as error:
                log.warning("census not read", cause=str(error) or "the server was too slow")
                await asyncio.to_thread(self._count_error)

    async def _refresh(self, now: float) -> None:
        listed = await self._locations.read(now) if self._locations else await self._read_lists(now)
        missing = await asyncio.to_thread(self._missing_from, listed, now)
        places = self._locations.tree.nodes if self._locations else None
        holds = await beds_to_hold(self._client, missing, len(listed), places, now)
        held = holds.away_briefly | holds.unexplained
        await asyncio.to_thread(census.apply, self._ledger, self._site.source, listed, now, held)

        if count := len(holds.unexplained):
            lost = f"The census has lost {count} {'patient' if count == 1 else 'patients'} with no sign of discharge"
            await self._set_fault(DROPPED, f"{lost}. Their beds are held; new admissions may be missed", now)
        elif listed:  # a census that stays empty has not recovered just because the holds have run out
            await self._set_fault(DROPPED, None, now)
        await self._set_fault(UNKNOWN_UNIT, self._misspelling(), now)

    def _misspelling(self) -> str | None:
        """Return what is wrong if the settings name a Location or a unit that the EHR does not have."""
        if self._locations and (unknown := ", ".join(self._locations.unknown_locations())):
            return f"The EHR shows no Location {unknown}, so nobody there is watched. Check census_locations"
        if self._locations and (unknown := ", ".join(self._locations.tree.unclaimed_settings())):
            return f"No watched Location is the unit {unknown}, so its recipients are never paged. Check units"
        return None

    async def _read_lists(self, now: float) -> census.Census:
        settings = self._site.settings
        listed: census.Census = {}
        try:
            for list_id in settings.watched_lists:
                listed |= await census.read_list(self._client, settings, list_id, now)
            return listed
        except FhirServerError as error:
            if error.status in (404, 410):
                fault = "The EHR has no such List, so nobody new is watched. Check census_list"
                await self._set_fault(UNKNOWN_UNIT, fault, now)
            raise

    def _missing_from(self, listed: census.Census, now: float) -> list[str]:
        """Return the patients whom the census lacks and whose beds may still be held."""
        longest = self._site.settings.census_hold_hours * HOUR
        with self._ledger.database.reading() as connection:
            occupied = beds.occupied(connection, self._site.source)
        return [
            bed.patient_id
            for bed in occupied
            if bed.patient_id not in listed and now - (bed.missing_since or now) < longest
        ]

    async def _set_fault(self, topic: str, fault: str | None, now: float) -> None:
        """Raise the operational alert and log it once, or with no fault clear it."""
        if fault and fault != self._logged.get(topic):
            log.error(fault)
        self._logged[topic] = fault

        def record() -> None:
            with self._ledger.database.transaction() as connection:
                self._ledger.set_fault(connection, topic, fault, now)

        await asyncio.to_thread(record)

    def _count_error(self) -> None:
        with self._ledger.database.transaction() as connection:
            watermarks.add(connection, watermarks.FHIR_ERRORS, 1)
