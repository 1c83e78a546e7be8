"""Charts from a FHIR server, for the commands, which work one patient at a time."""

import asyncio
from collections.abc import Collection, Sequence

from app.chart.chart import Chart
from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.endpoint import Endpoint
from app.sources.fhir.client.requests import FhirClient, connection_pool
from app.sources.fhir.read.reader import read_chart
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.search.fetch import fetch_record
from app.sources.fhir.search.parts import PARTS
from app.terminology.lookup import Terminology

BATCH_TIMEOUT = 120.0  # seconds; nobody is waiting at a bedside


class ServerSource:
    """A source that reads each chart from a FHIR server on demand."""

    unreadable_lines = 0
    caveats: Sequence[str] = ()

    def __init__(self, endpoint: Endpoint, terminology: Terminology, kinds: Collection[str] = PARTS) -> None:
        self._endpoint, self._terminology, self._kinds = endpoint, terminology, kinds
        self._medications: dict[str, fhir.MedicationResource] = {}

    def patient_ids(self) -> list[str]:
        """Return the id of every patient on the server."""
        return asyncio.run(self._patient_ids())

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Fetch the chart of the admission at that time or, with no time, the whole record."""
        return read_chart(asyncio.run(self._fetch(patient_id, at)), self._terminology)

    async def _patient_ids(self) -> list[str]:
        async with connection_pool(BATCH_TIMEOUT) as http:
            try:
                return await list_patients(FhirClient(http, self._endpoint))
            except FhirServerError as error:
                message = f"The patients of {self._endpoint.base} could not be listed: {error}."
                raise FhirServerError(message, error.status) from None

    async def _fetch(self, patient_id: str, at: float | None) -> PatientRecord:
        async with connection_pool(BATCH_TIMEOUT) as http:
            client = FhirClient(http, self._endpoint, self._medications)
            return await fetch_record(client, self._terminology, patient_id, at, self._kinds)


async def list_patients(client: FhirClient, since: str | None = None) -> list[str]:
    """Return the ids of all patients, or of those with an Encounter at or after `since`."""
    pages: list[fhir.Bundle] = []
    kind, query = ("Encounter", [("date", f"ge{since}")]) if since else ("Patient", [])
    await client.search(kind, query, pages)
    records = Records(client.profile.outcomes)
    for page in pages:
        records.add_page(page)
    if records.gaps:
        raise FhirServerError("the server withheld part of the list of patients")
    return records.patient_ids()
