"""Tests which of our searches a FHIR server supports, judged by what it returns.

Each parameter is tried twice: with a value that must find something, and with one that can find nothing.
"""

import asyncio
from collections.abc import Callable, Sequence

from app.chart.time import DAY, YEAR
from app.check.results import SearchResult
from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import FhirClient, Query, SearchRequest, as_bundle
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.record import PatientRecord
from app.sources.fhir.search.parts import PARTS
from app.sources.fhir.search.prefetched import searchable
from app.sources.fhir.search.searches import date_range
from app.terminology.lookup import LOINC

NO_SUCH_ID = "sepsis-cds-check-no-such-id"
_NO_SUCH_PATIENT = [("patient", NO_SUCH_ID)]
_LONG_AGO = -70 * YEAR
_EVER, _NEVER = (_LONG_AGO, 900 * YEAR), (_LONG_AGO, _LONG_AGO + DAY)


class PageClient(FhirClient):
    """A FHIR client that fetches one page at a time, so that no search can run away on a large server."""

    async def page(self, kind: str, query: Query, count: int = 20, *, post: bool = False) -> fhir.Bundle:
        """Return the first page of a search, with at most `count` results."""
        search = SearchRequest(kind, tuple(query), min(count, self.profile.page_size or count))
        return as_bundle(await self.first_page(search, post=post))

    async def page_after(self, page: fhir.Bundle) -> fhir.Bundle | None:
        """Return the next page, or None after the last."""
        link = page.link_to("next")
        return as_bundle(await self.get(self.resolve(link))) if link else None

    async def ping(self) -> None:
        """Request the server's CapabilityStatement, and raise FhirServerError if that fails."""
        await self.get(self.base.join("metadata"))


def matches(page: fhir.Bundle, kind: str) -> list[fhir.Clinical]:
    """Return the page's resources of one type, leaving out included resources and warnings."""
    return [
        it.resource
        for it in page.entry
        if isinstance(it.resource, fhir.Clinical) and type(it.resource).__name__ == kind
    ]


def _failure(name: str, error: FhirServerError) -> SearchResult:
    refused = error.status is not None and (400 <= error.status < 500 or error.status == 501) and error.status != 429
    return SearchResult(name, "refused" if refused else "failed", str(error))


class Probes:
    """Trial searches, built from patients that are known to be on the server."""

    def __init__(self, client: PageClient, records: Sequence[PatientRecord], needs_code: bool) -> None:
        self._client, self._records, self._needs_code = client, records, needs_code
        codes = (it.code.coding for it in self._record_with_most("Observation").all(fhir.Observation) if it.code)
        codings = [it for coding in codes for it in coding if it.system and it.code]
        # Oracle finds no vital sign by its own code.
        self._coding = min(codings, key=lambda it: it.system != LOINC, default=None)

    async def run(self) -> list[SearchResult]:
        """Try every search that the service uses, and return how the server handled each."""
        observed, code, profile = self._patient_query("Observation"), self._code(), self._client.profile
        no_code = [("code", f"http://loinc.org|{NO_SUCH_ID}")]
        return await asyncio.gather(
            self._read_patient(),
            *(self._by_patient(kind) for kind in searchable(list(PARTS), profile) if kind != "Patient"),
            self._try("Observation by code", "Observation", observed, code, no_code, self._has_code),
            *(self._by_date(f"{kind} by {parameter}", kind, parameter) for kind, parameter in profile.dates.items()),
            self._include(),
            self._try(
                "POST search", "Observation", self._required_code("Observation"), observed, _NO_SUCH_PATIENT, post=True
            ),
            self._by_date("_lastUpdated", "Observation", "_lastUpdated"),
            self._by_location(),
            self._lists(),
            self._paging(),
        )

    def _record_with_most(self, kind: str) -> PatientRecord:
        return max(self._records, key=lambda it: _count(it, kind))

    def _patient_query(self, kind: str) -> Query:
        return [("patient", self._record_with_most(kind).id)]

    def _code(self) -> Query:
        return [("code", f"{self._coding.system}|{self._coding.code}" if self._coding else "http://loinc.org|8867-4")]

    def _has_code(self, resource: fhir.Clinical) -> bool:
        codings = resource.code.coding if isinstance(resource, fhir.Observation) and resource.code else ()
        return not self._coding or any(each.code == self._coding.code for each in codings)

    def _required_code(self, kind: str) -> Query:
        """Return a code parameter if the server needs one: Epic takes no Observation search without."""
        return self._code() if kind == "Observation" and self._needs_code else []

    async def _try(
        self,
        name: str,
        kind: str,
        scope: Query,
        finds: Query,
        finds_nothing: Query,
        belongs: Callable[[fhir.Clinical], bool] = lambda _: True,
        *,
        post: bool = False,
    ) -> SearchResult:
        """Run a search with a value that should match and with one that cannot, and judge the two answers."""
        try:
            found = matches(await self._client.page(kind, [*scope, *finds], post=post), kind)
        except FhirServerError as error:
            return _failure(name, error)
        try:
            unexpected = matches(await self._client.page(kind, [*scope, *finds_nothing], post=post), kind)
        except FhirServerError as error:
            if (failure := _failure(name, error)).outcome == "failed":
                return failure
            unexpected = []  # a server that rejects the value has at least read the parameter
        if unexpected or not all(map(belongs, found)):
            return SearchResult(name, "ignored", "it returned what the search rules out")
        if found:
            return SearchResult(name, "honoured")
        if _count(self._record_with_most(kind), kind):
            return SearchResult(name, "failed", "it found nothing, though there is something to find")
        return SearchResult(name, "untested", "accepted, but no sampled patient has any")

    async def _read_patient(self) -> SearchResult:
        try:
            found = await self._client.read("Patient", self._records[0].id)
        except FhirServerError as error:
            return _failure("Patient read", error)
        return SearchResult("Patient read", "honoured" if isinstance(found, fhir.Patient) else "failed")

    async def _by_patient(self, kind: str) -> SearchResult:
        own = f"Patient/{self._record_with_most(kind).id}"
        name, scope = f"{kind} by patient", self._required_code(kind)
        return await self._try(
            name, kind, scope, self._patient_query(kind), _NO_SUCH_PATIENT, lambda it: target(it.subject) == own
        )

    async def _by_date(self, name: str, kind: str, parameter: str) -> SearchResult:
        scope = [*self._patient_query(kind), *self._required_code(kind)]
        # Where the server ignores the patient or the code, the date must still rule out everything.
        ever, never = (date_range(parameter, kind, *it, self._client.profile) for it in (_EVER, _NEVER))
        return await self._try(name, kind, scope, ever, never)

    async def _by_location(self) -> SearchResult:
        name = "Encounter by location"
        places = (
            target(location.location)
            for record in self._records
            for stay in record.all(fhir.Encounter)
            for location in stay.location
        )
        if not (place := next(filter(None, places), None)):
            return SearchResult(name, "untested", "no sampled Encounter refers to a Location")
        return await self._try(name, "Encounter", [], [("location", place)], [("location", f"Location/{NO_SUCH_ID}")])

    async def _include(self) -> SearchResult:
        uses = (
            (kind, record)
            for kind in (fhir.MedicationAdministration, fhir.MedicationRequest)
            for record in self._records
        )
        referring = ((kind, record) for kind, record in uses if any(map(_refers_to_a_drug, record.all(kind))))
        kind, record = next(referring, (fhir.MedicationAdministration, self._records[0]))
        query = [("patient", record.id), ("_include", f"{kind.__name__}:medication")]
        try:
            page = await self._client.page(kind.__name__, [*query, ("_include:iterate", "Medication:ingredient")], 200)
        except FhirServerError as error:
            return _failure("_include", error)
        if any(isinstance(it.resource, fhir.MedicationResource) for it in page.entry):
            return SearchResult("_include", "honoured")
        if any(map(_refers_to_a_drug, matches(page, kind.__name__))):
            return SearchResult("_include", "ignored", "no Medication came with the orders or doses")
        return SearchResult("_include", "untested", "accepted, but no drug here is a reference")

    async def _lists(self) -> SearchResult:
        try:
            page = await self._client.page("List", [], 1)
        except FhirServerError as error:
            return _failure("List", error)
        if any(not isinstance(it.resource, fhir.OperationOutcome) for it in page.entry):
            return SearchResult("List", "honoured")
        return SearchResult("List", "untested", "accepted, but the server holds no List")

    async def _paging(self) -> SearchResult:
        record = self._record_with_most("Observation")
        try:
            first = await self._client.page(
                "Observation", [("patient", record.id), *self._required_code("Observation")], 1
            )
            second = await self._client.page_after(first)
        except FhirServerError as error:
            return _failure("paging", error)
        seen = {it.id for it in matches(first, "Observation")}
        if second is not None:
            moved_on = {it.id for it in matches(second, "Observation")} - seen
            if moved_on or not second.entry:
                return SearchResult("paging", "honoured")
            return SearchResult("paging", "failed", "the second page repeats the first")
        if len(seen) < sum(not self._needs_code or self._has_code(it) for it in record.all(fhir.Observation)):
            return SearchResult("paging", "failed", "the results stop short, with no link to a next page")
        return SearchResult("paging", "untested", "everything came on one page")


def _count(record: PatientRecord, kind: str) -> int:
    return len(record.resources.get(getattr(fhir, kind), ()))


def _refers_to_a_drug(use: object) -> bool:
    return isinstance(use, fhir.MedicationUse) and target(use.medication_reference).startswith("Medication/")
