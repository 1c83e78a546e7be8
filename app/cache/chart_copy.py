"""Our copy of a polled patient's chart.

- The *recent* half is the result of a fixed set of searches, and each poll replaces all of it. That catches a late
  result, a correction, a retraction and a deletion alike, and needs no `_lastUpdated`.
- The *settled* half is the rest of the admission, with its vital signs as arrays. A periodic *full read* fetches both
  halves again. Where charting is dense, each older day is a separate *part*, and the parts are reread in turn.
- What has *vanished* in bulk is kept, with a doubt, until the EHR returns it.

The store divides a copy into a small *head* (the recent half) and a large *body* (the settled half).
"""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from app.cache.packing import Resources, as_records, packed, unpacked
from app.cache.vitals import Vitals, read_vitals, reader_fingerprint
from app.chart.chart import Chart
from app.chart.doubts import Doubt, Reason
from app.chart.time import MINUTE
from app.site import Site
from app.sources.fhir.read.reader import read_chart
from app.store import charts
from app.terminology.lookup import Terminology

MOST_BYTES_IN_MEMORY = 640 * 2**20
BYTES_PER_RESOURCE = 1200  # about, once decoded
FORGET_AFTER = 15 * MINUTE  # without being used
DAYS_UNREAD = "earlier vital signs have not been read yet"


class Settled(NamedTuple):
    """The settled half, ready for use."""

    resources: Resources
    vitals: Vitals

    @property
    def size(self) -> int:
        """Return about how many bytes of memory it takes."""
        return BYTES_PER_RESOURCE * len(self.resources) + sum(column.nbytes for column in self.vitals.measurements)


NOTHING_SETTLED = Settled({}, Vitals())


def chart_from(
    head: charts.Head,
    settled: Settled,
    recent: Resources,
    terminology: Terminology,
    now: float | None,
    gaps: Collection[str] = (),
    doubts: Collection[Doubt] = (),
) -> Chart:
    """Return the chart that a copy holds, with this as its recent half. `now` is given for a live patient."""
    records = as_records(unpacked(head.vanished) | settled.resources | recent, gaps)
    records.doubts.update(doubts)
    if head.vanished:
        records.doubts.add(Doubt(Reason.VANISHED))
    if head.days_unread:
        records.gaps.add(DAYS_UNREAD)
    return settled.vitals.added_to(read_chart(records.of(head.patient_id), terminology, now))


@dataclass
class _InMemory:
    head: charts.Head
    settled: Settled
    used_at: float


class ChartCopies:
    """Loads the settled halves of copies, and keeps as many in memory as fit. Any thread may use it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._fingerprint = reader_fingerprint(site.settings)
        self._in_memory: dict[str, _InMemory] = {}  # by patient id, the least recently used first
        self._size = 0
        self._lock = threading.Lock()

    def last_head(self, patient_id: str) -> charts.Head | None:
        """Return the head that this process last used, for when the database is unavailable."""
        entry = self._in_memory.get(patient_id)
        return entry.head if entry and time.monotonic() - entry.used_at < FORGET_AFTER else None

    def in_memory(self, head: charts.Head) -> Settled | None:
        """Return the settled half that goes with this head, if that needs no loading."""
        entry = self._in_memory.get(head.patient_id)
        if entry is None or _version(entry.head) != _version(head):
            return None
        self.remember(head, entry.settled)
        return entry.settled

    def settled(self, head: charts.Head) -> Settled:
        """Return the settled half that goes with this head."""
        if settled := self.in_memory(head):
            return settled
        settled = self.opened(self.body(head))
        self.remember(head, settled)
        return settled

    def body(self, head: charts.Head) -> charts.ChartBody:
        """Return the stored body of a copy. Parts made by another version of the FHIR reader are rebuilt."""
        with self._site.database.reading() as connection:
            body = charts.body(connection, head.key) or charts.ChartBody(b"", [])
        if all(part.reader == self._fingerprint for part in body.parts):
            return body
        context = unpacked(body.settled) | unpacked(head.recent)
        parts = []
        for part in body.parts:
            if part.reader != self._fingerprint:
                part = self.part_of(self.resources_in(head, part), context, head.patient_id, part.start, part.read_at)
            parts.append(part)
        return charts.ChartBody(body.settled, parts)

    def resources_in(self, head: charts.Head, part: charts.ChartPart) -> Resources:
        """Return all the FHIR that a part was made from."""
        with self._site.database.reading() as connection:
            return unpacked(part.others) | unpacked(part.vitals or charts.vitals(connection, head.key, part.start))

    def part_of(
        self, resources: Resources, context: Resources, patient_id: str, start: float, read_at: float
    ) -> charts.ChartPart:
        """Return these resources as a part. `context` has the patient's Patient and Encounters."""
        vitals, used = read_vitals(resources, context, patient_id, self._site.terminology)
        others = {key: resource for key, resource in resources.items() if key not in used}
        return charts.ChartPart(start, read_at, self._fingerprint, vitals.packed(), packed(others), packed(used))

    @staticmethod
    def opened(body: charts.ChartBody) -> Settled:
        """Return a body ready for use. Of two versions of a resource, the one read later is used."""
        resources: Resources = {}
        for part in sorted(body.parts, key=lambda part: (part.read_at, part.start == charts.LATEST_PART)):
            resources |= unpacked(part.others)
        vitals = Vitals.joined([Vitals.unpacked(part.arrays) for part in body.parts])
        return Settled(resources | unpacked(body.settled), vitals)

    def remember(self, head: charts.Head, settled: Settled) -> None:
        """Keep a settled half in memory, if it fits.

        Only unused entries are evicted. Beds are polled in rotation, so evicting the oldest would make every load miss.
        """
        now = time.monotonic()
        with self._lock:
            self._forget(head.patient_id)
            while self._in_memory and now - (oldest := next(iter(self._in_memory.values()))).used_at > FORGET_AFTER:
                self._forget(oldest.head.patient_id)
            if self._size + settled.size <= MOST_BYTES_IN_MEMORY:
                self._in_memory[head.patient_id] = _InMemory(head, settled, now)
                self._size += settled.size

    def _forget(self, patient_id: str) -> None:
        if entry := self._in_memory.pop(patient_id, None):
            self._size -= entry.settled.size


def _version(head: charts.Head) -> tuple[int, str | None]:
    return head.key, head.revision
