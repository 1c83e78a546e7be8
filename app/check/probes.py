"""Tests which of our searches a FHIR server supports, judged by what it returns.

Each parameter is tried twice: with a value that must find something, and with one that can find nothing.
"""

import asyncio
from collections.abc import Callable, Sequence

from app.chart.time import DAY, YEAR
from app.check.page_client import PageClient
from app.check.results import SearchResult
from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import Query
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.record import PatientRecord
from app.sources.fhir.search.parts import PARTS
from app.sources.fhir.search.prefetched import searchable
from app.sources.fhir.search.searches import date_range, medication_includes
from app.terminology.lookup import LOINC

NO_SUCH_ID = "sepsis-cds-check-no-such-id"
_NO_SUCH_PATIENT = [("patient", NO_SUCH_ID)]
_HEART_RATE = f"{LOINC}|8867-4"
_LONG_AGO = -70 * YEAR
_EVER, _NEVER = (_LONG_AGO, 900 * YEAR), (_LONG_AGO, _LONG_AGO + DAY)


def _matches(page: fhir.Bundle, resource_type: str) -> list[fhir.Clinical]:
    """Return the page's resources of one type, leaving out included resources and warnings."""
    resources = (entry.resource for entry in page.entry if isinstance(entry.resource, fhir.Clinical))
    return [resource for resource in resources if type(resource).__name__ == resource_type]


def _failure(name: str, error: FhirServerError) -> SearchResult:
    """Return "refused" if the server objects to the search itself, and otherwise "failed"."""
    refused = error.status is not None and (400 <= error.status < 500 or error.status == 501) and error.status != 429
    return SearchResult(name, "refused" if refused else "failed", str(error))


class Probes:
    """Trial searches, built from patients that are known to be on the server."""

    def __init__(self, client: PageClient, records: Sequence[PatientRecord], needs_code: bool) -> None:
        self._client, self._records, self._needs_code = client, records, needs_code
        observations = self._record_with_most("Observation").all(fhir.Observation)
        codes = filter(None, (observation.code for observation in observations))
        codings = [coding for code in codes for coding in code.coding if coding.system and coding.code]
        # LOINC is preferred, since Oracle finds no vital sign by its own code.
        self._coding = min(codings, key=lambda coding: coding.system != LOINC, default=None)

    async def run(self) -> list[SearchResult]:
        """Try every search that the service uses, and return how the server handled each."""
        patient, code, profile = self._patient_query("Observation"), self._code(), self._client.profile
        no_code = [("code", f"{LOINC}|{NO_SUCH_ID}")]
        return await asyncio.gather(
            self._read_patient(),
            *(
                self._by_patient(resource_type)
                for resource_type in searchable(list(PARTS), profile)
                if resource_type != "Patient"
            ),
            self._try("Observation by code", "Observation", patient, code, no_code, self._has_code),
            *(
                self._by_date(f"{resource_type} by {parameter}", resource_type, parameter)
                for resource_type, parameter in profile.dates.items()
            ),
            self._include(),
            self._try(
                "POST search", "Observation", self._required_code("Observation"), patient, _NO_SUCH_PATIENT, post=True
            ),
            self._by_date("_lastUpdated", "Observation", "_lastUpdated"),
            self._by_location(),
            self._lists(),
            self._paging(),
        )

    def _record_with_most(self, resource_type: str) -> PatientRecord:
        return max(self._records, key=lambda record: _count(record, resource_type))

    def _patient_query(self, resource_type: str) -> Query:
        return [("patient", self._record_with_most(resource_type).id)]

    def _code(self) -> Query:
        return [("code", f"{self._coding.system}|{self._coding.code}" if self._coding else _HEART_RATE)]

    def _has_code(self, resource: fhir.Clinical) -> bool:
        codings = resource.code.coding if isinstance(resource, fhir.Observation) and resource.code else ()
        return not self._coding or any(coding.code == self._coding.code for coding in codings)

    def _required_code(self, resource_type: str) -> Query:
        """Return a code parameter if the server needs one: Epic takes no Observation search without."""
        return self._code() if resource_type == "Observation" and self._needs_code else []

    async def _try(
        self,
        name: str,
        resource_type: str,
        scope: Query,
        finds: Query,
        finds_nothing: Query,
        belongs: Callable[[fhir.Clinical], bool] = lambda _: True,
        *,
        post: bool = False,
    ) -> SearchResult:
        """Run a search with a value that should match and with one that cannot, and judge the two results.

        `scope` is added to both. `belongs` says whether a resource is one that the first should find.
        """
        try:
            found = _matches(await self._client.page(resource_type, [*scope, *finds], post=post), resource_type)
        except FhirServerError as error:
            return _failure(name, error)
        try:
            unexpected = _matches(
                await self._client.page(resource_type, [*scope, *finds_nothing], post=post), resource_type
            )
        except FhirServerError as error:
            if (failure := _failure(name, error)).outcome == "failed":
                return failure
            unexpected = []  # a server that rejects the value has at least read the parameter
        if unexpected or not all(map(belongs, found)):
            return SearchResult(name, "ignored", "it returned what the search rules out")
        if found:
            return SearchResult(name, "honoured")
        if _count(self._record_with_most(resource_type), resource_type):
            return SearchResult(name, "failed", "it found nothing, though there is something to find")
        return SearchResult(name, "untested", "accepted, but no sampled patient has any")

    async def _read_patient(self) -> SearchResult:
        try:
            found = await self._client.read("Patient", self._records[0].id)
        except FhirServerError as error:
            return _failure("Patient read", error)
        return SearchResult("Patient read", "honoured" if isinstance(found, fhir.Patient) else "failed")

    async def _by_patient(self, resource_type: str) -> SearchResult:
        own = f"Patient/{self._record_with_most(resource_type).id}"
        name, scope = f"{resource_type} by patient", self._required_code(resource_type)
        return await self._try(
            name,
            resource_type,
            scope,
            self._patient_query(resource_type),
            _NO_SUCH_PATIENT,
            lambda found: target(found.subject) == own,
        )

    async def _by_date(self, name: str, resource_type: str, parameter: str) -> SearchResult:
        scope = [*self._patient_query(resource_type), *self._required_code(resource_type)]
        # Where the server ignores the patient or the code, the date must still rule out everything.
        ever, never = (date_range(parameter, resource_type, *span, self._client.profile) for span in (_EVER, _NEVER))
        return await self._try(name, resource_type, scope, ever, never)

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
        referring = (
            (cls.__name__, record)
            for cls in (fhir.MedicationAdministration, fhir.MedicationRequest)
            for record in self._records
            if any(map(_refers_to_a_drug, record.all(cls)))
        )
        resource_type, record = next(referring, ("MedicationAdministration", self._records[0]))
        try:
            page = await self._client.page(
                resource_type, [("patient", record.id), *medication_includes(resource_type)], count=200
            )
        except FhirServerError as error:
            return _failure("_include", error)
        if any(isinstance(entry.resource, fhir.MedicationResource) for entry in page.entry):
            return SearchResult("_include", "honoured")
        if any(map(_refers_to_a_drug, _matches(page, resource_type))):
            return SearchResult("_include", "ignored", "no Medication came with the orders or doses")
        return SearchResult("_include", "untested", "accepted, but no drug here is a reference")

    async def _lists(self) -> SearchResult:
        try:
            page = await self._client.page("List", [], count=1)
        except FhirServerError as error:
            return _failure("List", error)
        if any(not isinstance(entry.resource, fhir.OperationOutcome) for entry in page.entry):
            return SearchResult("List", "honoured")
        return SearchResult("List", "untested", "accepted, but the server holds no List")

    async def _paging(self) -> SearchResult:
        record = self._record_with_most("Observation")
        query = [("patient", record.id), *self._required_code("Observation")]
        try:
            first = await self._client.page("Observation", query, count=1)
            second = await self._client.page_after(first)
        except FhirServerError as error:
            return _failure("paging", error)
        seen = {found.id for found in _matches(first, "Observation")}
        if second is not None:
            moved_on = {found.id for found in _matches(second, "Observation")} - seen
            if moved_on or not second.entry:
                return SearchResult("paging", "honoured")
            return SearchResult("paging", "failed", "the second page repeats the first")
        expected = [known for known in record.all(fhir.Observation) if not self._needs_code or self._has_code(known)]
        if len(seen) < len(expected):
            return SearchResult("paging", "failed", "the results stop short, with no link to a next page")
        return SearchResult("paging", "untested", "everything came on one page")


def _count(record: PatientRecord, resource_type: str) -> int:
    return len(record.resources.get(getattr(fhir, resource_type), ()))


def _refers_to_a_drug(use: object) -> bool:
    return isinstance(use, fhir.MedicationUse) and target(use.medication_reference).startswith("Medication/")
