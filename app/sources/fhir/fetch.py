"""Fetching one patient's chart from a FHIR server."""

import asyncio
from collections.abc import Awaitable, Collection, Sequence

from app.chart.chart import Chart, Patient
from app.chart.stays import earliest_relevant
from app.errors import FhirServerError, PatientNotFoundError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client import FhirClient, Query
from app.sources.fhir.products import Products
from app.sources.fhir.reader import read_encounters
from app.sources.fhir.record import PatientRecord, Records
from app.sources.fhir.searches import Search, admission, whole_record
from app.terminology.lookup import Terminology

# The resource types of a chart, and what each is called when a clinician is told that it is missing.
PARTS = {
    "Patient": "the patient's age",
    "Encounter": "admissions",
    "Observation": "vital signs and results",
    "MedicationAdministration": "medications given",
    "MedicationRequest": "medication orders",
    "Procedure": "procedures",
    "ServiceRequest": "orders",
    "Specimen": "specimens",
}
MAX_FOLLOWED = 300  # references read one by one, for one chart
MAX_CACHED_MEDICATIONS = 20_000


async def fetch_record(
    client: FhirClient, terminology: Terminology, patient_id: str, at: float | None, kinds: Collection[str]
) -> PatientRecord:
    """Everything from the server. It is an error if nothing at all could be read."""
    records = Records()
    fetch = ChartFetch(client, terminology, patient_id, records)
    await fetch.run(at, kinds)
    if fetch.failures and not records.patient_ids():
        raise FhirServerError(f"Nothing could be read from {client.base}: {fetch.failures[0]}.")
    return records.of(patient_id)


class ChartFetch:
    """Fills `records` with one patient's resources. A failure becomes a gap; what did arrive still counts."""

    def __init__(self, client: FhirClient, terminology: Terminology, patient_id: str, records: Records) -> None:
        self._client, self._terminology, self._id, self._records = client, terminology, patient_id, records
        self.failures: list[FhirServerError] = []

    async def run(self, at: float | None, kinds: Collection[str] = PARTS) -> None:
        """Fetch these types for the admission at that time, or for all time."""
        await _together(
            *([self._read_patient()] if "Patient" in kinds else []),
            *([self._search("Encounter", self._for_patient("Encounter", []))] if "Encounter" in kinds else []),
        )
        if self.failures and all(error.status is None for error in self.failures) and not self._records.patient_ids():
            return  # the server is down: asking twenty more times would only keep the clinician waiting
        if at is None:
            searches = whole_record(self._terminology)
        else:
            encounters, _ = read_encounters(self._records.of(self._id), self._terminology)
            searches = admission(self._terminology, earliest_relevant(Chart(Patient(self._id), encounters), at), at)
        await self.search_all([it for it in searches if it[0] in kinds])
        await self.follow_references()

    async def search_all(self, searches: Sequence[Search]) -> None:
        searches = [(kind, self._for_patient(kind, query)) for kind, query in searches]
        firsts: Sequence[fhir.Bundle | None] = [None] * len(searches)
        if self._client.batches and searches:
            try:
                firsts = await self._client.first_pages(searches)
            except FhirServerError as error:
                self._note_failure(None, error)
                return
        unfinished = []
        for (kind, query), first in zip(searches, firsts, strict=True):
            if first and not first.link_to("next"):
                self._records.add_page(first)
            else:
                unfinished.append(self._search(kind, query, first))
        await _together(*unfinished)

    def _for_patient(self, kind: str, query: Query) -> Query:
        return [("_id" if kind == "Patient" else "patient", _escaped(self._id)), *query]

    async def finish_paging(self, kind: str | None, first: fhir.Bundle) -> None:
        pages: list[fhir.Bundle] = []
        await self._collect(kind, self._client.page_on(first, pages), pages)

    async def _read_patient(self) -> None:
        try:
            self._records.add(await self._client.read("Patient", self._id))
        except FhirServerError as error:
            if error.status in (404, 410):
                raise PatientNotFoundError("The FHIR server has no such patient.") from None
            self._note_failure("Patient", error)

    async def _search(self, kind: str, query: Query, first: fhir.Bundle | None = None) -> None:
        pages: list[fhir.Bundle] = []
        paging = self._client.page_on(first, pages) if first else self._search_plainly_if_refused(kind, query, pages)
        await self._collect(kind, paging, pages)

    async def _search_plainly_if_refused(self, kind: str, query: Query, pages: list[fhir.Bundle]) -> None:
        """Not every server takes _include; the references it would have brought can be read one by one."""
        try:
            await self._client.search(kind, query, pages)
        except FhirServerError as error:
            plain = [(name, value) for name, value in query if not name.startswith("_include")]
            if error.status != 400 or plain == query:
                raise
            await self._client.search(kind, plain, pages)

    async def _collect(self, kind: str | None, paging: Awaitable[None], pages: list[fhir.Bundle]) -> None:
        try:
            await paging
        except FhirServerError as error:
            self._note_failure(kind, error)
        finally:
            for page in pages:
                self._records.add_page(page)

    def _note_failure(self, kind: str | None, error: FhirServerError) -> None:
        self._records.gaps.add(f"{PARTS.get(kind or '', 'part of the chart')} could not be read in full ({error})")
        self.failures.append(error)

    async def follow_references(self) -> None:
        """Read the Medications and orders that no search brought. One that stays unread is a gap in the chart."""
        asked: set[tuple[str, str]] = set()
        while wanted := sorted(self._unresolved() - asked)[: MAX_FOLLOWED - len(asked)]:
            asked.update(wanted)
            await _together(*(self._follow(kind, id) for kind, id in wanted))

    def _unresolved(self) -> set[tuple[str, str]]:
        record = self._records.of(self._id)
        products = Products(record, self._terminology)
        wanted: set[str] = set()
        for use in (*record.all(fhir.MedicationAdministration), *record.all(fhir.MedicationRequest)):
            product = products.of(use)
            wanted.update(product.unresolved)
            if isinstance(use, fhir.MedicationAdministration) and (product.drug or not product.named):
                order = record.id_of(use.request)
                if order and not record.follow(use.request, fhir.MedicationRequest):
                    wanted.add(f"MedicationRequest/{order}")
        references = (reference.partition("/") for reference in wanted)
        return {(kind, id) for kind, _, id in references if kind in ("Medication", "MedicationRequest")}

    async def _follow(self, kind: str, id: str) -> None:
        cache = self._client.medications
        try:
            resource = (cache.get(id) if kind == "Medication" else None) or await self._client.read(kind, id)
        except FhirServerError:
            return
        if isinstance(resource, fhir.MedicationResource):
            if len(cache) >= MAX_CACHED_MEDICATIONS:
                cache.clear()
            cache[id] = resource
        self._records.add(resource)


def _escaped(value: str) -> str:
    """In a search value a comma means "or"."""
    return "".join(f"\\{char}" if char in "\\,|$" else char for char in value)


async def _together(*work: Awaitable[None]) -> None:
    """Wait for all of it, so that none is left running when one part raises."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
