"""Polls patients. Workers and the single-process service both call `Poller.poll`."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from app.alerts.live import Reassess
from app.assessment.assess import assess, assess_together
from app.assessment.assessment import Assessment
from app.assessment.batch import AssessmentConfig
from app.cache.provider import ChartProvider
from app.cache.refresh import RefreshResult
from app.chart.chart import Chart
from app.delivery.ledger import Ledger
from app.logs import log_crash
from app.polling.slots import PollSlots
from app.site import Site
from app.sources.fhir.client.requests import FhirClient
from app.store import beds, charts, patients, watermarks

T = TypeVar("T")
CLAIMS_AT_ONCE = 2000
COMMITS_AT_ONCE = 16
MOST_BYTES_TOGETHER = 2**25  # of settled charts; past this, assessing them together saves nothing
WAIT_FOR_OTHERS = 0.02  # seconds


class _Poll(NamedTuple):
    """One patient's poll, on its way to being stored."""

    patient: beds.Claim
    refreshed: RefreshResult
    assessed: tuple[Assessment, Reassess] | None = None


class Poller:
    """Fetches, assesses and stores patients. `new_client` gives each poll a client with its own request slots."""

    def __init__(
        self,
        site: Site,
        ledger: Ledger,
        provider: ChartProvider,
        new_client: Callable[[], FhirClient],
        clock: Callable[[], float],
    ) -> None:
        self._site, self._ledger, self._provider, self._clock = site, ledger, provider, clock
        self._new_client = new_client
        self._slots = PollSlots()
        self._one_thread = asyncio.Lock()  # more threads would only compete with the hooks for the GIL
        self._awaiting_commit: list[_Poll] = []
        self.in_progress: set[int] = set()  # patients' keys; a poll may outlast its cycle

    def cycle_start(self) -> float:
        """Return when the present cycle began."""
        every = self._site.settings.poll_seconds
        return self._clock() // every * every

    async def poll(self, keys: Sequence[int]) -> int:
        """Poll those of these patients whom nobody has polled in this cycle. Returns how many."""
        free = [key for key in keys if key not in self.in_progress]
        self.in_progress.update(free)
        try:
            claimed = await asyncio.to_thread(self._claim, free)
        finally:
            self.in_progress.difference_update(free)
        self.in_progress.update(patient.key for patient in claimed)
        await asyncio.gather(*map(self._poll_one, sorted(claimed)))
        return len(claimed)

    def _claim(self, keys: list[int]) -> list[beds.Claim]:
        cycle, claimed = self.cycle_start(), []
        for first in range(0, len(keys), CLAIMS_AT_ONCE):
            with self._ledger.database.transaction() as connection:
                some = beds.claim(
                    connection, keys[first : first + CLAIMS_AT_ONCE], cycle, 2 * self._site.settings.poll_seconds
                )
                watermarks.add(connection, watermarks.POLLS, len(some))
            claimed += some
        return claimed

    async def _poll_one(self, patient: beds.Claim) -> None:
        """Poll one patient. A failure affects nobody else, and shows as their chart going stale."""
        try:
            async with self._slots.hold(failed_last_time=patient.error is not None):
                refreshed = await self._provider.for_poll(patient, self._new_client(), self._in_thread)
                await self._commit_with_others(_Poll(patient, refreshed))
        except Exception as error:
            log_crash(error)
        finally:
            self.in_progress.discard(patient.key)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        async with self._one_thread:
            return await asyncio.to_thread(work)

    async def _commit_with_others(self, poll: _Poll) -> None:
        """Assess and store a poll, along with any that have ended meanwhile: a commit costs more than a quiet poll."""
        self._awaiting_commit.append(poll)
        if len(self._awaiting_commit) < min(COMMITS_AT_ONCE, len(self.in_progress)):
            await asyncio.sleep(WAIT_FOR_OTHERS)
        async with self._one_thread:
            if any(waiting is poll for waiting in self._awaiting_commit):
                polls, self._awaiting_commit = self._awaiting_commit, []
                await asyncio.to_thread(self._commit_all, polls)

    def _commit_all(self, polls: list[_Poll]) -> None:
        ready = [poll for poll in polls if poll.refreshed.chart is None]
        by_unit: dict[str | None, list[_Poll]] = defaultdict(list)
        for poll in polls:
            if poll.refreshed.chart:
                has_own_thresholds = bool(self._site.settings.unit(poll.patient.unit).thresholds)
                by_unit[poll.patient.unit if has_own_thresholds else None].append(poll)
        for unit, to_assess in by_unit.items():
            ready += self._assessed(to_assess, self._site.config_for(unit))
        ready.sort(key=lambda poll: poll.patient.key)  # the order that everyone locks patients in
        for first in range(0, len(ready), COMMITS_AT_ONCE):
            self._commit(ready[first : first + COMMITS_AT_ONCE])

    def _assessed(self, polls: list[_Poll], config: AssessmentConfig) -> list[_Poll]:
        """Assess these together; or one by one, if they are long or one of them cannot be assessed."""
        if len(polls) == 1 or sum(poll.refreshed.size for poll in polls) < MOST_BYTES_TOGETHER:
            try:
                read = [(poll.refreshed.chart(), poll.refreshed.at) for poll in polls if poll.refreshed.chart]
                each = zip(polls, read, assess_together(read, config), strict=True)
                return [_with_assessment(poll, chart, assessment, config) for poll, (chart, _), assessment in each]
            except Exception as error:
                if len(polls) == 1:
                    log_crash(error)
                    return []
        return [assessed for poll in polls for assessed in self._assessed([poll], config)]

    def _commit(self, polls: list[_Poll]) -> None:
        """Store these in one transaction; or one by one, if one of them cannot be stored."""
        try:
            with self._ledger.database.transaction() as connection:
                for poll in polls:
                    self._store(connection, poll)
                if errors := sum(poll.refreshed.errors for poll in polls):
                    watermarks.add(connection, watermarks.FHIR_ERRORS, errors)
        except Exception as error:
            if len(polls) == 1 or isinstance(error, OperationalError):
                log_crash(error)
                return
            for poll in polls:
                self._commit([poll])

    def _store(self, connection: Connection, poll: _Poll) -> None:
        claimed, refreshed = poll.patient, poll.refreshed
        columns = refreshed.columns | {"poll_lag": self._clock() - claimed.cycle}
        # The patient may have been purged or discharged, or another worker's poll may have overtaken this one.
        if not patients.change_if_last_read_at(connection, claimed.key, claimed.read_at, columns):
            return
        if refreshed.head:
            charts.save(connection, refreshed.head, refreshed.body)
        if poll.assessed and (patient := patients.lock(connection, claimed.key)):
            self._ledger.record_poll(connection, patient, *poll.assessed)


def _with_assessment(poll: _Poll, chart: Chart, assessment: Assessment, config: AssessmentConfig) -> _Poll:
    if not poll.refreshed.errors:
        poll.refreshed.columns |= {"name": chart.patient.name, "record_number": chart.patient.record_number}
    return poll._replace(assessed=(assessment, partial(assess, chart, config=config)))
