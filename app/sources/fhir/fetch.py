"""What to ask a FHIR server for, to have one patient's chart."""

import asyncio
import math
from collections.abc import Awaitable, Collection, Iterator
from itertools import pairwise

from app.chart.chart import Chart, Patient
from app.chart.stays import earliest_relevant
from app.chart.time import DAY, YEAR, iso
from app.errors import FhirServerError, PatientNotFoundError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client import FhirClient, Query
from app.sources.fhir.products import Products
from app.sources.fhir.reader import read_encounters
from app.sources.fhir.record import PatientRecord, Records
from app.terminology.catalog import BEDSIDE, CARE, CHRONIC_LABS, MEASUREMENTS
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
# A second page costs HAPI more than several searches do, so bedside charting is asked for in slices.
SLICE = 2 * DAY
MAX_SLICES = 16
MAX_FOLLOWED = 300  # references read one by one, for one chart
MAX_CACHED_MEDICATIONS = 20_000
_CODED_CARE = [name for name, it in CARE.items() if it.role == "culture" or name in ("panel", "gas_site")]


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
            *([self._search("Encounter", [])] if "Encounter" in kinds else []),
        )
        since = None
        if at is not None:
            encounters, _ = read_encounters(self._records.of(self._id), self._terminology)
            since = earliest_relevant(Chart(Patient(self._id), encounters), at)
        if self.failures and all(error.status is None for error in self.failures) and not self._records.patient_ids():
            return  # the server is down: asking twenty more times would only keep the clinician waiting
        await _together(*(self._search(kind, query) for kind, query in self._queries(since, at) if kind in kinds))
        await self._follow_references()

    async def finish_paging(self, kind: str | None, first: fhir.Bundle) -> None:
        pages: list[fhir.Bundle] = []
        await self._collect(kind, self._client.page_on(first, pages), pages)

    def _queries(self, since: float | None, at: float | None) -> Iterator[tuple[str, Query]]:
        def after(parameter: str) -> Query:
            return [] if since is None else [(parameter, f"ge{iso(since)}")]

        def coded(concepts: Collection[str]) -> tuple[str, str]:
            return "code", ",".join(self._terminology.codes_of(concepts))

        bedside = coded([*BEDSIDE, "panel"])
        yield "Observation", [coded({*MEASUREMENTS, *_CODED_CARE} - {*BEDSIDE, "panel"}), *after("date")]
        if since is None or at is None:
            yield "Observation", [bedside]
        else:
            count = min(math.ceil((at - since) / SLICE), MAX_SLICES)
            edges = [iso(since + (at - since) * step / count) for step in range(count)]
            for start, end in pairwise(edges):
                yield "Observation", [bedside, ("date", f"ge{start}"), ("date", f"lt{end}")]
            yield "Observation", [bedside, ("date", f"ge{edges[-1]}")]
            yield "Observation", [coded(CHRONIC_LABS), ("date", f"ge{iso(since - YEAR)}"), ("date", f"lt{iso(since)}")]
            yield "MedicationRequest", [("status", "active"), ("_include", "MedicationRequest:medication")]

        for kind, parameter in (("MedicationAdministration", "effective-time"), ("MedicationRequest", "authoredon")):
            yield (
                kind,
                [*after(parameter), ("_include", f"{kind}:medication"), ("_include:iterate", "Medication:ingredient")],
            )
        yield "Procedure", after("date")
        yield "ServiceRequest", []
        yield "Specimen", after("collected")
        yield "Condition", []

    async def _read_patient(self) -> None:
        try:
            self._records.add(await self._client.read("Patient", self._id))
        except FhirServerError as error:
            if error.status in (404, 410):
                raise PatientNotFoundError("The FHIR server has no such patient.") from None
            self._note_failure("Patient", error)

    async def _search(self, kind: str, query: Query) -> None:
        pages: list[fhir.Bundle] = []
        await self._collect(kind, self._search_plainly_if_refused(kind, query, pages), pages)

    async def _search_plainly_if_refused(self, kind: str, query: Query, pages: list[fhir.Bundle]) -> None:
        """Not every server takes _include; the references it would have brought can be read one by one."""
        query = [("patient", _escaped(self._id)), *query]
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

    async def _follow_references(self) -> None:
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
